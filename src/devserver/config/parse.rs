//! Turns the config's text into processes, naming each mistake by file, line and key.
//!
//! Comments, trailing commas and numbers written as strings are accepted, and `null` means unset.
//! A key that looks misspelt is an error; any other unknown key is ignored with a warning, since
//! mcp-rewatch ignores them all.

use std::path::Path;
use std::time::Duration;

use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use regex::Regex;

use super::node::Node;
use super::{Config, EXAMPLE, Process, Readiness, Ready};
use crate::devserver::pattern;

const TOP_KEYS: [&str; 2] = ["processes", "$schema"];
const PROCESS_KEYS: [&str; 6] = ["command", "args", "cwd", "env", "ready", "startupDelay"];
const READY_KEYS: [&str; 6] = ["pattern", "failPattern", "port", "path", "delay", "timeout"];
/// Other tools' names for the same things.
const SYNONYMS: [(&str, &str); 8] = [
    ("cmd", "command"),
    ("arguments", "args"),
    ("dir", "cwd"),
    ("directory", "cwd"),
    ("environment", "env"),
    ("regex", "pattern"),
    ("errorpattern", "failPattern"),
    ("url", "path"),
];
/// A day. Beyond it, a number of milliseconds is a mistake.
const MAX_MILLISECONDS: u32 = 86_400_000;

pub(super) fn parse(path: &Path, text: &str) -> Result<Config, String> {
    let options = ParseOptions {
        // Each of these would turn a slip into a wrong value without a word.
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let (line, column) = (error.line_display(), error.column_display());
        let mut message = format!("{}:{line}:{column}: {}", path.display(), error.kind());
        if message.ends_with("escape") {
            message += r". Write a backslash as \\";
        }
        message
    })?;
    let Some(value) = &parsed.value else {
        return Err(format!(
            "{} is empty. Expected, for example: {EXAMPLE}",
            path.display()
        ));
    };
    let root = Node::root(path, text, value);
    let mut warnings = Vec::new();
    root.check_keys(&TOP_KEYS, &mut warnings)?;
    let Some(processes) = root.get("processes") else {
        return Err(root.mistake(&format!("\"processes\" is missing. For example: {EXAMPLE}")));
    };
    let mut config = Config {
        processes: Vec::new(),
    };
    for (name, node) in processes.entries()? {
        let mut warnings = warnings.clone();
        if let Some(at) = config.processes.iter().position(|(known, _)| known == name) {
            drop(config.processes.remove(at));
            warnings.push(node.mistake("this name is used twice; the last one counts"));
        }
        config
            .processes
            .push((name.to_owned(), node.process(warnings)));
    }
    Ok(config)
}

