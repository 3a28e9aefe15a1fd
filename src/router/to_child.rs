//! The client's lines on their way to a child.

use std::time::Instant;

use super::ClientSide;
use super::held::{ClientLine, Stamp};
use super::link::{Link, Pending};
use super::purpose::{Kind, Purpose};
use crate::text::shorten;
use crate::wire::{Request, compose};

/// The most bytes of a method and a tool's name that are shown in `waitingOn`.
const LONGEST_LABEL: usize = 160;

/// Passes on the oldest held line.
pub(crate) fn release_next_held(client: &mut ClientSide, link: &mut Link, now: Instant) {
    let Some(held) = client.held.pop_front() else {
        return;
    };
    let stamp = held.stamp();
    match held.into_line() {
        ClientLine::Request(request) => forward(client, link, request, stamp, now),
        ClientLine::Notification(notification) => {
            client.session.on_notification(&notification);
            client.out.child(link.generation(), notification.line);
        }
        ClientLine::Batch(line) => {
            link.expect_batch();
            client.out.child(link.generation(), line);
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
    // The proxy advertises every kind, so it lists those that the child lacks.
    if let Purpose::List { list, .. } = purpose
        && link.features().lacks(list.kind)
    {
        let items = match list.kind {
            Kind::Tools => client.list_own_tools(Some(link), None),
            Kind::Prompts | Kind::Resources => Vec::new(),
        };
        let answer = compose::uncached_result(&request.id, request.era(), list.result(items));
        return client.out.client(answer);
    }
    let label = match &request.name {
        Some(name) => shorten(&format!("{} {name}", request.method), LONGEST_LABEL),
        None => shorten(&request.method, LONGEST_LABEL),
    };
    link.jobs().on_request(&label, &request);
    let pending = Pending {
        label,
        purpose,
        since: now,
        stamp,
    };
    link.expect(request.id, pending);
    client.out.child(link.generation(), request.line);
}

/// Sends a child the open listens that it lacks, and cancels those that have been closed.
pub(super) fn sync_listens(client: &mut ClientSide, link: &mut Link) {
    let (child, session) = (link.generation(), &client.session);
    for closed in link.listens().extract_if(.., |id| !session.has_listen(id)) {
        client.out.child(
            child,
            compose::cancelled(&closed, "The client closed this listen"),
        );
    }
    for (id, line) in session.listens() {
        if link.listens().insert(id.clone()) {
            client.out.child(child, line.to_owned());
        }
    }
}
