//! What a change means: [`of`] says what a path is to a process, and [`effect`] is the table of what
//! follows. There is no I/O here.

use std::path::Path;

use super::input::{Circumstances, Effect, HowUsed, Input, Uses};
use super::tree::below;
use super::watch_event::NotReloaded;
use crate::files::paths::{extension, is_installed};
use crate::project::{Build, Role, kinds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    Named,
    Argument,
    Manifest,
    Module,
    ReadAtStart,
    Missed,
    Listed,
    Packages,
    Requested,
    Link,
    Touched,
    /// Code of the project that no report names.
    Code,
    Data,
    ReadLater,
    /// The server both reads and writes it.
    Shared,
    OutsideProject,
    Installed,
    OutsideWatch,
    Source,
    Test,
    Other,
    ServerWrites,
    /// The server uses it, and each start builds it.
    Output,
    Ignored,
    Unrelated,
}

/// How much is known of what a process depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Basis {
    /// Its report is complete.
    Report,
    Inference,
    /// Each start builds it, and no report says what a build reads.
    Build,
    /// It has failed, and there is no telling which file holds the fix.
    Failed,
}

pub(super) fn effect(reason: Reason, basis: Basis) -> Effect {
    use Reason::*;
    match (reason, basis) {
        (Named | Argument | Manifest | Module | ReadAtStart | Missed | Listed, _) => Effect::Reload,
        (Packages | Requested | Link | Touched, _) => Effect::Reload,
        (ServerWrites | Output | Ignored | Unrelated, _) => Effect::Nothing,
        (OutsideWatch, _) => Effect::Note(NotReloaded::OutsideWatch),
        (_, Basis::Failed) => Effect::Reload,
        (Code, Basis::Report) => Effect::Note(NotReloaded::NeverLoaded),
        (Code, _) => Effect::Reload,
        (Data, Basis::Report) => Effect::Nothing,
        (Data, _) => Effect::Note(NotReloaded::MayBeRead),
        (ReadLater, _) => Effect::Note(NotReloaded::MayBeCached),
        (Shared, _) => Effect::Note(NotReloaded::Shared),
        (OutsideProject | Installed, _) => Effect::Note(NotReloaded::OutsideProject),
        (Source | Test | Other, _) => Effect::Nothing,
    }
}

/// What `path` is to a process that has `used` these paths.
pub(super) fn of(path: &Path, input: &Input, used: &Uses, cx: &Circumstances<'_>) -> Reason {
    let scope = &cx.rules.scope;
    if scope.files.iter().any(|file| file == path) {
        return if kinds::configures_runtime(path) {
            Reason::Manifest
        } else {
            Reason::Named
        };
    } else if cx.rules.is_ignored(path) {
        return Reason::Ignored;
    }
    let is_script = scope.script.as_deref() == Some(path);
    let reported = by_report(path, input, used, cx)
        .or((is_script && scope.is_replaced).then_some(Reason::Module));
    let inferred = by_role(path, input, used, cx);
    let is_outside_watch = scope.is_replaced && input.role.is_none() && !scope.is_in_a_root(path);
    match reported {
        _ if scope.excludes(path) => reported.map_or(Reason::Ignored, |_| Reason::Output),
        Some(reason) if is_outside_watch && effect(reason, Basis::Report) == Effect::Reload => {
            Reason::OutsideWatch
        }
        // A report never makes less of a change than its file's name does.
        Some(reason) if effect(reason, Basis::Report) == Effect::Reload => reason,
        _ if effect(inferred, Basis::Report) == Effect::Reload => inferred,
        Some(reason) if inferred != Reason::Code || scope.build != Build::OnStart => reason,
        _ => inferred,
    }
}

