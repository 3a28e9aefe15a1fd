//! The least that an MCP client can be: one request at a time, over a child's stdio.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub struct Client {
    server: Child,
    output: Lines<BufReader<ChildStdout>>,
    requests: u64,
}

impl Client {
    pub fn connect(command: &mut Command) -> Result<Self> {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.stderr(Stdio::null()).spawn()?;
        let output = BufReader::new(server.stdout.take().context("no stdout")?).lines();
        let mut client = Self {
            server,
            output,
            requests: 0,
        };
        let me = json!({"name": "tour", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me});
        client.request("initialize", hello)?;
        client.send(json!({"method": "notifications/initialized"}))?;
        Ok(client)
    }

    /// Returns what a model would be shown: the result's text blocks, or the error.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String> {
        let answer = self.request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        let blocks = answer["result"]["content"].as_array().into_iter().flatten();
        let texts = blocks
            .map(|block| &block["text"])
            .chain([&answer["error"]["message"]]);
        Ok(texts
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join("\n"))
    }

    /// Closes the server's stdin, and waits for it to exit.
    pub fn hang_up(&mut self) -> Result<ExitStatus> {
        Ok(self.server.wait()?)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.requests += 1;
        self.send(json!({"id": self.requests, "method": method, "params": params}))?;
        loop {
            let line = self.output.next().context("the connection was lost")??;
            let message: Value = serde_json::from_str(&line)?;
            if message["id"] == self.requests {
                return Ok(message);
            }
        }
    }

    fn send(&mut self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = "2.0".into();
        let input = self.server.stdin.as_mut().context("no stdin")?;
        Ok(writeln!(input, "{message}")?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.hang_up();
    }
}
