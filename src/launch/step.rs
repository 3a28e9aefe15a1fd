//! A command as the steps that it comes to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::iter;
use std::path::{Path, PathBuf};

use super::args::ParsedArgs;
use super::launchers::{self, Kind};
use super::program::bare_name;
use crate::files::paths::in_real_folder;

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
    pub(crate) fn parse(&self) -> ParsedArgs<'_> {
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