impl Node<'_> {
    fn process(&self, mut warnings: Vec<String>) -> Result<Process, String> {
        self.check_keys(&PROCESS_KEYS, &mut warnings)?;
        let command = self.read("command", Self::text)?;
        let Some(command) = command.filter(|command| !command.trim().is_empty()) else {
            return Err(self.mistake("\"command\" is missing"));
        };
        let mut cwd = self.file.parent().unwrap_or(self.file).to_owned();
        cwd.extend(self.read("cwd", Self::text)?);
        let mut readiness = match self.get("ready") {
            Some(ready) => ready.readiness(&mut warnings)?,
            None => Readiness::Unset,
        };
        if let Some(delay) = self.read("startupDelay", Self::milliseconds)? {
            if matches!(readiness, Readiness::Unset) {
                readiness = Readiness::Set(Ready::default());
            }
            // To mcp-rewatch, 0 means the default wait.
            if let Readiness::Set(ready) = &mut readiness
                && !delay.is_zero()
            {
                ready.delay.get_or_insert(delay);
            }
        }
        Ok(Process {
            command: command.trim().to_owned(),
            args: self.read("args", Self::words)?.unwrap_or_default(),
            cwd,
            env: self.read("env", Self::variables)?.unwrap_or_default(),
            readiness,
            warnings,
        })
    }

    fn readiness(&self, warnings: &mut Vec<String>) -> Result<Readiness, String> {
        if self.value.as_object().is_none() {
            return match self.text().map(|text| text.to_lowercase()).as_deref() {
                Ok("false") => Ok(Readiness::Off),
                Ok("true") => Ok(Readiness::Set(Ready::default())),
                _ => Err(self.expected(r#"false, or an object such as {"pattern": "listening"}"#)),
            };
        }
        self.check_keys(&READY_KEYS, warnings)?;
        Ok(Readiness::Set(Ready {
            pattern: self.read("pattern", Self::pattern)?.flatten(),
            fail_pattern: self.read("failPattern", Self::pattern)?.flatten(),
            port: self.read("port", Self::port)?,
            path: self.read("path", Self::url_path)?,
            delay: self.read("delay", Self::milliseconds)?,
            timeout: self.read("timeout", Self::milliseconds)?,
        }))
    }

    /// An empty pattern would match every line, and is taken as unset.
    fn pattern(&self) -> Result<Option<Regex>, String> {
        match self.text()? {
            text if text.is_empty() => Ok(None),
            text if text.contains('\u{8}') => {
                Err(self.mistake(r"in JSON, \b is a backspace. Write a word boundary as \\b"))
            }
            text => pattern::compile(&text)
                .map(Some)
                .map_err(|error| self.mistake(&error)),
        }
    }

    fn url_path(&self) -> Result<String, String> {
        let text = self.text()?;
        let path = format!("/{}", text.trim().trim_start_matches('/'));
        if !text.contains("://") && path.parse::<hyper::http::uri::PathAndQuery>().is_ok() {
            Ok(path)
        } else {
            Err(self.expected("a path such as \"/health\""))
        }
    }

    fn port(&self) -> Result<u16, String> {
        let port = self
            .number()
            .filter(|port| port.fract() == 0.0 && (1.0..=65_535.0).contains(port));
        port.map(|port| port as u16)
            .ok_or_else(|| self.expected("a port from 1 to 65535"))
    }

    fn milliseconds(&self) -> Result<Duration, String> {
        let number = self
            .number()
            .filter(|number| (0.0..=MAX_MILLISECONDS.into()).contains(number));
        number
            .map(|number| Duration::from_millis(number.round() as u64))
            .ok_or_else(|| self.expected("milliseconds up to a day, such as 30000"))
    }

    fn check_keys(&self, known: &[&str], warnings: &mut Vec<String>) -> Result<(), String> {
        let mut seen = Vec::new();
        for (name, node) in self.entries()? {
            if seen.contains(&name) && known.contains(&name) {
                warnings.push(node.mistake("this key is given twice; the last one counts"));
            }
            seen.push(name);
            if known.contains(&name) || name.starts_with(['/', '_', '$', '#']) {
                continue;
            }
            if let Some(meant) = resembles(name, known).filter(|meant| self.get(meant).is_none()) {
                return Err(node.mistake(&format!("unknown key. Did you mean \"{meant}\"?")));
            }
            let misplaced = resembles(name.trim_start_matches("ready"), &READY_KEYS);
            warnings.push(
                node.mistake(&match misplaced.filter(|_| known == PROCESS_KEYS) {
                    Some(meant) => {
                        format!("unknown key, ignored. Did you mean \"ready\": {{\"{meant}\": …}}?")
                    }
                    None => format!(
                        "unknown key, ignored. The keys here are {}",
                        known.join(", ")
                    ),
                }),
            );
        }
        Ok(())
    }
}

/// The key in `known` that `name` is probably meant to be.
fn resembles<'k>(name: &str, known: &[&'k str]) -> Option<&'k str> {
    let name = name.to_lowercase().replace(['_', '-', ' '], "");
    let synonym = SYNONYMS.iter().find(|(other, _)| *other == name);
    known.iter().copied().find(|key| match synonym {
        Some((_, meant)) => key == meant,
        None => {
            let slips = strsim::damerau_levenshtein(&name, &key.to_lowercase());
            slips <= if key.len() > 5 { 2 } else { 1 }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only_process(settings: &str) -> Result<Process, String> {
        let text = format!("{{\"processes\": {{\n\"api\": {{\n{settings}}}}}}}");
        parse(Path::new("app/rewatch.config.json"), &text)?
            .processes
            .remove(0)
            .1
    }

    #[test]
    fn settings_are_read_as_people_write_them() {
        let process = only_process(
            r#""command": "node", // the server
            "args": ["--port", 8000,], "cwd": "api", "env": {"A": 1.50, "B": true, "C": null},
            "startupDelay": "500", /* ms */ "ready": {"port": " 8000", "timeout": 3e4,
            "pattern": "/^UP/i", "path": "health", "failPattern": "",},"#,
        )
        .unwrap();
        assert_eq!(process.args, ["--port", "8000"]);
        assert_eq!(process.cwd, Path::new("app/api"));
        assert_eq!(
            process.env,
            [("A".into(), "1.50".into()), ("B".into(), "true".into())]
        );
        let Readiness::Set(ready) = process.readiness else {
            panic!("no checks");
        };
        assert_eq!(
            (ready.port, ready.path.as_deref()),
            (Some(8000), Some("/health"))
        );
        assert_eq!(ready.delay, Some(Duration::from_millis(500)));
        assert_eq!(ready.timeout, Some(Duration::from_secs(30)));
        assert!(ready.pattern.unwrap().is_match("up and running"));
        assert!(ready.fail_pattern.is_none());
    }

    #[test]
    fn a_mistake_is_named_by_file_line_and_key() {
        let cases = [
            (
                r#""comand": "x""#,
                r#":3: processes.api.comand: unknown key. Did you mean "command"?"#,
            ),
            (r#""cmd": "x""#, r#"Did you mean "command"?"#),
            (
                r#""args": []"#,
                r#":2: processes.api: "command" is missing"#,
            ),
            (
                r#""command": "x", "args": "a b""#,
                "api.args: expected a list",
            ),
            (
                r#""command": "x", "args": [{}]"#,
                "api.args[0]: expected a string",
            ),
            (
                r#""command": "x", "ready": {"fail_pattern": "x"}"#,
                r#"mean "failPattern"?"#,
            ),
            (
                r#""command": "x", "ready": {"port": 70000}"#,
                "ready.port: expected a port",
            ),
            (
                r#""command": "x", "ready": {"timeout": "30s"}"#,
                r#"but found "30s""#,
            ),
            (
                r#""command": "x", "ready": {"timeout": "30.000"}"#,
                "expected milliseconds",
            ),
            (
                r#""command": "x", "ready": {"delay": -1}"#,
                "expected milliseconds",
            ),
            (
                r#""command": "x", "ready": {"pattern": "("}"#,
                "unclosed group",
            ),
            (
                r#""command": "x", "ready": {"pattern": "\d"}"#,
                r"Write a backslash as \\",
            ),
            (
                r#""command": "x", "ready": {"pattern": "\bup"}"#,
                r"word boundary as \\b",
            ),
            (r#""command": "x" "args": []"#, "rewatch.config.json:3:"),
        ];
        for (settings, expected) in cases {
            let error = only_process(settings).unwrap_err();
            assert!(error.starts_with("app/rewatch.config.json:"), "{error}");
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn keys_that_mcp_rewatch_ignored_only_warn() {
        let process =
            only_process(r#""command": "x", "comment": "", "readyPattern": "up", "//": 1"#);
        let warnings = process.unwrap().warnings;
        assert_eq!(warnings.len(), 2);
        assert!(warnings[1].contains(r#"Did you mean "ready": {"pattern""#));
    }

    #[test]
    fn the_published_schema_has_the_same_keys_and_limits() {
        let schema: serde_json::Value =
            serde_json::from_str(include_str!("../../../docs/rewatch.schema.json")).unwrap();
        let definitions = &schema["definitions"];
        for (part, keys) in [
            (&schema, &TOP_KEYS[..]),
            (&definitions["process"], &PROCESS_KEYS),
            (&definitions["ready"], &READY_KEYS),
        ] {
            let mut published = Vec::from_iter(part["properties"].as_object().unwrap().keys());
            let mut keys = keys.to_vec();
            published.sort();
            keys.sort_unstable();
            assert_eq!(published, keys);
        }
        assert_eq!(definitions["milliseconds"]["maximum"], MAX_MILLISECONDS);
        let config = parse(Path::new("example"), &schema["examples"][0].to_string()).unwrap();
        for (_, process) in config.processes {
            assert!(process.unwrap().warnings.is_empty());
        }
    }
}
