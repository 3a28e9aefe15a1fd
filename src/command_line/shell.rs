//! Splits a shell command line into its commands. Nothing is expanded.

use std::ffi::OsStr;

/// The flags by which a shell is given a line to run.
pub(crate) const LINE_FLAGS: &str = "-c -lc -ec -ic -xc -euc -ilc -lic";
/// What comes before the line that `cmd.exe` runs.
pub(crate) const CMD_SWITCHES: &str = "/c /C /d /D /s /S";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Command {
    pub(crate) words: Vec<String>,
    /// The files that its output is redirected to.
    pub(crate) outputs: Vec<String>,
    pub(crate) in_background: bool,
}

/// The commands in `text`. An operator inside quotes gains spaces, which is harmless.
pub(crate) fn split(text: &str) -> Vec<Command> {
    let text = text
        .replace("\\\n", " ")
        .replace("&&", " && ")
        .replace(';', " ; ");
    // In cmd.exe a backslash is part of a path, and escapes nothing.
    let text = if cfg!(windows) {
        text.replace("\\\"", "\0")
            .replace('\\', "/")
            .replace('\0', "\\\"")
    } else {
        text
    };
    let mut commands = Vec::new();
    for words in text.lines().filter_map(shlex::split) {
        let pieces = words.split_inclusive(|word| is_operator(word));
        commands.extend(pieces.map(Command::of));
    }
    commands
}

/// The name and value in a word such as `PORT=3000`.
pub(crate) fn assignment(word: &OsStr) -> Option<(&str, &str)> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.to_str()?
        .split_once('=')
        .filter(|(name, _)| is_name(name))
}

impl Command {
    fn of(words: &[String]) -> Self {
        let mut command = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let redirection = word.trim_start_matches(['1', '2', '&']);
            if redirection.starts_with(['<', '>']) {
                let target = match redirection.trim_start_matches(['<', '>']) {
                    "" => words.next().map_or("", String::as_str),
                    attached => attached,
                };
                if redirection.starts_with('>') && !target.starts_with('&') {
                    command.outputs.push(target.to_owned());
                }
            } else if is_operator(word) {
                command.in_background = word == "&";
            } else {
                command.words.push(word.clone());
            }
        }
        command
    }
}

fn is_operator(word: &str) -> bool {
    matches!(word, "&&" | "||" | ";" | "|" | "&")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_and_redirections_are_not_words() {
        let commands = split("cd web&&tsc > log 2>&1; api & vite <in");
        let words: Vec<_> = commands.iter().map(|each| each.words.join(" ")).collect();
        assert_eq!(words, ["cd web", "tsc", "api", "vite"]);
        assert_eq!(commands[1].outputs, ["log"]);
        assert!(commands[2].in_background && !commands[3].in_background);
    }
}
