//! What the watch options make of an inferred scope.

use std::path::Path;

use super::rules::{self, Rules};
use super::{Build, RootKind, Scope, WatchOptions};
use crate::files::paths::{in_real_folder, real};
use crate::text::Hinted;

impl WatchOptions {
    /// Drops what `--watch` replaces.
    pub(super) fn replace(&self, scope: &mut Scope) {
        if self.watch.is_empty() {
            return;
        }
        scope.roots.clear();
        scope.files.clear();
        scope.arguments.clear();
        scope.packages.clear();
        scope.is_replaced = true;
        if scope.build != Build::OnStart {
            scope.build = Build::None;
        }
    }

    pub(super) fn adjust(&self, mut scope: Scope) -> Result<Scope, Hinted> {
        for given in &self.ext {
            scope.extensions.push(extension(given)?);
        }
        for glob in &self.ignore {
            validate(glob)?;
            scope.ignore.push(anchored(&scope, glob));
        }
        let rules = Rules::new(scope.clone());
        scope.files.retain(|file| !rules.is_ignored(file));
        scope.arguments.retain(|file| !rules.is_ignored(file));
        for named in &self.watch {
            add(&mut scope, named, "--watch", RootKind::Named)?;
        }
        for named in &self.watch_also {
            add(&mut scope, named, "--watch-also", RootKind::Added)?;
        }
        for file in &self.own_files {
            scope.excluded.push(in_real_folder(&scope.cwd.join(file)));
        }
        for list in [&mut scope.files, &mut scope.excluded] {
            list.sort();
            list.dedup();
        }
        scope.options = self.clone();
        Ok(scope)
    }
}

fn add(scope: &mut Scope, named: &Path, flag: &str, kind: RootKind) -> Result<(), Hinted> {
    let path = in_real_folder(&scope.cwd.join(named));
    let found = path.metadata().map_err(|error| {
        let cwd = scope.cwd.display();
        Hinted::new(
            format!("cannot watch {}: {error}", named.display()),
            format!("{flag} takes a file or folder, not a glob, found from {cwd}"),
        )
    })?;
    if found.is_dir() {
        scope.excluded.retain(|output| !path.starts_with(output));
        let path = real(&path);
        scope
            .roots
            .retain(|it| it.path != path || it.kind == RootKind::Output);
        scope.add_root(path, kind);
    } else {
        scope.files.push(path);
    }
    Ok(())
}

/// `glob` in `.gitignore` terms, where neither `./x` nor an absolute path would match.
fn anchored(scope: &Scope, glob: &str) -> String {
    let bases = [Path::new("."), &scope.project_root, &scope.cwd];
    let relative = bases
        .iter()
        .find_map(|base| Path::new(glob).strip_prefix(base).ok());
    relative.map_or_else(|| glob.to_owned(), |rest| format!("/{}", rest.display()))
}

/// Refuses an `--ignore` that would never match as meant.
fn validate(glob: &str) -> Result<(), Hinted> {
    let unclosed = glob.rsplit_once('[');
    let fault =
        if unclosed.is_some_and(|(before, rest)| !before.ends_with('\\') && !rest.contains(']')) {
            "its [ is never closed"
        } else if glob.starts_with("../") {
            "it must be relative to the project or to a watched folder"
        } else if rules::patterns(glob).is_empty() {
            "it is empty, a comment or malformed"
        } else {
            return Ok(());
        };
    Err(Hinted::new(
        format!("cannot ignore {glob:?}: {fault}"),
        "each --ignore takes one .gitignore pattern, such as 'data/' or '*.gen.ts'",
    ))
}

fn extension(given: &str) -> Result<String, Hinted> {
    let extension = given.trim().trim_start_matches(['*', '.']);
    if extension.is_empty() || extension.contains(['/', '\\', '*', ' ']) {
        let error = format!("{given:?} is not a file extension");
        return Err(Hinted::new(error, "list them as in --ext md,json"));
    }
    Ok(format!(".{extension}"))
}
