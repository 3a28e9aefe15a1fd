//! The table of what causes a reload: for one path and one server, whether it does and why.

use std::path::Path;

use super::children::{Usage, Used, Written};
use super::index::{FileIndex, Subject};
use super::rules::FileRole;
use super::scope::Build;
use super::watch_event::NotReloaded;
use super::{kinds, project};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    Named,
    Argument,
    Manifest,
    Module,
    ReadAtStart,
    ReadLater,
    Listed,
    Packages,
    Requested,
    Built,
    Inferred,
    BehindLink,
    NotReloaded(NotReloaded),
    Unbuilt,
    ServerWrites,
    Ignored,
    Output,
    NotWatched,
}

impl Reason {
    /// `usage` is the server's, if there is one, and `written` says whether any server writes `path`.
    pub(super) fn of(
        (path, subject): (&Path, Subject),
        role: Option<FileRole>,
        usage: Option<&Usage>,
        written: Option<Written>,
        index: &FileIndex,
    ) -> Self {
        let scope = index.scope();
        let used = |path: &Path| usage.and_then(|usage| usage.of(path));
        let if_watched = |reason| {
            if scope.is_replaced && !scope.is_in_a_root(path) {
                Self::NotReloaded(NotReloaded::OutsideWatch)
            } else {
                reason
            }
        };
        if subject == Subject::File && scope.files.iter().any(|file| file == path) {
            return if kinds::configures_runtime(path) {
                Self::Manifest
            } else {
                Self::Named
            };
        }
        if index.rules().is_ignored_by_option(path) {
            return Self::Ignored;
        }
        if scope.excludes(path) {
            return Self::Output;
        }
        let is_packages =
            scope.packages.iter().any(|it| it == path) || used(path) == Some(Used::Packages);
        let is_listed = path.parent().and_then(used) == Some(Used::Listed);
        let is_complete = usage.is_some_and(Usage::is_complete);
        match (subject, used(path), written) {
            (Subject::Packages, ..) if is_packages => Self::Packages,
            // A tool may edit the server's own code, but what each start writes is generated.
            (Subject::File, Some(Used::Module), None | Some(Written::Later)) => {
                if_watched(Self::Module)
            }
            (_, _, Some(_)) => Self::ServerWrites,
            (Subject::Entry, ..) if is_listed => if_watched(Self::Listed),
            (Subject::Entry | Subject::Packages, ..) => Self::NotWatched,
            _ if scope.arguments.iter().any(|file| file == path) => Self::Argument,
            (_, Some(Used::ReadAtStart), _) => if_watched(Self::ReadAtStart),
            (_, Some(Used::ReadLater), _) if role.is_some() => Self::ReadLater,
            _ => match role {
                Some(FileRole::Source) => Self::Unbuilt,
                Some(_) => Self::of_unloaded(path, usage, index),
                None if scope.script.as_deref() == Some(path) => if_watched(Self::NotWatched),
                // The report says nothing of what a build reads.
                None if is_complete && scope.build != Build::OnStart => Self::NotWatched,
                None if kinds::may_be_data(path) && index.is_project_file(path) => {
                    Self::NotReloaded(NotReloaded::MayBeRead)
                }
                None => Self::NotWatched,
            },
        }
    }

    /// For a file that inference watches and no report names.
    fn of_unloaded(path: &Path, usage: Option<&Usage>, index: &FileIndex) -> Self {
        let scope = index.scope();
        // Runtimes and launchers read these natively, or before the preload runs.
        let is_read_unseen = |folder: &Path| {
            scope.roots.iter().any(|root| root.path.starts_with(folder))
                || scope.cwd == folder
                || usage.is_some_and(|usage| usage.uses_anything_in(folder))
        };
        if kinds::configures_runtime(path) && path.parent().is_some_and(is_read_unseen) {
            Self::Manifest
        } else if index.rules().is_requested(path) {
            Self::Requested
        } else if scope.build == Build::OnStart {
            Self::Built
        } else if !usage.is_some_and(Usage::is_complete) || kinds::is_installed(path) {
            Self::Inferred
        } else if project::real(path) != path || path.is_dir() {
            Self::BehindLink
        } else {
            Self::NotReloaded(NotReloaded::NeverLoaded)
        }
    }

    pub(super) fn reloads(self) -> bool {
        !matches!(
            self,
            Self::NotReloaded(_)
                | Self::Unbuilt
                | Self::ServerWrites
                | Self::Ignored
                | Self::Output
                | Self::NotWatched
        )
    }

    pub(super) fn explanation(self) -> &'static str {
        match self {
            Self::Named => "the command or --watch names it",
            Self::Argument => "the command's arguments name it",
            Self::Manifest => "it is a manifest, a lock file or an .env file",
            Self::Module => "the server has loaded it",
            Self::ReadAtStart => "the server read it as it started",
            Self::ReadLater => "it is part of the project's code, and the server has read it",
            Self::Listed => {
                "the server listed the folder as it started, so adding or removing an entry counts"
            }
            Self::Packages => {
                "it holds the installed packages, so installing or removing one counts"
            }
            Self::Requested => "--watch-also or --ext covers it",
            Self::Built => "it is part of the project's code, which each start builds",
            Self::Inferred => {
                "it is part of the project's code, and no complete report says what is loaded"
            }
            Self::BehindLink => {
                "it is reached through a link, so the server may know it by another name"
            }
            Self::NotReloaded(NotReloaded::NeverLoaded) => "the server has not loaded it",
            Self::NotReloaded(NotReloaded::MayBeRead) => {
                "it is not code, and nothing shows that the server reads it; add it with --watch-also"
            }
            Self::NotReloaded(NotReloaded::OutsideWatch) => {
                "the server uses it, but it is outside --watch"
            }
            Self::Unbuilt => "it is a source, and the server runs the build's output; add --build",
            Self::ServerWrites => "the server writes it",
            Self::Ignored => "--ignore covers it",
            Self::Output => "the build or mcp-reload writes it",
            Self::NotWatched => "the server is not known to need it; add it with --watch-also",
        }
    }
}
