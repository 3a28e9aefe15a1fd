//! What `init` asks of git, which alone knows all of its rules. Without git, nothing is known.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// `None` outside a repository.
pub(super) fn tracks(folder: &Path, file: &str) -> Option<bool> {
    ask(folder, &["ls-files", "--", file]).map(|listed| !listed.is_empty())
}

/// Adds or removes a rule for `file` in the ignore list of this clone, which is never committed.
pub(super) fn set_excluded(folder: &Path, file: &str, is_excluded: bool) -> io::Result<()> {
    let Some(list) = ask(folder, &["rev-parse", "--git-path", "info/exclude"]) else {
        return Ok(());
    };
    let list = folder.join(list);
    let rule = format!("\n# Added by mcp-reload init\n**/{file}\n");
    let text = match fs::read_to_string(&list) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text?,
    };
    match (is_excluded, text.contains(&rule)) {
        (true, false) if ask(folder, &["check-ignore", file]).is_none() => {
            list.parent().map(fs::create_dir_all).transpose()?;
            fs::write(list, text + &rule)
        }
        (false, true) => {
            // The rule's first newline may be all that ends the line before it.
            let kept = text.strip_suffix(&rule).map(str::to_owned);
            fs::write(list, kept.unwrap_or_else(|| text.replace(&rule, "\n")))
        }
        _ => Ok(()),
    }
}

/// What git prints, if it succeeds.
fn ask(folder: &Path, args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).current_dir(folder).output();
    let output = output.ok().filter(|it| it.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
