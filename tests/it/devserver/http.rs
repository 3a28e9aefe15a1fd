//! `--http` and its guards.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::project;
use crate::support::process::Running;
use crate::support::{Project, assert_mentions, until_some};

struct Server {
    address: String,
    token: String,
    _process: Running,
}

impl Server {
    fn start(project: &Project) -> Self {
        let earlier = project.stderr().len();
        let process = Running(project.command(&["--http=127.0.0.1:0"]).spawn().unwrap());
        let (address, token) = until_some("the line to connect with", || {
            let stderr = project.stderr();
            let (_, line) =
                stderr[earlier..].split_once("claude mcp add --transport http dev http://")?;
            let (address, rest) = line.split_once("/mcp --header \"Authorization: Bearer ")?;
            Some((address.to_owned(), rest.split_once('"')?.0.to_owned()))
        });
        Self {
            address,
            token,
            _process: process,
        }
    }

    /// The whole response to a call of `tool`. A header in `changes` replaces the usual one.
    fn call(&self, tool: &str, changes: &[(&str, &str)]) -> String {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
            "name": tool,
            "arguments": {"name": "web"},
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            },
        }})
        .to_string();
        let (bearer, length) = (format!("Bearer {}", self.token), body.len().to_string());
        let mut headers = std::collections::BTreeMap::from([
            ("Host", &*self.address),
            ("Authorization", &bearer),
            ("Accept", "application/json, text/event-stream"),
            ("Content-Type", "application/json"),
            ("Content-Length", &length),
            ("Connection", "close"),
            ("MCP-Protocol-Version", "2026-07-28"),
            ("Mcp-Method", "tools/call"),
            ("Mcp-Name", tool),
        ]);
        headers.extend(changes.iter().copied());
        headers.retain(|_, value| !value.is_empty());
        let lines = Vec::from_iter(
            headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        let request = format!("POST /mcp HTTP/1.1\r\n{}\r\n{body}", lines.concat());
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

#[test]
fn only_a_local_caller_with_the_token_gets_through() {
    let project = project("app", &[], Value::Null);
    let server = Server::start(&project);
    let wrong = format!("Bearer {}", "0".repeat(server.token.len()));
    let partial = format!("Bearer {}", &server.token[..8]);
    for (header, value, status) in [
        ("Authorization", "", 401),
        ("Authorization", "Bearer ", 401),
        ("Authorization", &wrong, 401),
        ("Authorization", &partial, 401),
        ("Origin", "http://site.invalid", 403),
        ("Origin", "http://localhost.site.invalid", 403),
        ("Origin", "null", 403),
        ("Host", "site.invalid", 403),
    ] {
        let response = server.call("restart_process", &[(header, value)]);
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{value}: {response}"
        );
    }
    assert_mentions(&server.call("list_processes", &[]), &["web: stopped"]);
    server.call("restart_process", &[("Origin", "http://localhost:6274")]);
    assert_mentions(&server.call("list_processes", &[]), &["web: running"]);
}

#[test]
fn the_token_lasts_as_long_as_it_is_private() {
    let project = project("app", &[], Value::Null);
    let token = Server::start(&project).token;
    assert_eq!(Server::start(&project).token, token);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;

        let mut files = project.state_files().into_iter();
        let file = files
            .find(|file| std::fs::read(file).unwrap() == token.as_bytes())
            .unwrap();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
        assert_ne!(Server::start(&project).token, token);
    }
}

#[test]
fn an_address_that_is_open_or_taken_is_refused() {
    let project = Project::empty();
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--http={}", holder.local_addr().unwrap());
    for (flag, words) in [
        ("--http=0.0.0.0:0", "loopback only"),
        (&taken, "another port"),
    ] {
        let output = project.run(&[flag]);
        assert_ne!(output.code, Some(0));
        assert_mentions(&output.stderr, &[words]);
    }
}
