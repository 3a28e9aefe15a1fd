//! Puts the batch files of `cmd.exe` into the syntax that [`super::shell`] reads.

use std::path::Path;

use crate::text::Words;

pub(crate) const EXTENSIONS: Words = Words("cmd bat");

/// Commands that bear only on `cmd.exe` itself.
const HOUSEKEEPING: Words = Words("echo echo. rem setlocal endlocal exit chcp title");

pub(crate) fn is_batch_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it))
}

/// `text` as a shell script, for a batch file in `folder`.
pub(crate) fn to_shell(text: &str, folder: &str) -> String {
    let text = text
        .replace("%~dp0", &format!("{folder}/"))
        .replace("%*", "")
        .replace('\\', "/");
    let lines = text.lines().filter_map(|line| {
        let line = line.trim().trim_start_matches('@');
        let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
        match &*first.to_ascii_lowercase() {
            word if word.starts_with(':') || HOUSEKEEPING.has(word) => None,
            "call" => Some(rest.to_owned()),
            "cd" | "pushd" => {
                let folder = rest.strip_prefix("/d ").or(rest.strip_prefix("/D "));
                Some(format!("cd {}", folder.unwrap_or(rest)))
            }
            "set" => Some(format!("export {rest}")),
            _ => Some(line.to_owned()),
        }
    });
    Vec::from_iter(lines).join("\n")
}
