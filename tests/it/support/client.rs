//! A strict MCP client. It fails the test on a line that is not JSON-RPC, a second answer, an
//! answer to an id that is not pending, and a modern result that the SDKs would reject.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, Thread};
use std::time::Instant;

use serde_json::{Value, json};

use super::Answer;
use super::process::Running;
use super::wait::{self, PATIENCE};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Era {
    /// The `initialize` protocol.
    Legacy,
    /// 2026-07-28.
    Modern,
}

impl Era {
    pub(crate) const BOTH: [Self; 2] = [Self::Legacy, Self::Modern];
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Transport {
    Pipes,
    /// What Node gives a child.
    #[cfg(unix)]
    Sockets,
}

pub(crate) struct Client {
    /// Decides whether requests carry modern `_meta`; a test may change it, as after a probe.
    pub(crate) era: Era,
    /// Every notification and request that has come, in order.
    pub(crate) incoming: Vec<Value>,
    /// The errors with a null id, which a test that provokes them must clear.
    pub(crate) parse_errors: Vec<Value>,
    process: Running,
    input: Option<Box<dyn Write>>,
    lines: Receiver<Vec<u8>>,
    reader: Thread,
    paused: Arc<AtomicBool>,
    last_id: u64,
    /// By id, whether the result must have `resultType`.
    pending: HashMap<Value, bool>,
    answers: HashMap<Value, Answer>,
    question_ids: HashSet<Value>,
}

impl Client {
    /// Starts `command` and does the handshake.
    #[track_caller]
    pub(crate) fn connect(command: Command, era: Era) -> Self {
        let mut client = Self::spawn(command, era);
        client.handshake();
        client
    }

    pub(crate) fn spawn(command: Command, era: Era) -> Self {
        Self::spawn_over(command, era, Transport::Pipes)
    }

