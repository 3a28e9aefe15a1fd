//! Masks credentials in what a child prints.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::{env, iter, mem};

use memchr::{memmem, memrchr};
use serde_json::Value;

use super::command_name::is_script;
use super::{credentials, env_files};

/// A shorter value would also match ordinary words.
const SHORTEST_SECRET: usize = 6;
const MASK: &[u8] = b"[hidden]";
/// A pipe keeps a write of this size whole, so a shorter read has cut no line in two.
const PIPE_BUF: usize = 4096;

/// A child's output, with the values that may be credentials masked.
pub(crate) struct Redacted(Vec<u8>);

impl Redacted {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Its clones share their values, so a key that is added to `.env` is masked for every child.
#[derive(Clone, Default)]
pub(crate) struct Redactor {
    /// Longest first.
    values: Arc<RwLock<Vec<String>>>,
    env_folders: Arc<BTreeSet<PathBuf>>,
}

impl Redactor {
    /// Masks the credentials in a command's `words` and in `variables`, and the words that look made
    /// up. Masking every word would make a traceback unreadable.
    pub(crate) fn new<'a>(
        words: impl IntoIterator<Item = &'a OsStr>,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let words: Vec<_> = words.into_iter().filter(|it| !is_path(it)).collect();
        let text = words.join(OsStr::new(" ")).to_string_lossy().into_owned();
        let mut values = Vec::new();
        let mut label = "";
        // A word with spaces may be a shell line, or one value such as a passphrase.
        let whole = words.iter().filter_map(|it| it.to_str());
        let is_flag = |word: &str| word.starts_with('-');
        let pairs = iter::once("").chain(whole.clone()).zip(whole);
        for (before, word) in pairs.filter(|(_, word)| word.contains(' ')) {
            let own = word.split_once('=').filter(|_| is_flag(word));
            let pair = own.or(is_flag(before).then_some((before, word)));
            values.extend(
                pair.into_iter()
                    .flat_map(|(name, value)| credentials::in_value(name, value)),
            );
        }
        for word in text.split_whitespace() {
            let word = word.trim_matches(['"', '\'', ';']);
            let (name, value) = match word.split_once('=') {
                Some(pair) => pair,
                None if word.starts_with('-') => (word, ""),
                None => (label, word),
            };
            values.extend(credentials::in_text(word));
            values.extend(credentials::in_value(name, value));
            values.extend(credentials::parts(value).filter(|part| looks_made_up(part)));
            label = if word.contains('=') { "" } else { word };
        }
        let redactor = Self::default();
        redactor.add(values);
        for (name, value) in variables {
            redactor.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        redactor
    }

    /// Says where [`Self::read_env_files`] looks.
    pub(crate) fn with_env_folders(self, folders: BTreeSet<PathBuf>) -> Self {
        let env_folders = Arc::new(folders);
        Self {
            env_folders,
            ..self
        }
    }

    /// Adds the credentials that are in the project's env files now. Earlier ones stay masked.
    pub(crate) fn read_env_files(&self) {
        for (name, value) in env_files::variables(&self.env_folders) {
            self.add_variable(&name, &value);
        }
    }

    pub(crate) fn redact(&self, bytes: impl Into<Vec<u8>>) -> Redacted {
        let bytes = self.mask_known(bytes.into());
        let mut masked = Vec::new();
        for chunk in bytes.utf8_chunks() {
            mask_by_form(chunk.valid(), &mut masked);
            masked.extend(chunk.invalid());
        }
        Redacted(masked)
    }

    pub(crate) fn redact_text(&self, bytes: impl Into<Vec<u8>>) -> String {
        String::from_utf8_lossy(self.redact(bytes).as_bytes()).into_owned()
    }

    /// Masks the known values in each string of a tool's definition. What only has the form of a
    /// credential is an example there, and `required` holds only names.
    pub(crate) fn redact_definition(&self, mut value: Value) -> Value {
        let mut waiting = vec![&mut value];
        while let Some(value) = waiting.pop() {
            match value {
                Value::String(text) => {
                    let masked = self.mask_known(mem::take(text).into());
                    *text = String::from_utf8_lossy(&masked).into_owned();
                }
                Value::Array(items) => waiting.extend(items),
                Value::Object(members) => {
                    let members = members.iter_mut().filter(|(key, _)| *key != "required");
                    waiting.extend(members.map(|(_, value)| value));
                }
                _ => {}
            }
        }
        value
    }

