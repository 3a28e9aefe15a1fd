//! Names a command without its arguments.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;

use crate::launch::shell;
use crate::text::{Words, shorten};

const SCRIPT_EXTENSIONS: Words =
    Words("js mjs cjs jsx ts mts cts tsx py rb php pl lua exs sh ps1 go rs java jar dll");

/// A command's program and script, with `…` in place of its other words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CommandName(String);

impl CommandName {
    pub(crate) fn of(words: &[impl AsRef<OsStr>]) -> Self {
        let words = words.iter().map(AsRef::as_ref);
        let mut words = words.filter(|word| shell::assignment(word).is_none());
        let program = words.next().unwrap_or_default();
        let text = program.to_string_lossy();
        // A program that is not there may be a whole command line, given as one word.
        let mut name = match text.split_once(char::is_whitespace) {
            Some((first, _)) if !Path::new(program).exists() => format!("{first} …"),
            _ => text.into_owned(),
        };
        let mut has_script = false;
        for word in words {
            if !has_script && is_script(Path::new(word)) {
                has_script = true;
                name = format!("{name} {}", word.to_string_lossy());
            } else if !name.ends_with('…') {
                name.push_str(" …");
            }
        }
        Self(shorten(&name.replace(char::is_control, " "), 300))
    }

    /// Names each command in a shell's command line.
    pub(crate) fn of_line(line: &str) -> Self {
        let names = shell::split(line)
            .into_iter()
            .map(|it| Self::of(&it.words).0);
        let names: Vec<String> = names.filter(|name| !name.is_empty()).collect();
        Self(shorten(&names.join("; "), 300))
    }
}

impl fmt::Display for CommandName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) fn is_script(path: &Path) -> bool {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    // The characters rule out a URL, a flag's value and a shell's command line.
    let is_plain = !path.to_string_lossy().contains([':', '=', '@', ' ']) || path.is_file();
    SCRIPT_EXTENSIONS.has(extension) && is_plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_named_by_its_program_and_script_and_the_rest_is_marked() {
        for (line, name) in [
            ("node server.js", "node server.js"),
            (
                "node --token abc dist/index.js --url=https://x/a.js",
                "node … dist/index.js …",
            ),
            ("env KEY=1 python -m app https://u:p@host/x.py", "env …"),
            ("KEY=1 npm run build && ./fix.sh", "npm …; ./fix.sh"),
            ("'node s.js --key abc'", "node …"),
        ] {
            assert_eq!(CommandName::of_line(line).to_string(), name);
        }
    }
}
