//! Names the holder of a port that a run could not have.

use std::sync::Arc;

use super::log::LogSource;
use super::pattern::Pattern;
use super::run::Run;
use crate::process::sockets::{self, Holder};

/// The hint for `run`. The holder may be one of the `others`.
pub(super) fn hint(run: &Run, others: &[Arc<Run>]) -> Option<String> {
    static IN_USE: Pattern = Pattern::new(
        r"(?i-u)EADDRINUSE|\bin use\b|already allocated|only one usage of each socket",
    );
    static NUMBER: Pattern = Pattern::new(r"(?i-u)(?:port |:|', )([0-9]{2,5})\b");
    let judge = &run.state().judge;
    let mut complaints = Vec::from_iter(judge.log.lines_from(0).rev().take(100));
    complaints.retain(|line| line.source != LogSource::System && IN_USE.is_match(&line.text));
    let numbers = complaints
        .iter()
        .flat_map(|it| NUMBER.captures_iter(&it.text));
    let mut ports = Vec::from_iter(numbers.filter_map(|found| found[1].parse().ok()));
    match &complaints[..] {
        [] => ports.extend(judge.checks.port),
        // A framework that moved to a free port has no quarrel with the holder of the first.
        _ if judge.was_ready && !judge.served_ports().is_empty() => return None,
        _ => ports.extend(judge.wanted_ports()),
    }
    ports.into_iter().take(8).find_map(|port| {
        let Holder::Pid(pid) = sockets::holder(port)? else {
            return Some(format!(
                "Port {port} is held by another user's process, one that this run did not start. \
                 Use another port. For a container, use ready.pattern."
            ));
        };
        match others.iter().find(|other| other.pids().contains(&pid)) {
            Some(owner) if owner.name == run.name => None,
            Some(owner) => Some(format!(
                "Port {port} is held by PID {pid}, of the dev process '{}'. Stop that with \
                 stop_process, or use another port.",
                owner.name
            )),
            None => Some(format!(
                "Port {port} is held by PID {pid}, a process that this run did not start. Use \
                 another port, or ask the user whether to stop it. For a container, use ready.pattern."
            )),
        }
    })
}