    /// Takes from `stream` all that can be judged. What is left may be the start of a credential.
    pub(crate) fn redact_so_far(&self, stream: &mut Vec<u8>) -> Redacted {
        let cut_line = memrchr(b'\n', stream)
            .filter(|_| stream.len() >= PIPE_BUF)
            .map(|newline| stream.split_off(newline + 1));
        let Redacted(mut bytes) = self.redact(mem::take(stream));
        let known = self.values.read().unwrap_or_else(PoisonError::into_inner);
        let starts = known
            .iter()
            .flat_map(|value| (1..value.len()).map(|end| &value.as_bytes()[..end]));
        let undecided = starts
            .filter(|start| bytes.ends_with(start))
            .map(<[u8]>::len)
            .max();
        *stream = bytes.split_off(bytes.len() - undecided.unwrap_or(0));
        stream.extend(cut_line.unwrap_or_default());
        Redacted(bytes)
    }

    fn mask_known(&self, bytes: Vec<u8>) -> Vec<u8> {
        let known = self.values.read().unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(bytes, |it, value| mask(it, value))
    }

    fn add_variable(&self, name: &str, value: &str) {
        // A folder's name may look generated, as in the Nix store.
        let has_paths = || {
            env::split_paths(value)
                .any(|it| it.is_absolute() && it.parent().is_some() && it.exists())
        };
        let found = credentials::in_value(name, value);
        if !found.is_empty() && !has_paths() {
            self.add(found);
        }
    }

    fn add(&self, mut found: Vec<&str>) {
        let is_program = |value: &str| crate::process::program_exists(value.as_ref());
        found.retain(|it| it.len() >= SHORTEST_SECRET && !is_path(it.as_ref()) && !is_program(it));
        let mut values = self.values.write().unwrap_or_else(PoisonError::into_inner);
        values.extend(found.into_iter().map(str::to_owned));
        values.sort_by(|a, b| (b.len(), a).cmp(&(a.len(), b)));
        values.dedup();
    }
}

fn mask(bytes: Vec<u8>, value: &str) -> Vec<u8> {
    let (mut masked, mut from) = (Vec::new(), 0);
    for at in memmem::find_iter(&bytes, value) {
        masked.extend([&bytes[from..at], MASK].concat());
        from = at + value.len();
    }
    if from == 0 {
        return bytes;
    }
    masked.extend(&bytes[from..]);
    masked
}

fn mask_by_form(text: &str, masked: &mut Vec<u8>) {
    let mut found = credentials::in_text(text);
    found.retain(|value| value.len() >= SHORTEST_SECRET);
    found.sort_by_key(|value| value.as_ptr());
    let mut from = 0;
    for value in found {
        let at = value.as_ptr().addr() - text.as_ptr().addr();
        if let Some(before) = text.get(from..at) {
            masked.extend([before.as_bytes(), MASK].concat());
        }
        from = from.max(at + value.len());
    }
    masked.extend(&text.as_bytes()[from..]);
}

fn is_path(word: &OsStr) -> bool {
    Path::new(word).exists() || is_script(Path::new(word))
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
    fn credentials_are_masked_and_ordinary_words_are_not() {
        let redactor = redactor(
            "run server Main2.py --api-key lowercase TOKEN=assigned https://x/hooks/T0k3nABC",
        );
        let printed = "server Main2.py lowercase assigned T0k3nABC from-env hunter-two C.UTF-8";
        let masked = format!("server Main2.py {}C.UTF-8", "[hidden] ".repeat(5));
        assert_eq!(redactor.redact(printed).as_bytes(), masked.as_bytes());
    }

    #[test]
    fn a_passphrase_is_masked_whole() {
        for words in [
            &["--password", "open my door"][..],
            &["--password=open my door"],
        ] {
            let redactor = Redactor::new(words.iter().map(OsStr::new), []);
            assert_eq!(redactor.redact_text("'open my door'"), "'[hidden]'");
        }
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

    #[test]
    fn a_credential_from_an_unknown_source_is_masked_by_its_form() {
        let line = "401 for 'https://a.example/v1?api_key=abc123&page=2' (Bearer x9y8z7w6)\n";
        let (redactor, text) = (Redactor::default(), "noise\n".repeat(1000) + line);
        for cut in text.len() - line.len()..text.len() {
            let (mut stream, mut seen) = (Vec::new(), Vec::<u8>::new());
            for part in [&text[..cut], &text[cut..]] {
                stream.extend(part.as_bytes());
                seen.extend(redactor.redact_so_far(&mut stream).as_bytes());
            }
            assert!(seen.ends_with(b"?api_key=[hidden]&page=2' (Bearer [hidden])\n"));
        }
    }
}
