//! The client's lines on their way to a child.

use std::time::{Duration, Instant};

use super::held::{ClientLine, Stamp};
use super::link::{Link, OwnRequest, Pending};
use super::purpose::{Offering, Purpose};
use super::{ClientSide, bridge, reach, stand_in};
use crate::text::shorten;
use crate::wire::{Era, Message, Request, compose};

/// The most bytes of a method and a tool's name that are shown in `waitingOn`.
const LONGEST_LABEL: usize = 160;
/// How long a reload waits for a call in a batch, on a server that may ignore batches.
const BATCH_TIMEOUT: Duration = Duration::from_secs(5);

/// Passes on the oldest held line.
pub(crate) fn release_next_held(client: &mut ClientSide, link: &mut Link, now: Instant) {
    let Some(held) = client.held.pop_front() else {
        return;
    };
    let (stamp, needs_permission) = (held.stamp, held.is_through_reload_call);
    match held.line {
        // Judged only now, as the call may have waited for the code that has its tool.
        ClientLine::Request(ref call)
            if needs_permission
                && let tool = call.name.as_deref().unwrap_or_default()
                && let Some(why) = reach::obstacle(client, link, tool) =>
        {
            let refusal = Err(format!("`{tool}` {why}"));
            let answer = compose::tool_result(&call.id, call.era(), refusal);
            client.out.client(answer);
        }
        ClientLine::Request(request) => forward(client, link, request, stamp, now),
        ClientLine::Notification(notification) => {
            client.session.on_notification(&notification);
            client
                .out
                .forward(link.generation, Message::Notification(notification));
        }
        // Everything in it has been cancelled.
        ClientLine::Batch(line) if line.trim() == "[]" => {}
        ClientLine::Batch(line) => {
            expect_batch(client, link, &line, stamp, now);
            client.out.forward(link.generation, Message::Batch(line));
        }
    }
}

pub(super) fn forward(
    client: &mut ClientSide,
    link: &mut Link,
    request: Request,
    stamp: Option<Stamp>,
    now: Instant,
) {
    let purpose = Purpose::of(&request);
    if link.is_bridged && purpose.is_probe() {
        let answer = stand_in::discovered(client, &request);
        return client.out.client(answer);
    }
    // The proxy advertises every kind, so it lists those that the child lacks.
    if let Purpose::List { list, .. } = purpose
        && link.features.lacks(list.kind)
    {
        let items = match list.kind {
            Offering::Tools => client.list_own_tools(Some(link), None),
            Offering::Prompts | Offering::Resources => Vec::new(),
        };
        let answer = compose::uncached_result(&request.id, request.era(), list.result(items));
        return client.out.client(answer);
    }
    let pending = pending(link, &request, purpose, stamp, now);
    link.expect(request.id.clone(), pending);
    if link.is_bridged {
        return client
            .out
            .child(link.generation, bridge::legacy_line(&request));
    }
    client
        .out
        .forward(link.generation, Message::Request(request));
}

/// A batch goes on as it is, and each request in it is owed an answer like any other.
fn expect_batch(
    client: &mut ClientSide,
    link: &mut Link,
    batch: &str,
    stamp: Option<Stamp>,
    now: Instant,
) {
    let is_certain = client.session.expects_batch_answers();
    for message in Message::in_batch(batch) {
        match message {
            Message::Request(request) if !link.uses_id(&request.id) => {
                let mut pending = pending(link, &request, Purpose::of(&request), stamp, now);
                pending.doubtful_from = match pending.purpose {
                    _ if is_certain => None,
                    Purpose::ToolCall { .. } => Some(now + BATCH_TIMEOUT),
                    _ => Some(now),
                };
                link.batch_ids.insert(request.id.clone());
                link.expect(request.id, pending);
            }
            Message::Notification(notification) => client.session.on_notification(&notification),
            _ => {}
        }
    }
}

fn pending(
    link: &mut Link,
    request: &Request,
    purpose: Purpose,
    stamp: Option<Stamp>,
    now: Instant,
) -> Pending {
    let label = match &request.name {
        Some(name) => shorten(&format!("{} {name}", request.method), LONGEST_LABEL),
        None => shorten(&request.method, LONGEST_LABEL),
    };
    link.jobs.on_request(&label, request);
    Pending {
        label,
        purpose,
        since: now,
        stamp,
        doubtful_from: None,
        modern_meta: request.modern_meta().map(Box::from),
        original: link.is_bridged.then(|| Box::new(request.clone())),
    }
}

/// Sends a child the open listens that it lacks, and cancels those that have been closed.
pub(crate) fn sync_listens(client: &mut ClientSide, link: &mut Link, now: Instant) {
    if link.is_bridged {
        return;
    }
    for line in link.listens.sync(&client.listens, now) {
        client.out.child(link.generation, line);
    }
}

/// Asks a child for a sign of life, unless it has yet to answer the last such request. An outside
/// server is asked for its tools, which may be all that shows a restart.
pub(crate) fn ping(client: &mut ClientSide, link: &mut Link, now: Instant) {
    if link.pinged_at.is_some() {
        return;
    }
    link.pinged_at = Some(now);
    if client.settings.is_outside && link.begin_check() {
        client.ask(link, OwnRequest::Tools, "tools/list", "{}");
    } else {
        // The modern era has no `ping`.
        let is_modern = client.era() == Some(Era::Modern) && !link.is_bridged;
        let method = if is_modern { "server/discover" } else { "ping" };
        client.ask(link, OwnRequest::Ping, method, "{}");
    }
}
