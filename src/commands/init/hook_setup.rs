//! Decides whether the hook goes into a project's settings, and keeps those out of git.

use anyhow::Result;

use super::file::ConfigFile;
use super::hooks::{self, SETTINGS_FILE};
use super::undo::{self, Part};
use super::{Run, git};

pub(super) fn put_in(run: &mut Run, settings: &mut ConfigFile) -> Result<()> {
    if git::tracks(&run.root, SETTINGS_FILE) == Some(true) {
        let outcome = match run.options.local {
            true => "the hook is left out",
            false => "the hook would be committed",
        };
        run.report.note(format!(
            "git tracks {SETTINGS_FILE}, which is meant for your own settings, so {outcome}. Untrack and ignore it."
        ));
        if run.options.local {
            return Ok(());
        }
    }
    let events = undo::apply(run, settings, Part::Hooks, |run, document, _| {
        hooks::add(document, &run.program)
    })?;
    for event in events {
        let place = &settings.document.name;
        run.report.hook_added(place, &event, run.program.command());
    }
    Ok(())
}

pub(super) fn take_out(run: &mut Run, settings: &mut ConfigFile) -> Result<()> {
    for event in hooks::remove(&mut settings.document.clone(), &run.program)? {
        run.report.hook_removed(&settings.document.name, &event);
    }
    undo::revert(run, settings, Part::Hooks).map(drop)
}

/// To be called once the settings are written.
pub(super) fn update_ignore_rule(run: &mut Run) {
    if let Err(error) = git::set_excluded(&run.root, SETTINGS_FILE, !run.options.undo) {
        run.report.note(format!(
            "git's ignore rule for {SETTINGS_FILE} cannot be changed in .git/info/exclude: {error}"
        ));
    }
}
