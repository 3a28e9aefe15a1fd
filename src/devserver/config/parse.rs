//! Turns the config's text into processes, naming each mistake by file, line and key.
//!
//! Comments, trailing commas and numbers written as strings are accepted, and `null` means unset.
//! A key that looks misspelt is an error; any other unknown key is ignored with a warning, since
//! mcp-rewatch ignores them all.

use std::path::Path;

use super::node::{self, Setting};
use super::project;
use super::spec::{Entries, ProcessSpec, Ready};
use crate::process::StopSignal;

const TOP_KEYS: [&str; 2] = ["processes", "$schema"];
const PROCESS_KEYS: [&str; 8] = [
    "command",
    "args",
    "cwd",
    "env",
    "ready",
    "startupDelay",
    "dependsOn",
    "stopSignal",
];
const READY_KEYS: [&str; 7] = [
    "pattern",
    "failPattern",
    "port",
    "path",
    "exit",
    "delay",
    "timeout",
];

pub(super) fn parse(path: &Path, text: &str) -> Result<Entries, String> {
    let parsed = node::parse(path, text)?;
    let example = || project::example(path.parent().unwrap_or(path));
    let Some(value) = &parsed else {
        let (path, example) = (path.display(), example());
        return Err(format!("{path} is empty. Expected, for example: {example}"));
    };
    let root = Setting::root(path, text, value);
    let mut warnings = Vec::new();
    check_keys(&root, &TOP_KEYS, &mut warnings)?;
    let Some(processes) = root.get("processes") else {
        let message = format!("\"processes\" is missing. For example: {}", example());
        return Err(root.mistake(&message));
    };
    let mut entries = Entries::new();
    for (name, node) in processes.entries()? {
        let mut warnings = warnings.clone();
        if let Some(at) = entries.iter().position(|(known, _)| known == name) {
            drop(entries.remove(at));
            warnings.push(node.mistake("this name is used twice; the last one counts"));
        }
        entries.push((name.to_owned(), process(&node, warnings)));
    }
    Ok(entries)
}

fn process(node: &Setting<'_>, mut warnings: Vec<String>) -> Result<ProcessSpec, String> {
    check_keys(node, &PROCESS_KEYS, &mut warnings)?;
    let command = node.or_default("command", Setting::text)?.trim().to_owned();
    if command.is_empty() {
        // An unknown key, such as `cmd`, is the likely reason.
        warnings.insert(0, node.mistake("\"command\" is missing"));
        return Err(warnings.join("\n"));
    }
    let mut cwd = node.file.parent().unwrap_or(node.file).to_owned();
    cwd.extend(node.read("cwd", Setting::text)?);
    let ready = node.get("ready").map(|it| readiness(&it, &mut warnings));
    let mut ready = ready.transpose()?;
    if let Some(delay) = node.read("startupDelay", Setting::milliseconds)? {
        let ready = ready.get_or_insert_default();
        // To mcp-rewatch, 0 means the default wait.
        ready.delay = ready.delay.or(Some(delay).filter(|it| !it.is_zero()));
    }
    Ok(ProcessSpec {
        command,
        args: node.or_default("args", Setting::words)?,
        cwd,
        env: node.or_default("env", Setting::variables)?,
        in_shell: false,
        ready,
        depends_on: node.or_default("dependsOn", dependencies)?,
        stop_signal: node.read("stopSignal", stop_signal)?,
        warnings,
    })
}

fn readiness(node: &Setting<'_>, warnings: &mut Vec<String>) -> Result<Ready, String> {
    if node.value.as_object().is_none() {
        const WANTED: &str = r#"false, or an object such as {"pattern": "listening"}"#;
        let is_off = !node.boolean().map_err(|_| node.expected(WANTED))?;
        return Ok(Ready {
            is_off,
            ..Ready::default()
        });
    }
    check_keys(node, &READY_KEYS, warnings)?;
    let ready = Ready {
        is_off: false,
        exit: node.or_default("exit", Setting::boolean)?,
        pattern: node.read("pattern", Setting::pattern)?.flatten(),
        fail_pattern: node.read("failPattern", Setting::pattern)?.flatten(),
        port: node.read("port", Setting::port)?,
        path: node.read("path", Setting::url_path)?,
        delay: node.read("delay", Setting::milliseconds)?,
        timeout: node.read("timeout", Setting::milliseconds)?,
    };
    if ready.exit && (ready.port.is_some() || ready.path.is_some()) {
        return Err(node.mistake(
            "a command that exits holds no port. Remove \"exit\", or \"port\" and \"path\"",
        ));
    }
    Ok(ready)
}

