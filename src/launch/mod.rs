//! Reads a command the way its launchers would, down to the programs that it runs. Runs nothing.
//!
//! `npm start` gives one [`Step`] for npm, one for each command of its script, and one for the file
//! that `node` is given there. Every question about a command is a function over those steps.

mod args;
pub(crate) mod batch;
pub(crate) mod launchers;
mod next;
mod own_watcher;
mod reader;
pub(crate) mod shell;
mod variables;
pub(crate) mod workspace;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::iter;
use std::path::{Path, PathBuf};

use crate::files::paths::{self, in_real_folder};
pub(crate) use args::Args;
pub(crate) use launchers::Kind;
pub(crate) use own_watcher::OwnWatcher;
pub(crate) use reader::{read, read_line};

#[derive(Debug, Default)]
pub(crate) struct Launch {
    /// In the order in which they run, each launcher before what it launches.
    pub(crate) steps: Vec<Step>,
    /// The files that the command reads on its way, such as a wrapper script. Some may be missing.
    pub(crate) files_read: Vec<PathBuf>,
    /// How many more programs than one run side by side, as far as the command tells.
    pub(crate) extra_programs: usize,
    /// It goes through a runner of several programs, which may not tell how many.
    pub(crate) has_runner: bool,
}

/// One program, or the script or module that an interpreter is given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    /// As it was written.
    pub(crate) program: OsString,
    /// `None` for a program that is not in the table of launchers.
    pub(crate) kind: Option<Kind>,
    /// Every word after the program.
    pub(crate) args: Vec<OsString>,
    /// How many of `args` are its own. The rest are the next step.
    pub(crate) own_args: usize,
    /// The program's index in the given command, if it stands there.
    pub(crate) position: Option<usize>,
    /// Where it works, once a flag such as `--prefix` has had its effect.
    pub(crate) cwd: PathBuf,
    /// The variables that the command has set so far.
    pub(crate) env: BTreeMap<String, OsString>,
    pub(crate) is_background: bool,
    /// The files that its output is redirected to.
    pub(crate) outputs: Vec<PathBuf>,
    /// The index of the step that launches it.
    pub(crate) parent: Option<usize>,
    /// The script whose commands are the next steps.
    pub(crate) script: Option<Script>,
}

#[derive(Clone, Debug)]
pub(crate) enum Script {
    /// A package's script or task, by its name. The package is in the step's `cwd`.
    Package(String),
    /// A shell script or a batch file.
    File(PathBuf),
}

impl Launch {
    /// The steps that launch `step`, nearest first.
    pub(crate) fn above<'a>(&'a self, step: &Step) -> impl Iterator<Item = &'a Step> + use<'a> {
        let parent = |step: &Step| self.steps.get(step.parent?);
        iter::successors(parent(step), move |step| parent(step))
    }

    /// The steps that do the work: they launch no other, and do more than set up a shell.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Step> {
        let is_leaf = |&(index, step): &(usize, &Step)| {
            let next = self.steps.get(index + 1);
            next.is_none_or(|next| next.parent != Some(index))
                && !matches!(step.kind, Some(Kind::Cd | Kind::Env | Kind::Setting))
        };
        let steps = self.steps.iter().enumerate();
        steps.filter(is_leaf).map(|(_, step)| step)
    }
}

impl Step {
    /// `vite` for `node_modules/vite/bin/vite.js` or `vite@latest`.
    pub(crate) fn name(&self) -> String {
        bare_name(&self.program)
    }

    /// Its arguments, with the flags before the first operand taken.
    pub(crate) fn parse(&self) -> Args<'_> {
        launchers::args(&self.name(), &self.args)
    }

    /// The path that `word` names for this step.
    pub(crate) fn path(&self, word: impl AsRef<Path>) -> PathBuf {
        in_real_folder(&self.cwd.join(word))
    }

    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        let set = self.env.get(name).cloned();
        set.or_else(|| std::env::var_os(name))
    }

    /// Where the program is, or for a path that does not exist yet, where it will be.
    pub(crate) fn locate(&self) -> Option<PathBuf> {
        let list = self.variable("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&list).map(|folder| self.cwd.join(folder));
        let folders = folders.chain(cfg!(windows).then(|| self.cwd.clone()));
        let found = which::which_in(&self.program, std::env::join_paths(folders).ok(), &self.cwd);
        let named = self.is_path().then(|| self.program.clone().into());
        found.ok().or(named).map(|path| self.path(path))
    }

    /// Whether the program is given by its path, and not looked up by its name.
    pub(crate) fn is_path(&self) -> bool {
        Path::new(&self.program).components().count() > 1
    }
}

/// `npx` for `C:\bin\NPX.cmd`, on any system: a shared config may have been written on another.
pub(crate) fn program_name(program: impl AsRef<OsStr>) -> String {
    let program = program.as_ref().to_string_lossy().to_ascii_lowercase();
    let file = program.rsplit(['/', '\\']).next().unwrap_or(&program);
    match file.rsplit_once('.') {
        Some((stem, "exe" | "cmd" | "bat")) => stem.to_owned(),
        _ => file.to_owned(),
    }
}

fn bare_name(program: &OsStr) -> String {
    let name = program_name(program);
    let name = name.split('@').next().unwrap_or(&name);
    let stem = match name.rsplit_once('.') {
        Some((stem, "js" | "mjs" | "cjs" | "py")) => stem,
        _ => name,
    };
    // As in `node_modules/tsx/dist/cli.mjs`, where only the package has a telling name.
    let mut folders = Path::new(program).ancestors();
    let package = folders.find(|it| it.parent().is_some_and(|it| it.ends_with("node_modules")));
    let package = package.filter(|_| matches!(stem, "cli" | "bin" | "index"));
    package.map_or(stem, paths::name).to_owned()
}

/// Whether `program` belongs to the system, a package or a version manager, and so to no project.
pub(crate) fn is_foreign(program: &Path) -> bool {
    let target = paths::real(program);
    let system = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
    system.iter().any(|folder| target.starts_with(folder))
        || paths::is_installed(&target)
        || program.parent().is_some_and(|it| it.ends_with("shims"))
        || environment_of(&target).is_some()
}

/// The virtual environment that `program` is in.
pub(crate) fn environment_of(program: &Path) -> Option<&Path> {
    let folder = program.ancestors().nth(2);
    folder.filter(|folder| folder.join("pyvenv.cfg").is_file())
}

#[cfg(test)]
mod tests;