    pub(crate) fn spawn_over(mut command: Command, era: Era, transport: Transport) -> Self {
        let (input, output) = attach(&mut command, transport);
        let process = Running(command.spawn().unwrap());
        let (sender, lines) = mpsc::channel();
        let paused = Arc::new(AtomicBool::new(false));
        let is_paused = Arc::clone(&paused);
        let reader = thread::spawn(move || {
            let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| {
                while is_paused.load(Ordering::SeqCst) {
                    thread::park();
                }
                sender.send(line)
            })
        });
        Self {
            era,
            incoming: Vec::new(),
            parse_errors: Vec::new(),
            process,
            input: Some(input),
            lines,
            reader: reader.thread().clone(),
            paused,
            last_id: 0,
            pending: HashMap::new(),
            answers: HashMap::new(),
            question_ids: HashSet::new(),
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub(crate) fn initialize_params() -> Value {
        json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"roots": {"listChanged": true}},
            "clientInfo": {"name": "test", "version": "1"},
        })
    }

    /// Does this era's handshake, and returns its result.
    #[track_caller]
    pub(crate) fn handshake(&mut self) -> Value {
        if self.era == Era::Modern {
            return self.request("server/discover", json!({})).result().clone();
        }
        let answer = self.request("initialize", Self::initialize_params());
        self.notify("notifications/initialized", json!({}));
        answer.result().clone()
    }

    #[track_caller]
    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let input = self.input.as_mut().unwrap();
        input.write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    pub(crate) fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(format!("{message}\n"));
    }

    #[track_caller]
    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Allows one answer to `id`, for a request that the test writes by hand.
    pub(crate) fn expect(&mut self, id: impl Into<Value>) -> Value {
        let id = id.into();
        self.pending.insert(id.clone(), false);
        id
    }

    /// Sends a request, and returns its id.
    #[track_caller]
    pub(crate) fn start(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.start_as(self.last_id.into(), method, params)
    }

    #[track_caller]
    pub(crate) fn start_as(&mut self, id: Value, method: &str, mut params: Value) -> Value {
        if self.era == Era::Modern {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            meta["io.modelcontextprotocol/clientInfo"] = json!({"name": "test", "version": "1"});
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        self.pending
            .insert(id.clone(), self.era == Era::Modern && method != "ping");
        self.send(json!({"id": id, "method": method, "params": params}));
        id
    }

    #[track_caller]
    pub(crate) fn start_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.start("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Cancels a request; from here on an answer to it fails the test.
    #[track_caller]
    pub(crate) fn cancel(&mut self, id: &Value) {
        self.pending.remove(id);
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    #[track_caller]
    pub(crate) fn answer(&mut self, id: &Value) -> Answer {
        self.until(&format!("the answer to {id}"), |client| {
            client.answers.remove(id)
        })
    }

    /// Whether `id` was still unanswered at the last line read.
    pub(crate) fn is_pending(&self, id: &Value) -> bool {
        self.pending.contains_key(id)
    }

    #[track_caller]
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Answer {
        let id = self.start(method, params);
        self.answer(&id)
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        let id = self.start_call(tool, arguments);
        self.answer(&id)
    }

    #[track_caller]
    pub(crate) fn whoami(&mut self) -> Answer {
        self.call("whoami", json!({}))
    }

    /// The version of the fixture server that answers a call made now.
    #[track_caller]
    pub(crate) fn version(&mut self) -> String {
        self.whoami().version()
    }

    /// The names on the first page of `tools/list`.
    #[track_caller]
    pub(crate) fn tools(&mut self) -> Vec<String> {
        let answer = self.request("tools/list", json!({}));
        let tools = answer.result()["tools"].as_array().unwrap().iter();
        tools
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The notifications or requests with this method, up to the last line read.
    pub(crate) fn received(&self, method: &str) -> Vec<Value> {
        let matching = self
            .incoming
            .iter()
            .filter(|message| message["method"] == method);
        matching.cloned().collect()
    }

    /// Waits until `count` messages with this method have come, and returns the last of those.
    #[track_caller]
    pub(crate) fn until_received(&mut self, method: &str, count: usize) -> Value {
        self.until(&format!("{count} of {method}"), |client| {
            client.received(method).into_iter().nth(count - 1)
        })
    }

    /// Reads lines, one at a time, until `probe` finds something.
    #[track_caller]
    pub(crate) fn until<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&mut Self) -> Option<T>,
    ) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(found) = probe(self) {
                return found;
            }
            match self
                .lines
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(line) => self.accept(line),
                Err(RecvTimeoutError::Timeout) => panic!("timed out waiting for {what}"),
                Err(RecvTimeoutError::Disconnected) => panic!("stdout closed before {what}"),
            }
        }
    }

    /// The next line, unchecked, for what this client's own parser cannot take.
    pub(crate) fn raw_line(&mut self) -> String {
        String::from_utf8(self.lines.recv_timeout(PATIENCE).unwrap()).unwrap()
    }

    /// Leaves the process's stdout unread, from the next line on.
    pub(crate) fn stop_reading(&self) {
        self.paused.store(true, Ordering::SeqCst);
    }

    pub(crate) fn resume_reading(&self) {
        self.paused.store(false, Ordering::SeqCst);
        self.reader.unpark();
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    /// Ends the session without checking the output that was left unread.
    pub(crate) fn abandon(mut self) {
        self.lines = mpsc::channel().1;
    }

    /// Waits for the process to exit, and checks the rest of its output.
    #[track_caller]
    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        let status = self.process.wait();
        self.resume_reading();
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => self.accept(line),
                Err(RecvTimeoutError::Timeout) => panic!("something left behind holds stdout"),
                Err(RecvTimeoutError::Disconnected) => return status,
            }
        }
    }

    #[track_caller]
    fn accept(&mut self, line: Vec<u8>) {
        let line = String::from_utf8(line).unwrap();
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        if message[0]["jsonrpc"] == "2.0" {
            return self.incoming.push(message);
        }
        assert!(message["jsonrpc"] == "2.0", "not JSON-RPC: {line:.500}");
        let id = message["id"].clone();
        if message["method"].is_string() {
            let is_new = id.is_null() || self.question_ids.insert(id);
            assert!(is_new, "a request id was used twice: {line:.500}");
            return self.incoming.push(message);
        }
        let (result, error) = (message.get("result"), message.get("error"));
        assert!(
            result.is_some() != error.is_some(),
            "malformed: {line:.500}"
        );
        if id.is_null() && error.is_some() {
            return self.parse_errors.push(message);
        }
        let Some(is_modern) = self.pending.remove(&id) else {
            panic!("an answer to an id that is not pending: {line:.500}");
        };
        if let Some(result) = result.filter(|_| is_modern) {
            assert!(
                result["resultType"].is_string(),
                "no resultType: {line:.500}"
            );
        }
        self.answers.insert(id, Answer { message, line });
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close_input();
        if thread::panicking() {
            eprintln!("--- the client's era was {:?} ---", self.era);
            // The chance to stop its children, before it is killed.
            wait::poll(|| self.process.0.try_wait().ok().flatten());
        } else {
            self.wait_for_exit();
            assert!(self.parse_errors.is_empty(), "{:?}", self.parse_errors);
        }
    }
}

/// Connects the command's stdin and stdout, and returns our ends of them.
fn attach(command: &mut Command, transport: Transport) -> (Box<dyn Write>, Box<dyn Read + Send>) {
    match transport {
        Transport::Pipes => {
            let ((stdin, input), (output, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
            command.stdin(stdin).stdout(stdout);
            (Box::new(input), Box::new(output))
        }
        #[cfg(unix)]
        Transport::Sockets => {
            use std::os::fd::OwnedFd;
            use std::os::unix::net::UnixStream;

            let (stdin, input) = UnixStream::pair().unwrap();
            let (output, stdout) = UnixStream::pair().unwrap();
            command
                .stdin(OwnedFd::from(stdin))
                .stdout(OwnedFd::from(stdout));
            (Box::new(input), Box::new(output))
        }
    }
}
