//! What the dev-process server costs, through the proxy: the time from evidence to verdict, the
//! watching of an idle process, and the memory that a flood of output takes.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread::sleep;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::contender::proxy;
use super::project::{Project, Projects};
use super::report::{Report, Samples, table};
use super::session::{Session, Transport};
use super::usage::Usage;

pub const SCRIPT: &str = "dev.js";
/// Where the dev process notes when it gave its evidence, in nanoseconds since the epoch.
const EVIDENCE_AT: &str = "evidence-at";
/// Long enough for the snapshots that follow a start to have grown rare, and to take in several.
const IDLE: Duration = Duration::from_secs(30);
/// The limit of one log.
const LOG_MEBIBYTES: f64 = 8.0;

pub fn ready_to_reply(_: &Projects, report: &mut Report) -> Result<()> {
    let mut rig = Rig::new()?;
    evidence_to_verdict(&mut rig, report)?;
    table("Dev process, watched", "Figure | Measured");
    idle(&mut rig, report)?;
    flood(&mut rig, report)
}

fn evidence_to_verdict(rig: &mut Rig, report: &mut Report) -> Result<()> {
    table(
        "Dev process, from evidence to the reply",
        "Evidence | Median, ms | Slowest, ms",
    );
    let port = rig.port;
    for (evidence, act, ready, status, limit) in [
        (
            "pattern",
            "serve",
            json!({"pattern": "listening"}),
            "ready",
            50.0,
        ),
        ("port", "serve", json!({"port": port}), "ready", 50.0),
        (
            "HTTP",
            "serve",
            json!({"port": port, "path": "/"}),
            "ready",
            50.0,
        ),
        (
            "a socket, with no settings",
            "serve",
            Value::Null,
            "ready",
            100.0,
        ),
        (
            "a crash, with no settings",
            "crash",
            Value::Null,
            "failed",
            100.0,
        ),
    ] {
        let mut times = Samples::default();
        // Starts of uneven length fall at every point between two snapshots.
        for delay in (100..400).step_by(23) {
            rig.start(act, delay, &ready, status)?;
            let now = SystemTime::UNIX_EPOCH.elapsed()?;
            let given = fs::read_to_string(rig.project.root.join(EVIDENCE_AT))?.parse()?;
            times.push(now - Duration::from_nanos(given));
        }
        let [median, slowest] = [50, 100].map(|percent| times.percentile_ms(percent));
        println!("| {evidence} | {median:.1} | {slowest:.1} |");
        report.at_most(
            format!("Dev process, evidence to reply: {evidence}, slowest"),
            slowest,
            limit,
            "ms",
        );
    }
    Ok(())
}

fn idle(rig: &mut Rig, report: &mut Report) -> Result<()> {
    rig.start("serve", 0, &Value::Null, "ready")?;
    sleep(IDLE / 10);
    let before = Usage::of(&rig.session)?.cpu;
    sleep(IDLE);
    let used = Usage::of(&rig.session)?.cpu.saturating_sub(before);
    let share = used.div_duration_f64(IDLE) * 100.0;
    println!("| Share of a core while it is idle, % | {share:.3} |");
    report.at_most("Dev process, idle", share, 0.1, "%");
    Ok(())
}

fn flood(rig: &mut Rig, report: &mut Report) -> Result<()> {
    let before = Usage::of(&rig.session)?.memory;
    rig.start(
        "flood",
        0,
        &json!({"pattern": "^listening", "timeout": 120_000}),
        "ready",
    )?;
    let growth = Usage::of(&rig.session)?.memory - before;
    println!("| Memory added by 200 MB of output, MiB | {growth:.1} |");
    // The rest is for the buffers that the lines pass through.
    report.at_most("Dev process, flood", growth, LOG_MEBIBYTES + 2.0, "MiB");
    Ok(())
}

struct Rig {
    session: Session,
    project: Project,
    port: u16,
}

impl Rig {
    fn new() -> Result<Self> {
        let project = Project::new(0, 0)?;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        Ok(Self {
            port: socket.local_addr()?.port(),
            session: Session::open(&[proxy()], &project, Transport::Pipes)?,
            project,
        })
    }

    /// Restarts the dev process, which does `act` after `delay` ms, and waits for `status`.
    fn start(&mut self, act: &str, delay: u64, ready: &Value, status: &str) -> Result<()> {
        let env = json!({"ACT": act, "LISTEN": self.port, "DELAY": delay});
        let app = json!({"command": "node", "args": [SCRIPT], "env": env, "ready": ready});
        let config = json!({"processes": {"app": app}});
        fs::write(
            self.project.root.join("rewatch.config.json"),
            config.to_string(),
        )?;
        let mut answer = self.call("restart_process")?;
        if ready.is_null() {
            answer = self.call("wait_for_process")?;
        }
        ensure!(
            answer.contains(&format!(r#""status":"{status}""#)),
            "not {status}: {answer}"
        );
        Ok(())
    }

    fn call(&mut self, tool: &str) -> Result<String> {
        let call = json!({"name": tool, "arguments": {"name": "app"}});
        Ok(self.session.call(&call.to_string())?.to_owned())
    }
}

pub fn serve() -> Result<()> {
    sleep(Duration::from_millis(env::var("DELAY")?.parse()?));
    let act = env::var("ACT")?;
    if act == "flood" {
        let (mut stdout, line) = (BufWriter::new(io::stdout()), "x".repeat(999));
        for _ in 0..200_000 {
            writeln!(stdout, "{line}")?;
        }
    }
    fs::write(
        EVIDENCE_AT,
        SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string(),
    )?;
    if act == "crash" {
        // It stays alive, as a watcher does.
        println!("watching for changes\nTypeError: x is not a function\n\nNode.js v24.0.0");
        sleep(IDLE);
        return Ok(());
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, env::var("LISTEN")?.parse()?))?;
    println!("listening");
    for mut stream in listener.incoming().flatten() {
        let mut head = BufReader::new(&stream).lines().map_while(Result::ok);
        if head.any(|line| line.is_empty()) {
            let _ = stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n");
        }
    }
    Ok(())
}
