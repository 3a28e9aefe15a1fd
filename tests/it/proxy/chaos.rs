//! Pipelined calls across edits and killed servers, with no call lost, doubled or silently stale.
//!
//! `MCP_RELOAD_SOAK=1` runs 100,000 calls, 500 reloads and 50 kills in each era.
//! `MCP_RELOAD_SEED=N` picks another schedule.

use std::collections::{HashMap, HashSet, VecDeque};
use std::env;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::process::{self, descendants, is_alive};
use crate::support::{Client, Era, Project, Transport, is_soak, until};

const CALLS_PER_EDIT: usize = 200;

struct Run<'a> {
    project: &'a Project,
    script: Value,
    client: Client,
    rng: Rng,
    saved: u64,
    /// Each unanswered call, with the version that was on disk when it was sent.
    open: VecDeque<(Value, u64)>,
    /// Each answered call's id, with the server that answered it, if one did.
    answered: Vec<(Value, Option<u32>)>,
    kills: u64,
    noticed_stale: usize,
}

#[test]
fn no_call_is_lost_or_doubled_in_the_legacy_era() {
    run(Era::Legacy, Transport::Pipes, &[], json!({}));
}

#[test]
fn no_call_is_lost_or_doubled_in_the_modern_era() {
    #[cfg(unix)]
    run(Era::Modern, Transport::Sockets, &[], json!({}));
    #[cfg(not(unix))]
    run(Era::Modern, Transport::Pipes, &[], json!({}));
}

#[test]
fn no_call_is_lost_or_doubled_over_http() {
    for era in Era::BOTH {
        run(
            era,
            Transport::Pipes,
            &["--url", "http://127.0.0.1:{port}/mcp"],
            json!({"http": {}}),
        );
    }
}

#[test]
fn no_call_is_lost_or_doubled_with_warm_starts() {
    run(Era::Legacy, Transport::Pipes, &["--warm"], json!({}));
    let flags = ["--warm", "--url", "http://127.0.0.1:{port}/mcp"];
    run(Era::Modern, Transport::Pipes, &flags, json!({"http": {}}));
}

fn run(era: Era, transport: Transport, flags: &[&str], script: Value) {
    let (edits, edits_per_kill) = if is_soak() { (500, 10) } else { (20, 4) };
    let seed = env::var("MCP_RELOAD_SEED").map_or(1, |seed| seed.parse().unwrap());
    let project = Project::new();
    project.save_with("0", script.clone());
    let mut proxy = project.proxy(flags);
    proxy.envs(flags.contains(&"--warm").then_some(("FIXTURE_WAITS", "1")));
    let mut run = Run {
        project: &project,
        script,
        client: Client::spawn_over(proxy, era, transport),
        rng: Rng::with_seed(seed),
        saved: 0,
        open: VecDeque::new(),
        answered: Vec::new(),
        kills: 0,
        noticed_stale: 0,
    };
    run.client.handshake();
    run.client.follow_lists();
    let is_warm = flags.contains(&"--warm");
    for round in 0..edits {
        // The other rounds meet the spare at any point of its start.
        if is_warm && round % 2 == 0 {
            project.until_state_says("spare", "ready");
        }
        // A kill that found no server at the end of a round is made up in the next.
        run.round(run.kills <= round / edits_per_kill);
    }
    let state = project.until_state(|state| state["reloads"].as_u64() >= Some(edits));

    let mut everyone: HashSet<_> = descendants(run.client.pid()).into_iter().collect();
    run.client.close_input();
    assert_eq!(run.client.wait_for_exit().code(), Some(0));
    everyone.extend(project.ledger().iter().map(|entry| entry.pid));
    for pid in everyone {
        // Windows soon gives a pid to another program. There, each project has its own fixture.
        let is_reused = || cfg!(windows) && process::runs_from_outside(pid, &project.scratch);
        until(&format!("process {pid} to end"), || {
            !is_alive(pid) || is_reused()
        });
    }
    run.check_against_the_ledger();
    assert_eq!(project.stderr().contains(", warm"), is_warm);

    let interrupted = run.answered.iter().filter(|(_, pid)| pid.is_none()).count();
    eprintln!(
        "{era:?}, seed {seed}: {} calls, {} reloads, {} kills; {interrupted} calls interrupted, \
         {} answered by older code with a notice",
        run.answered.len(),
        state["reloads"],
        run.kills,
        run.noticed_stale,
    );
}

impl Run<'_> {
    /// Makes calls with one edit, and perhaps one kill, somewhere among them.
    fn round(&mut self, mut owes_kill: bool) {
        let edit_at = self.rng.usize(..CALLS_PER_EDIT);
        let kill_at = match self.rng.bool() {
            true => (edit_at + self.rng.usize(..4)).min(CALLS_PER_EDIT - 1),
            false => self.rng.usize(..CALLS_PER_EDIT),
        };
        let window = self.rng.usize(1..32);
        for step in 0..CALLS_PER_EDIT {
            if step == edit_at {
                self.saved += 1;
                self.project
                    .save_with(&self.saved.to_string(), self.script.clone());
            }
            if owes_kill && step >= kill_at {
                owes_kill = !self.kill_the_server();
            }
            match self.rng.u8(..40) {
                ms @ ..4 => self.start("wait", json!({"ms": ms})),
                _ => self.start("echo", json!({})),
            }
            self.collect_down_to(window);
        }
        self.collect_down_to(0);
        self.client.until_version(&self.saved.to_string());
    }

    /// Kills the server that answered last, if it is still there, with a call on its way to it.
    fn kill_the_server(&mut self) -> bool {
        let last = self.answered.iter().rev().find_map(|(_, pid)| *pid);
        let Some(pid) = last.filter(|pid| descendants(self.client.pid()).contains(pid)) else {
            return false;
        };
        self.start("wait", json!({"ms": 30}));
        process::kill(pid);
        self.kills += 1;
        true
    }

    fn start(&mut self, tool: &str, arguments: Value) {
        let id = self.client.start_call(tool, arguments);
        self.open.push_back((id, self.saved));
    }

    fn collect_down_to(&mut self, window: usize) {
        while self.open.len() > window {
            let (id, saved) = self.open.pop_front().unwrap();
            let answer = self.client.answer(&id);
            if answer.failed() {
                answer.restarted();
                assert!(self.kills > 0, "{}", answer.line);
                self.answered.push((id, None));
                continue;
            }
            if answer.version().parse::<u64>().unwrap() < saved {
                let is_told = answer.notice().contains("reload_server");
                assert!(is_told, "silently older than {saved}: {}", answer.line);
                self.noticed_stale += 1;
            }
            self.answered.push((id, Some(answer.pid())));
        }
    }

    fn check_against_the_ledger(&self) {
        let mut readers = HashMap::new();
        for entry in self.project.ledger() {
            let mut line: Value = serde_json::from_str(&entry.line).unwrap_or_default();
            if line["method"] == "tools/call" {
                let earlier = readers.insert(line["id"].take(), entry.pid);
                assert_eq!(earlier, None, "run twice: {}", entry.line);
            }
        }
        for (id, pid) in self.answered.iter().filter(|(_, pid)| pid.is_some()) {
            assert_eq!(readers.get(id), pid.as_ref(), "call {id}");
        }
    }
}
