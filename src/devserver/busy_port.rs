//! Names the holder of a port that a run could not have.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::log::Source;
use super::pattern::built_in;
use super::run::{Run, RunState};
use crate::process::sockets::{self, Holder};

/// The hint for `run`, whose `state` is given. The holder may be one of the `others`.
pub(super) fn hint(run: &Run, state: &RunState, others: &[Arc<Run>]) -> Option<String> {
    static IN_USE: LazyLock<Regex> = LazyLock::new(|| {
        built_in(r"(?i-u)EADDRINUSE|\bin use\b|already allocated|only one usage of each socket")
    });
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| built_in(r"(?i-u)(?:port |:|', )([0-9]{2,5})\b"));
    let latest = state.log.lines_from(0).rev().take(100);
    let complaints = Vec::from_iter(
        latest.filter(|line| line.source != Source::System && IN_USE.is_match(&line.text)),
    );
    let numbers = complaints
        .iter()
        .flat_map(|line| NUMBER.captures_iter(&line.text));
    let mut ports = Vec::from_iter(numbers.filter_map(|found| found[1].parse().ok()));
    let evidence = state.evidence();
    match &complaints[..] {
        [] => ports.extend(evidence.checks.port),
        // A framework that moved to a free port has no quarrel with the holder of the first.
        _ if evidence.was_ready && !evidence.served_ports().is_empty() => return None,
        _ => ports.extend(evidence.wanted_ports()),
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