fn by_report(path: &Path, input: &Input, used: &Uses, cx: &Circumstances<'_>) -> Option<Reason> {
    let scope = &cx.rules.scope;
    let of = |path: &Path| {
        let is_packages = scope.packages.iter().any(|it| it == path);
        is_packages
            .then_some(HowUsed::Packages)
            .or(used.get(path).copied())
    };
    let is_program = kinds::is_program(extension(path));
    let is_argument = scope.arguments.iter().any(|file| file == path);
    Some(match (of(path), path.parent().and_then(of)) {
        (Some(HowUsed::Module), _) => Reason::Module,
        (Some(HowUsed::Packages), _) => Reason::Packages,
        (_, Some(HowUsed::Packages)) if kinds::stands_for_package(path) => Reason::Packages,
        (Some(HowUsed::Listed), _) if input.has_come_or_gone() => Reason::Listed,
        (_, Some(HowUsed::Listed)) if input.has_come_or_gone() && !kinds::is_leftover(path) => {
            match input.may_be_output {
                true => Reason::Shared,
                false => Reason::Listed,
            }
        }
        (Some(HowUsed::Found), _) if !is_argument && (input.is_there() || is_program) => {
            return None;
        }
        (None, Some(HowUsed::Installed | HowUsed::Packages)) if is_program => Reason::Installed,
        (None | Some(HowUsed::Installed | HowUsed::Listed), _) if !is_argument => return None,
        _ if cx.written.contains_key(path) => Reason::Shared,
        _ if is_argument => Reason::Argument,
        // Caches drop their files all the time.
        _ if !scope.is_in_project(path) && !input.is_there() => return None,
        _ if !scope.is_in_project(path) && input.role.is_none() => Reason::OutsideProject,
        (Some(HowUsed::Found), _) => Reason::ReadLater,
        (Some(HowUsed::Missed), _) => Reason::Missed,
        (Some(HowUsed::ReadAtStart), _) => Reason::ReadAtStart,
        // Loaders such as jiti only read the code that they run.
        _ if is_program && matches!(input.role, Some(Role::Code | Role::Output)) => Reason::Module,
        _ => Reason::ReadLater,
    })
}

fn by_role(path: &Path, input: &Input, used: &Uses, cx: &Circumstances<'_>) -> Reason {
    let scope = &cx.rules.scope;
    // Runtimes and launchers read their settings natively, or before the preload runs.
    let is_read_unseen = |folder: &Path| {
        scope.roots.iter().any(|root| root.path.starts_with(folder))
            || scope.cwd == folder
            || below(used, folder).next().is_some()
    };
    match input.role {
        Some(Role::Code | Role::Output) => {
            if kinds::configures_runtime(path) && path.parent().is_some_and(is_read_unseen) {
                Reason::Manifest
            } else if cx.rules.is_requested(path) {
                Reason::Requested
            } else if input.is_touched {
                Reason::Touched
            } else if input.is_link || is_installed(path) {
                Reason::Link
            } else {
                Reason::Code
            }
        }
        _ if cx.written.contains_key(path) => Reason::ServerWrites,
        Some(Role::Source) => Reason::Source,
        Some(Role::Data) => Reason::Data,
        Some(Role::Test) => Reason::Test,
        Some(Role::Other) => Reason::Other,
        None => Reason::Unrelated,
    }
}

impl Reason {
    /// Whether a file that is reloaded for this reason is, or may be, part of what runs.
    pub(super) fn is_in_use(self, basis: Basis) -> bool {
        let untouched = if self == Self::Touched {
            Self::Code
        } else {
            self
        };
        effect(untouched, basis) == Effect::Reload
    }

    pub(super) fn explanation(self, basis: Basis) -> &'static str {
        match self {
            Self::Named => "the command or --watch names it",
            Self::Argument => "the command's arguments name it",
            Self::Manifest => "it is a manifest, a lock file or an .env file",
            Self::Module => "the server has loaded it",
            Self::ReadAtStart => "the server read it as it started",
            Self::Missed => "the server looked for it as it started, and found nothing",
            Self::Listed => {
                "the server listed the folder as it started, so adding or removing an entry counts"
            }
            Self::Packages => {
                "it records the installed packages, so installing or removing one counts"
            }
            Self::Requested => "--watch-also or --ext covers it",
            Self::Link => "the server may know it by another name",
            Self::Touched => "it was touched",
            Self::Code => match basis {
                Basis::Report => "the server has not loaded it",
                Basis::Build => "it is part of the project's code, which each start builds",
                _ => "it is part of the project's code, and no complete report says what is loaded",
            },
            Self::Data if basis == Basis::Report => "the server has not read it",
            Self::Data => {
                "it is not code, and nothing shows that the server reads it; add it with --watch-also"
            }
            Self::ReadLater => {
                "a call has read it, so the next answer says so unless the server reads it again"
            }
            Self::Shared => "the server writes it too, so someone else's change gets a note",
            Self::OutsideProject => {
                "the server read it from outside the project, so a change gets a note"
            }
            Self::Installed => "it is part of an installed package; add it with --watch-also",
            Self::OutsideWatch => "the server uses it, but it is outside --watch",
            Self::Source => "it is a source, and the server runs the build's output; add --build",
            Self::Test => "it is a test",
            Self::ServerWrites => "the server writes it",
            Self::Output => "the build writes it",
            Self::Ignored => "--ignore covers it, or the build or mcp-reload writes it",
            Self::Other | Self::Unrelated => {
                "the server is not known to need it; add it with --watch-also"
            }
        }
    }
}