/// A list of names, or one name by itself.
fn dependencies(node: &Setting<'_>) -> Result<Vec<(String, String)>, String> {
    let dependency = |node: &Setting<'_>| Ok((node.text()?.trim().to_owned(), node.place()));
    if node.value.as_string_lit().is_some() {
        return Ok(vec![dependency(node)?]);
    }
    let names = node.list(r#"a list of names such as ["db"]"#)?;
    names.iter().map(dependency).collect()
}

fn stop_signal(node: &Setting<'_>) -> Result<StopSignal, String> {
    StopSignal::from_name(&node.text()?).ok_or_else(|| {
        let names = StopSignal::ALL.map(StopSignal::name).join(", ");
        node.expected(&format!("one of {names}"))
    })
}

fn check_keys(
    node: &Setting<'_>,
    known: &[&str],
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let mut seen = Vec::new();
    for (name, entry) in node.entries()? {
        if seen.contains(&name) && known.contains(&name) {
            warnings.push(entry.mistake("this key is given twice; the last one counts"));
        }
        seen.push(name);
        if known.contains(&name) || name.starts_with(['/', '_', '$', '#']) {
            continue;
        }
        if let Some(meant) = resembles(name, known).filter(|meant| node.get(meant).is_none()) {
            return Err(entry.mistake(&format!("unknown key. Did you mean \"{meant}\"?")));
        }
        let misplaced = resembles(name.trim_start_matches("ready"), &READY_KEYS);
        warnings.push(entry.mistake(&match misplaced {
            Some(meant) if known == PROCESS_KEYS => {
                format!("unknown key, ignored. Did you mean \"ready\": {{\"{meant}\": …}}?")
            }
            _ => format!(
                "unknown key, ignored. The keys here are {}",
                known.join(", ")
            ),
        }));
    }
    Ok(())
}

/// The key in `known` that `name` is probably meant to be.
fn resembles<'k>(name: &str, known: &[&'k str]) -> Option<&'k str> {
    let name = name.to_lowercase().replace(['_', '-', ' '], "");
    known.iter().copied().find(|key| {
        let slips = strsim::damerau_levenshtein(&name, &key.to_lowercase());
        // In three letters one slip makes another word, as `cmd` is to `cwd`.
        slips < (key.len() / 2).min(3)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn only_process(settings: &str) -> Result<ProcessSpec, String> {
        let text = format!("{{\"processes\": {{\n\"api\": {{\n{settings}}}}}}}");
        parse(Path::new("app/rewatch.config.json"), &text)?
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
        let ready = process.ready.unwrap();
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
            (
                r#""cmd": "x""#,
                "api.cmd: unknown key, ignored. The keys here are command,",
            ),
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
            (
                r#""command": "x", "stopSignal": "SIGFOO""#,
                ":3: processes.api.stopSignal: expected one of SIGTERM, SIGINT",
            ),
            (
                r#""command": "x", "dependsOn": {}"#,
                "api.dependsOn: expected a list of names",
            ),
            (
                r#""command": "x", "depends_on": []"#,
                r#"Did you mean "dependsOn"?"#,
            ),
            (
                r#""command": "x", "ready": {"exit": "soon"}"#,
                "ready.exit: expected true or false",
            ),
            (
                r#""command": "x", "ready": {"exit": true, "port": 80}"#,
                "holds no port",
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
        assert_eq!(
            definitions["milliseconds"]["maximum"],
            node::MAX_MILLISECONDS
        );
        let config = parse(Path::new("example"), &schema["examples"][0].to_string()).unwrap();
        for (_, process) in config {
            assert!(process.unwrap().warnings.is_empty());
        }
    }
}
