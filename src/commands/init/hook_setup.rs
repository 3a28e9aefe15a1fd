//! Puts the hook into a project's settings so that `--undo` can give every byte back.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::Run;
use super::file::ConfigFile;
use super::hooks::{self, SETTINGS_FILE};
use super::undo_record::{Subject, UndoRecord};

pub(super) fn put_in(run: &mut Run, settings: &mut ConfigFile) -> Result<()> {
    let subject = Subject(&settings.path, None);
    let mut original = settings.document.clone();
    let record = subject.load();
    let restored = record.and_then(|it| it.restore(&original.text, 0));
    let had_hooks = !hooks::remove(&mut original, &run.program)?.is_empty();
    let had_file = restored.is_some() || (settings.exists() && !had_hooks);
    let original = restored.unwrap_or(original.text);

    let events = hooks::add(&mut settings.document, &run.program)?;
    if !events.is_empty() {
        let edited = &settings.document.text;
        let mut undone = settings.document.clone();
        hooks::remove(&mut undone, &run.program)?;
        let is_exact = undone.text == original && !(had_file && original.is_empty());
        let record = (!is_exact).then(|| UndoRecord::new(&original, edited, 0..edited.len()));
        run.records.set(subject, record);
    }
    run.report.hooks_added(&events, run.program.command());
    if would_be_committed(&run.root) {
        run.report.note(format!(
            "git does not ignore {SETTINGS_FILE}, which holds your own settings. Add it to .gitignore."
        ));
    }
    Ok(())
}

pub(super) fn take_out(run: &mut Run, settings: &mut ConfigFile) -> Result<()> {
    let subject = Subject(&settings.path, None);
    let record = subject.load();
    let restored = record.and_then(|it| it.restore(&settings.document.text, 0));
    let events = hooks::remove(&mut settings.document, &run.program)?;
    if let Some(text) = restored {
        (settings.document.text, settings.stays_if_empty) = (text, true);
    }
    run.records.set(subject, None);
    run.report.hooks_removed(&events);
    Ok(())
}

/// Only git knows all of its rules: the user's own, the repository's, and what it already tracks.
fn would_be_committed(root: &Path) -> bool {
    const NOT_IGNORED: i32 = 1;
    let mut git = Command::new("git");
    git.args(["check-ignore", "--quiet", SETTINGS_FILE])
        .current_dir(root)
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    root.ancestors().any(|folder| folder.join(".git").exists())
        && git.status().is_ok_and(|it| it.code() == Some(NOT_IGNORED))
}
