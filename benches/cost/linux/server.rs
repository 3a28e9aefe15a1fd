//! An MCP server that does next to nothing, so that no cost of a proxy hides behind its own.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::fd::AsFd;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The server's "code": its text is the version that the `version` tool reports.
pub const SCRIPT: &str = "server.js";
/// If this file exists, each of its lines is the end of a record for the server's report.
pub const MODULES: &str = ".modules";

const WELCOME: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}"#;
/// What follows the id of a task that never ends.
const TASK_END: &str = r#"","status":"working","ttl":null,"pollInterval":60000},"content":[{}]}"#;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params<'a> {
    name: &'a str,
    arguments: Arguments<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments<'a> {
    text: &'a str,
    /// `gather` answers nothing until it has this many calls.
    count: usize,
}

pub struct Server {
    version: String,
    gathered: Vec<String>,
}

pub fn serve() -> Result<()> {
    let mut server = Server::load()?;
    report_modules()?;
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    // `Stdout` would write each line by itself.
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::with_capacity(1 << 16, stdout);
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        server.receive(&line, &mut output)?;
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

/// Does what the preload does in a real runtime.
fn report_modules() -> Result<()> {
    if let (Ok(modules), Some(report)) = (
        fs::read_to_string(MODULES),
        std::env::var_os("MCP_RELOAD_REPORT"),
    ) {
        let pid = std::process::id();
        let records = modules.lines().map(|it| format!("module {pid} {it}\0"));
        fs::write(
            report,
            format!("server {pid} - \0{}", String::from_iter(records)),
        )?;
    }
    Ok(())
}

impl Server {
    pub fn load() -> Result<Self> {
        Ok(Self {
            version: fs::read_to_string(SCRIPT)?,
            gathered: Vec::new(),
        })
    }

    pub fn receive(&mut self, line: &[u8], output: &mut impl Write) -> Result<()> {
        let Request { id, method, params } = serde_json::from_slice(line)?;
        match (id.map(RawValue::get), method, params.name) {
            (None, ..) => {}
            (Some(id), "initialize", _) => answer(output, id, &[WELCOME])?,
            (Some(id), "tools/list", _) => answer(output, id, &[TOOLS])?,
            (Some(id), _, "version") => say(output, id, &self.version)?,
            (Some(id), _, "task") => answer(output, id, &[r#"{"task":{"taskId":""#, id, TASK_END])?,
            (Some(id), _, "gather") => {
                self.gathered.push(id.to_owned());
                if self.gathered.len() == params.arguments.count {
                    self.gathered
                        .drain(..)
                        .try_for_each(|id| say(output, &id, ""))?;
                }
            }
            (Some(id), ..) => say(output, id, params.arguments.text)?,
        }
        Ok(())
    }
}

fn say(output: &mut impl Write, id: &str, text: &str) -> io::Result<()> {
    answer(
        output,
        id,
        &[r#"{"content":[{"type":"text","text":""#, text, r#""}]}"#],
    )
}

fn answer(output: &mut impl Write, id: &str, result: &[&str]) -> io::Result<()> {
    let parts = [
        &[r#"{"jsonrpc":"2.0","id":"#, id, r#","result":"#],
        result,
        &["}\n"],
    ];
    parts
        .into_iter()
        .flatten()
        .try_for_each(|part| output.write_all(part.as_bytes()))
}
