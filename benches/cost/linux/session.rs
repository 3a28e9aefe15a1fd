//! A client with blocking reads and no parser, so that it adds as little as it can to a figure.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::contender::Contender;
use super::project::Project;

const HELLO: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;
const PATIENCE: Duration = Duration::from_secs(10);
/// How soon a call is made again if a reloader has lost it.
const RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum Transport {
    Pipes,
    /// What clients written for Node give their servers.
    Sockets,
}

impl Transport {
    /// The end to read, and the end to write.
    fn open(self) -> io::Result<(OwnedFd, OwnedFd)> {
        match self {
            Self::Pipes => io::pipe().map(|(read, write)| (read.into(), write.into())),
            Self::Sockets => UnixStream::pair().map(|(read, write)| (read.into(), write.into())),
        }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pipes => "pipes",
            Self::Sockets => "sockets",
        })
    }
}

pub struct Session {
    process: Child,
    input: File,
    output: Lines,
    last_id: u64,
    pub connect_time: Duration,
}

impl Session {
    pub fn of(contender: Contender, project: &Project) -> Result<Self> {
        Self::open(&contender.command(), project, Transport::Pipes)
    }

    pub fn open(words: &[&str], project: &Project, transport: Transport) -> Result<Self> {
        let ((stdin, input), (output, stdout)) = (transport.open()?, transport.open()?);
        let mut command = project.command(words)?;
        command
            .stdin(stdin)
            .stdout(stdout)
            .stderr(Stdio::null())
            .process_group(0);
        let began = Instant::now();
        let process = command.spawn()?;
        drop(command);
        let reader = BufReader::with_capacity(1 << 16, output.into());
        let mut session = Self {
            process,
            input: input.into(),
            output: Lines {
                reader,
                line: Vec::new(),
            },
            last_id: 0,
            connect_time: Duration::ZERO,
        };
        session
            .ask("initialize", HELLO, PATIENCE)?
            .context("no handshake")?;
        session.connect_time = began.elapsed();
        writeln!(
            session.input,
            r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#
        )?;
        session
            .ask("tools/list", "{}", PATIENCE)?
            .context("no tool list")?;
        Ok(session)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Calls a tool, and gives up if no answer comes.
    pub fn call(&mut self, params: &str) -> Result<&str> {
        self.ask("tools/call", params, PATIENCE)?
            .context("no answer")
    }

    /// Times one call, whose answer must be at least as long as `params`.
    pub fn round_trip(&mut self, params: &str) -> Result<Duration> {
        let request = self.request("tools/call", params);
        let began = Instant::now();
        self.input.write_all(request.as_bytes())?;
        self.output.skip_results(1, params.len())?;
        Ok(began.elapsed())
    }

    /// Times `count` calls that are sent without waiting for answers.
    pub fn pipeline(&mut self, params: &str, count: usize) -> Result<Duration> {
        let requests: String = (0..count)
            .map(|_| self.request("tools/call", params))
            .collect();
        let began = Instant::now();
        thread::scope(|scope| {
            scope.spawn(|| self.input.write_all(requests.as_bytes()));
            self.output.skip_results(count, params.len())
        })?;
        Ok(began.elapsed())
    }

    /// Saves a new version, and times how long it takes to answer a client that keeps asking.
    pub fn save_to_answer(&mut self, project: &Project) -> Result<Duration> {
        let version = format!("version {} of {}.", self.last_id, self.pid());
        let began = Instant::now();
        project.save(&version)?;
        self.call_until(r#"{"name":"version"}"#, &version, began + PATIENCE)?;
        Ok(began.elapsed())
    }

    /// Makes a call again and again, until its answer holds `version`.
    pub fn call_until(&mut self, params: &str, version: &str, deadline: Instant) -> Result<()> {
        while Instant::now() < deadline {
            match self.ask("tools/call", params, RETRY)? {
                Some(answer) if answer.contains(version) => return Ok(()),
                _ => thread::sleep(Duration::from_millis(1)),
            }
        }
        bail!("the saved code never answered")
    }

    /// Reads the answers to calls that were made again.
    pub fn skip_late_answers(&mut self) -> Result<()> {
        while self.output.arrives_within(RETRY)? {
            self.output.next()?;
        }
        Ok(())
    }

    fn ask(&mut self, method: &str, params: &str, patience: Duration) -> Result<Option<&str>> {
        let request = self.request(method, params);
        self.input.write_all(request.as_bytes())?;
        while self.output.arrives_within(patience)? {
            if memchr::memmem::find(self.output.next()?, br#""id":"#).is_some() {
                return Ok(Some(str::from_utf8(&self.output.line)?));
            }
        }
        Ok(None)
    }

    fn request(&mut self, method: &str, params: &str) -> String {
        self.last_id += 1;
        let id = self.last_id;
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#) + "\n"
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let pid = Pid::from_child(&self.process);
        let _ = kill_process_group(pid, Signal::TERM);
        let began = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) {
            if began.elapsed() > Duration::from_millis(500) {
                let _ = kill_process(pid, Signal::KILL);
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// The params of a call that has `size` bytes of text sent back.
pub fn echo(size: usize) -> String {
    format!(
        r#"{{"name":"echo","arguments":{{"text":"{}"}}}}"#,
        "x".repeat(size)
    )
}

struct Lines {
    reader: BufReader<File>,
    line: Vec<u8>,
}

impl Lines {
    fn next(&mut self) -> Result<&[u8]> {
        self.line.clear();
        ensure!(
            self.reader.read_until(b'\n', &mut self.line)? > 0,
            "the connection was lost"
        );
        Ok(&self.line)
    }

    fn skip_results(&mut self, count: usize, least_size: usize) -> Result<()> {
        for _ in 0..count {
            let line = self.next()?;
            let is_result = line.len() >= least_size && line.ends_with(b"}]}}\n");
            ensure!(
                is_result,
                "not a result: {:.200}",
                String::from_utf8_lossy(line)
            );
        }
        Ok(())
    }

    fn arrives_within(&self, patience: Duration) -> Result<bool> {
        let mut wanted = [PollFd::new(self.reader.get_ref(), PollFlags::IN)];
        Ok(!self.reader.buffer().is_empty() || poll(&mut wanted, Some(&patience.try_into()?))? > 0)
    }
}
