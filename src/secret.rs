//! Keeps arguments, variables and headers out of everything that the proxy shows or stores.
//!
//! A [`Secret`] cannot be displayed or serialised. A command is shown only as a [`CommandName`],
//! and a child's output, which may quote its arguments, only once it is [`Redacted`].

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, mem};

use memchr::memmem;

use crate::command_line::shell;
use crate::text::shorten;
use crate::words::Words;

const SCRIPT_EXTENSIONS: Words =
    Words("js mjs cjs jsx ts mts cts tsx py rb php pl lua exs sh ps1 go rs java jar dll");
/// What the name of a flag or variable holds if its value is a credential.
const LABELS: Words = Words("key token secret pass auth credential bearer");
/// A shorter value would also match ordinary words.
const SHORTEST_SECRET: usize = 6;
const MASK: &[u8] = b"[hidden]";

#[derive(Clone, Default)]
pub(crate) struct Secret<T>(T);

impl<T> Secret<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value)
    }

    /// For handing the value to the process or server that it is meant for.
    pub(crate) fn expose(&self) -> &T {
        &self.0
    }
}

/// A command's program and script, and none of its other words.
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
        if let Some(script) = words.find(|word| is_script(Path::new(word))) {
            name = format!("{name} {}", script.to_string_lossy());
        }
        Self(shorten(&name.replace(char::is_control, " "), 300))
    }

    /// The same for each command in a shell's command line.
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

fn is_script(path: &Path) -> bool {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    // The characters rule out a URL, a flag's value and a shell's command line.
    let is_plain = !path.to_string_lossy().contains([':', '=', '@', ' ']) || path.is_file();
    SCRIPT_EXTENSIONS.has(extension) && is_plain
}

/// A child's output, with the values that may be credentials masked.
pub(crate) struct Redacted(Vec<u8>);

impl Redacted {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The values to mask, longest first.
#[derive(Clone, Default)]
pub(crate) struct Redactor(Arc<[String]>);

impl Redactor {
    /// Masks the values in `words` that are labelled as credentials or look made up, and the values
    /// of `variables` that are labelled. Masking every word would make a traceback unreadable.
    pub(crate) fn new<'a>(
        words: impl IntoIterator<Item = &'a OsStr>,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let words: Vec<_> = words
            .into_iter()
            .filter(|it| !Path::new(it).exists() && !is_script(Path::new(it)))
            .collect();
        let text = words.join(OsStr::new(" ")).to_string_lossy().into_owned();
        let mut values = Vec::new();
        let mut label = "";
        for word in text
            .split_whitespace()
            .map(|word| word.trim_matches(['"', '\'', ';']))
        {
            let (name, value) = match word.split_once('=') {
                Some(pair) => pair,
                None if word.starts_with('-') => (word, ""),
                None => (label, word),
            };
            values.extend(credential(name, value));
            let parts = value.split(['/', ':', '@', '?', '&', '=', ',']);
            values.extend(parts.filter(|part| looks_made_up(part)).map(str::to_owned));
            label = if word.contains('=') { "" } else { word };
        }
        for (name, value) in variables {
            values.extend(credential(
                &name.to_string_lossy(),
                &value.to_string_lossy(),
            ));
        }
        values.retain(|value| value.len() >= SHORTEST_SECRET && !is_script(Path::new(value)));
        values.retain(|value| {
            !Path::new(value).exists() && !crate::process::program_exists(value.as_ref())
        });
        values.sort_by(|a, b| (b.len(), a).cmp(&(a.len(), b)));
        values.dedup();
        Self(values.into())
    }

    pub(crate) fn redact(&self, bytes: impl Into<Vec<u8>>) -> Redacted {
        let mut bytes = bytes.into();
        for value in self.0.iter() {
            let mut masked = Vec::new();
            let mut from = 0;
            for at in memmem::find_iter(&bytes, value) {
                masked.extend([&bytes[from..at], MASK].concat());
                from = at + value.len();
            }
            if from > 0 {
                masked.extend(&bytes[from..]);
                bytes = masked;
            }
        }
        Redacted(bytes)
    }

    /// Takes from `stream` all that can be judged. What is left may be the start of a value.
    pub(crate) fn redact_so_far(&self, stream: &mut Vec<u8>) -> Redacted {
        let Redacted(mut bytes) = self.redact(mem::take(stream));
        let starts = self
            .0
            .iter()
            .flat_map(|value| (1..value.len()).map(|end| &value.as_bytes()[..end]));
        let undecided = starts
            .filter(|start| bytes.ends_with(start))
            .map(<[u8]>::len)
            .max();
        *stream = bytes.split_off(bytes.len() - undecided.unwrap_or(0));
        Redacted(bytes)
    }
}

/// The value of a flag or variable that is named as a credential, or else the password in its URL.
fn credential(name: &str, value: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    if LABELS.iter().any(|label| name.contains(label)) {
        return Some(value.to_owned());
    }
    let (user_and_password, _) = value.split_once("://")?.1.split_once('@')?;
    Some(user_and_password.split_once(':')?.1.to_owned())
}

fn looks_made_up(word: &str) -> bool {
    word.contains(char::is_alphabetic)
        && word.contains(|c: char| c.is_ascii_digit() || c.is_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(line: &str) -> Redactor {
        let variables = [
            ("API_TOKEN", "from-env"),
            ("DB", "pg://u:hunter-two@db"),
            ("LANG", "C.UTF-8"),
        ];
        Redactor::new(
            line.split(' ').map(OsStr::new),
            variables.map(|(name, value)| (name.into(), value.into())),
        )
    }

    #[test]
    fn a_command_is_named_by_its_program_and_script() {
        for (line, name) in [
            (
                "node --token abc dist/index.js --url=https://x/a.js",
                "node dist/index.js",
            ),
            ("env KEY=1 python -m app https://u:p@host/x.py", "env"),
            ("KEY=1 npm run build && ./fix.sh now", "npm; ./fix.sh"),
            ("'node s.js --key abc'", "node …"),
        ] {
            assert_eq!(CommandName::of_line(line).to_string(), name);
        }
    }

    #[test]
    fn credentials_are_masked_and_ordinary_words_are_not() {
        let redactor = redactor(
            "run server Main2.py --api-key lowercase TOKEN=assigned https://x/hooks/T0k3nABC",
        );
        let printed = "server Main2.py lowercase assigned T0k3nABC from-env hunter-two C.UTF-8";
        let masked = format!("server Main2.py {}C.UTF-8", "[hidden] ".repeat(5));
        assert_eq!(redactor.redact(printed).as_bytes(), masked.as_bytes());
    }

    #[test]
    fn a_value_is_masked_wherever_the_stream_is_cut() {
        let (redactor, text) = (redactor("--key s3cr3ts3"), b"a s3cr3ts3 s3c\n");
        for cut in 0..text.len() {
            let (mut stream, mut seen) = (Vec::new(), Vec::<u8>::new());
            for part in [&text[..cut], &text[cut..]] {
                stream.extend(part);
                seen.extend(redactor.redact_so_far(&mut stream).as_bytes());
            }
            assert_eq!(seen, b"a [hidden] s3c\n");
        }
    }
}
