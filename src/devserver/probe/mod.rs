//! Asks a run's own sockets whether it is serving.
//!
//! Invariant: nothing is sent to a socket that the run does not hold.

mod page;

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::ready::{Answer, Probe, Target};
use super::run::Run;
use crate::process::sockets;

/// No event tells of a new socket, so the list is read this often.
const POLL: Duration = Duration::from_millis(10);
/// While a request to the announced socket is under way, there is little to look for.
const SLOW_POLL: Duration = Duration::from_millis(250);
/// After a request that got no usable answer.
const RETRY: Duration = Duration::from_millis(30);
/// How long a port that the run has not announced is left alone, for the banner to name the real one.
const UNANNOUNCED: Duration = Duration::from_secs(1);

/// Waits until a socket of `run` does what `probe` asks. Requests have no time limit of their
/// own, since a framework can take half a minute over its first page.
pub(super) async fn until_answered(run: &Run, probe: Probe) -> Answer {
    let mut first_seen = HashMap::new();
    // By socket: `None` while a request is under way, else the time for the next.
    let mut next_try = HashMap::<SocketAddr, Option<Instant>>::new();
    let mut requests = JoinSet::new();
    let began = Instant::now();
    loop {
        let now = Instant::now();
        let targets = targets(run, probe.port);
        let announced = targets.iter().any(|(target, _)| target.announced);
        for (target, socket_id) in targets {
            let age = now - *first_seen.entry(target.socket).or_insert(now);
            let known = run
                .state()
                .evidence
                .answer
                .as_ref()
                .map(|last| last.socket_id);
            let trusted = target.announced || known == Some(socket_id) || age >= UNANNOUNCED;
            let next = next_try.entry(target.socket).or_insert(Some(now));
            if trusted && next.take_if(|next| *next <= now).is_some() {
                let probe = probe.clone();
                requests
                    .spawn(async move { (target.socket, ask(&target, socket_id, &probe).await) });
            }
        }
        // On a machine where the lists are slow to read, they are read less often.
        let pause = if announced && !requests.is_empty() {
            SLOW_POLL
        } else {
            POLL.max(now.elapsed() * 2)
        };
        tokio::select! {
            Some(Ok((socket, answer))) = requests.join_next() => match answer {
                Some(answer) => return answer,
                None => {
                    let pause = RETRY.max(began.elapsed() / 100);
                    next_try.insert(socket, Some(Instant::now() + pause));
                }
            },
            () = sleep(pause) => {}
        }
    }
}

/// Where `run` serves: the URL that has answered, or one that it has printed and listens on.
pub(super) fn url(run: &Run) -> Option<String> {
    let state = run.state();
    if state.ending.is_some() {
        return None;
    }
    let answer = state.evidence.answer.as_ref();
    let answered = answer.and_then(|answer| answer.url.clone());
    if answered.is_some() || state.evidence.addresses.is_empty() {
        return answered;
    }
    let mut targets = targets(run, None).into_iter().map(|(target, _)| target);
    targets
        .find(|target| target.announced)
        .map(|target| target.url())
}

/// The ports that `run` listens on.
pub(super) fn ports(run: &Run) -> Vec<u16> {
    let listeners = sockets::held_by(&run.pids()).into_iter();
    let ports = BTreeSet::from_iter(listeners.map(|listener| listener.address.port()));
    ports.into_iter().collect()
}

/// Whether any process listens on `port`.
pub(super) fn is_taken(port: u16) -> bool {
    sockets::all()
        .iter()
        .any(|listener| listener.address.port() == port)
}

fn targets(run: &Run, port: Option<u16>) -> Vec<(Target, u64)> {
    let listeners = sockets::held_by(&run.pids());
    let addresses: Vec<_> = listeners.iter().map(|listener| listener.address).collect();
    let evidence = &run.state().evidence;
    let targets = evidence
        .addresses
        .targets(&addresses, port, &evidence.checks);
    let with_id = |target: Target| {
        let listener = listeners
            .iter()
            .find(|listener| listener.address == target.socket)?;
        Some((target, listener.id))
    };
    targets.into_iter().filter_map(with_id).collect()
}

async fn ask(target: &Target, socket_id: u64, probe: &Probe) -> Option<Answer> {
    let asked = Instant::now();
    // A listening socket accepts, and is not disturbed to prove it. TLS is taken on trust too.
    let page = if probe.http && target.origin.starts_with("http:") {
        Some(page::fetch(target, probe).await?)
    } else {
        None
    };
    // On a path that was chosen for the purpose, these mean "not yet".
    let is_unavailable = |page: &page::Page| matches!(page.reply.status, 502..=504);
    if probe.path.is_some() && page.as_ref().is_some_and(is_unavailable) {
        return None;
    }
    Some(Answer {
        asked,
        answered: Instant::now(),
        url: probe.http.then(|| target.url()),
        digest: page.as_ref().map_or(0, |page| page.digest),
        http: page.map(|page| page.reply),
        socket_id,
    })
}
