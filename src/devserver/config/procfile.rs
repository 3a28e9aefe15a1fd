//! Reads a `Procfile`: a name, a colon and a shell command on each line.

use std::path::Path;

use super::spec::{Entries, ProcessSpec, Ready};
use crate::devserver::pattern::Pattern;

/// Foreman and honcho give the first entry this `PORT`, and each next one 100 more.
const FIRST_PORT: usize = 5000;
static NAME: Pattern = Pattern::new(r"^[\w.-]+$");

pub(super) fn parse(path: &Path, text: &str) -> Result<Entries, String> {
    let mut entries = Entries::new();
    let text = text.replace("\r\n", "\n");
    for (number, line) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // The line itself is not repeated, since a command can hold a secret.
        let mistake = |what| Err(format!("{}:{number}: {what}", path.display()));
        let entry = line.split_once(':').map(|it| (it.0.trim(), it.1.trim()));
        let (name, process) = match entry.filter(|(name, _)| NAME.is_match(name)) {
            None => (format!("line {number}"), mistake("expected NAME: COMMAND")),
            Some((name, "")) => (name.to_owned(), mistake("the command is missing")),
            Some((name, command)) => {
                let port = FIRST_PORT + 100 * entries.len();
                (name.to_owned(), Ok(process(path, name, command, port)))
            }
        };
        entries.retain(|(known, _)| *known != name);
        entries.push((name, process));
    }
    Ok(entries)
}

fn process(path: &Path, name: &str, command: &str, port: usize) -> ProcessSpec {
    ProcessSpec {
        command: command.to_owned(),
        in_shell: true,
        cwd: path.parent().unwrap_or(path).to_owned(),
        env: vec![("PORT".to_owned(), port.to_string())],
        // The release phase runs to its end.
        ready: (name == "release").then(|| Ready {
            exit: true,
            ..Ready::default()
        }),
        ..ProcessSpec::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_whatever_ends_the_lines() {
        for end in ["\n", "\r\n", "\r"] {
            let lines = [
                "# note",
                "web:  gunicorn app:x -b :$PORT ",
                "",
                " my-worker : run",
                "oops",
                "empty:",
            ];
            let entries = parse(Path::new("Procfile"), &lines.join(end)).unwrap();
            let shown = entries.iter().map(|(name, process)| match process {
                Ok(process) => format!("{name}={} on {}", process.command, process.env[0].1),
                Err(error) => error.clone(),
            });
            let expected = [
                "web=gunicorn app:x -b :$PORT on 5000",
                "my-worker=run on 5100",
                "Procfile:5: expected NAME: COMMAND",
                "Procfile:6: the command is missing",
            ];
            assert_eq!(Vec::from_iter(shown), expected);
        }
    }
}
