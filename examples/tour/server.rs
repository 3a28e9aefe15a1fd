//! The MCP server that the tour edits. It has no dependencies, so that `rustc` alone builds it.

use std::io;

fn greet(name: &str) -> String {
    let initial = name.chars().next().expect("no name was given");
    let name = name.replacen(initial, &initial.to_uppercase().to_string(), 1);
    format!("Hello, {name}!")
}

fn main() -> io::Result<()> {
    for line in io::stdin().lines() {
        let line = line?;
        let Some(id) = member(&line, "id") else {
            continue;
        };
        let text = |key| member(&line, key).unwrap_or_default().trim_matches('"');
        let outcome = match text("method") {
            "initialize" => format!(r#""result":{WELCOME}"#),
            "tools/list" => format!(r#""result":{TOOLS}"#),
            "tools/call" => {
                let greeting = greet(text("who"));
                format!(r#""result":{{"content":[{{"type":"text","text":{greeting:?}}}]}}"#)
            }
            _ => r#""error":{"code":-32601,"message":"no such method"}"#.to_owned(),
        };
        println!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#);
    }
    Ok(())
}

/// Just enough JSON for the tour's own messages: the text of a short scalar member.
fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = json.split_once(&format!("\"{key}\":"))?;
    rest.split([',', '}']).next()
}

const WELCOME: &str = concat!(
    r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"#,
    r#""serverInfo":{"name":"greeter","version":"1"}}"#,
);
const TOOLS: &str = concat!(
    r#"{"tools":[{"name":"greet","inputSchema":"#,
    r#"{"type":"object","properties":{"who":{"type":"string"}}}}]}"#,
);
