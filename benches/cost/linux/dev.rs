//! How long after a dev process has become ready `restart_process` says so, through the proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread::sleep;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::json;

use super::contender::proxy;
use super::project::{Project, Projects};
use super::report::{Report, Samples, table};
use super::session::{Session, Transport};

pub const SCRIPT: &str = "dev.js";
/// Where the dev process notes when it became ready, in nanoseconds since the epoch.
const READY_AT: &str = "ready-at";

pub fn ready_to_reply(_: &Projects, report: &mut Report) -> Result<()> {
    table(
        "Dev process ready, to the reply",
        "Check | Median, ms | Slowest, ms",
    );
    let project = Project::new(0, 0)?;
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port();
    let mut session = Session::open(&[proxy()], &project, Transport::Pipes)?;
    for (check, ready) in [
        ("pattern", json!({"pattern": "listening"})),
        ("port", json!({"port": port})),
        ("HTTP", json!({"port": port, "path": "/"})),
    ] {
        let mut times = Samples::default();
        // Starts of uneven length fall at every point between two probes.
        for delay in (100..400).step_by(23) {
            let env = json!({"PORT": port.to_string(), "DELAY": delay.to_string()});
            let app = json!({"command": "node", "args": [SCRIPT], "env": env, "ready": ready});
            let config = json!({"processes": {"app": app}});
            fs::write(project.root.join("rewatch.config.json"), config.to_string())?;
            let answer =
                session.call(r#"{"name":"restart_process","arguments":{"name":"app"}}"#)?;
            let now = SystemTime::UNIX_EPOCH.elapsed()?;
            ensure!(
                answer.contains(r#""status":"ready""#),
                "not ready: {answer}"
            );
            let ready_at = fs::read_to_string(project.root.join(READY_AT))?.parse()?;
            times.push(now - Duration::from_nanos(ready_at));
        }
        let [median, slowest] = [50, 100].map(|percent| times.percentile_ms(percent));
        println!("| {check} | {median:.1} | {slowest:.1} |");
        report.at_most(
            format!("Dev process ready, to the reply: {check}, slowest"),
            slowest,
            50.0,
            "ms",
        );
    }
    Ok(())
}

pub fn serve() -> Result<()> {
    sleep(Duration::from_millis(env::var("DELAY")?.parse()?));
    fs::write(
        READY_AT,
        SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string(),
    )?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, env::var("PORT")?.parse()?))?;
    println!("listening");
    for mut stream in listener.incoming().flatten() {
        let mut head = BufReader::new(&stream).lines().map_while(Result::ok);
        if head.any(|line| line.is_empty()) {
            let _ = stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n");
        }
    }
    Ok(())
}
