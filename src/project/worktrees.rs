//! A git repository's working trees, and the same paths in each. Git itself is not run.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use super::{Scope, WatchOptions};
use crate::files::paths::real;
use crate::files::text_file;
use crate::text::Hinted;

/// What a project needs in order to run, and git does not put in a new worktree.
const UNTRACKED_NEEDS: [&str; 4] = ["node_modules", ".venv", "venv", ".env"];

/// The main checkout, or a tree that `git worktree add` has made.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Worktree {
    pub(crate) top: PathBuf,
    /// The `.git` folder that all the trees of a repository share.
    pub(crate) repository: PathBuf,
}

impl Worktree {
    /// The tree that `path` is in.
    pub(crate) fn around(path: &Path) -> Option<Self> {
        let path = real(path);
        let top = path.ancestors().find(|it| it.join(".git").exists())?;
        let link = first_line(&top.join(".git"));
        let own = top.join(link.strip_prefix("gitdir: ").unwrap_or(".git"));
        Some(Self {
            top: top.to_owned(),
            repository: real(&own.join(first_line(&own.join("commondir")))),
        })
    }

    /// The folder in which git keeps an entry for each added tree.
    pub(crate) fn register(&self) -> PathBuf {
        self.repository.join("worktrees")
    }

    /// The file of each entry that says where its tree is.
    pub(crate) fn entries(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.register())
            .into_iter()
            .flatten()
            .flatten();
        entries.map(|entry| entry.path().join("gitdir")).collect()
    }

    /// The top of every tree of the repository, this one included.
    pub(crate) fn all(&self) -> Vec<PathBuf> {
        let links = self
            .entries()
            .into_iter()
            .map(|entry| entry.with_file_name(first_line(&entry)));
        let links = links.chain([self.repository.clone()]);
        let links = links.filter(|link| link.ends_with(".git") && link.exists());
        links
            .filter_map(|link| Some(real(link.parent()?)))
            .collect()
    }
}

/// A move from the tree in which the proxy was started to another.
#[derive(Clone, Debug)]
pub(crate) struct Relocation {
    pub(crate) from: PathBuf,
    pub(crate) to: PathBuf,
}

impl Relocation {
    /// `word` with each path under the first tree in it replaced.
    pub(crate) fn word(&self, word: &OsStr) -> OsString {
        let (Some(text), Some(from), Some(to)) =
            (word.to_str(), self.from.to_str(), self.to.to_str())
        else {
            return word.to_owned();
        };
        let is_in_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let (mut mapped, mut done) = (String::new(), 0);
        for (at, _) in text.match_indices(from) {
            let is_whole = !text[..at].ends_with(is_in_name)
                && !text[at + from.len()..].starts_with(is_in_name);
            // The other tree may lie inside the first.
            if is_whole && !(self.to.starts_with(&self.from) && text[at..].starts_with(to)) {
                mapped += &text[done..at];
                mapped += to;
                done = at + from.len();
            }
        }
        (mapped + &text[done..]).into()
    }

    pub(crate) fn path(&self, path: &Path) -> PathBuf {
        self.word(path.as_os_str()).into()
    }

    /// The scope of the same command in the other tree.
    pub(crate) fn scope(&self, scope: &Scope) -> Result<Scope, Hinted> {
        let command = Vec::from_iter(scope.start.command.iter().map(|word| self.word(word)));
        let paths = |paths: &[PathBuf]| paths.iter().map(|path| self.path(path)).collect();
        let text = |text: &String| self.word(text.as_ref()).to_string_lossy().into_owned();
        let options = WatchOptions {
            watch: paths(&scope.options.watch),
            watch_also: paths(&scope.options.watch_also),
            ignore: scope.options.ignore.iter().map(text).collect(),
            build: scope.options.build.as_ref().map(text),
            ..scope.options.clone()
        };
        Scope::infer(&command, &self.path(&scope.cwd), &options)
    }

    /// What the project in `folder` of the first tree has, and lacks in the other.
    pub(crate) fn missing(&self, folder: &Path) -> Vec<PathBuf> {
        let folders = folder
            .ancestors()
            .take_while(|it| it.starts_with(&self.from));
        let needs = folders.flat_map(|folder| UNTRACKED_NEEDS.map(|name| folder.join(name)));
        let there = needs
            .filter(|path| path.exists())
            .map(|path| self.path(&path));
        there.filter(|path| !path.exists()).collect()
    }
}

fn first_line(file: &Path) -> String {
    let text = text_file::lossy(file);
    text.lines().next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_under_the_first_tree_are_mapped() {
        let (from, to) = ("/a/app".into(), "/a/app/trees/t".into());
        let relocation = Relocation { from, to };
        for (word, mapped) in [
            ("/a/app", "/a/app/trees/t"),
            ("--config=/a/app/c.json", "--config=/a/app/trees/t/c.json"),
            (
                "cd /a/app && /a/app/run",
                "cd /a/app/trees/t && /a/app/trees/t/run",
            ),
            ("/a/app/trees/t/s.py", "/a/app/trees/t/s.py"),
            ("/a/app-old/s.py /b/a/app", "/a/app-old/s.py /b/a/app"),
        ] {
            assert_eq!(relocation.word(word.as_ref()), mapped);
        }
    }
}
