//! The client's open `subscriptions/listen` requests. No client listens again promptly, so the proxy
//! keeps them open through reloads, and through a server that ends them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::purpose::Offering;
use crate::wire::{Id, Request, SUBSCRIPTION_ID, compose, json};

pub(super) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
/// A server that ends a listen at once is not sent it again more often than this.
const REOPEN_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Listens(BTreeMap<Id, Listen>);

struct Listen {
    line: String,
    acknowledged: bool,
}

impl Listens {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn contains(&self, id: &Id) -> bool {
        self.0.contains_key(id)
    }

    pub(super) fn open(&mut self, Request { id, line, .. }: Request) {
        let acknowledged = false;
        self.0.insert(id, Listen { line, acknowledged });
    }

    pub(super) fn close(&mut self, id: &Id) {
        self.0.remove(id);
    }

    /// A child's acknowledgement as the client is to see it: once, and with every list-changed
    /// kind that was asked for, since the proxy sends those whatever the child supports.
    pub(super) fn pass_acknowledgement(&mut self, id: &Id, mut line: String) -> Option<String> {
        let listen = self.0.get_mut(id).filter(|listen| !listen.acknowledged)?;
        listen.acknowledged = true;
        for kind in listen.kinds() {
            json::set(
                &mut line,
                &["params", "notifications", &kind.filter()],
                "true",
            );
        }
        Some(line)
    }

    /// What the client is told when a child refuses a listen with `error`: that it has the
    /// list-changed kinds, or the error if it asked for none.
    pub(super) fn on_refusal(&mut self, id: &Id, error: String) -> Option<String> {
        let listen = self.0.get(id)?;
        if listen.acknowledged || listen.kinds().next().is_some() {
            return self.pass_acknowledgement(id, acknowledgement(id, "{}"));
        }
        self.close(id);
        Some(error)
    }

    /// The proxy's own acknowledgements, for the listens that no child is there to acknowledge.
    pub(super) fn acknowledge_all(&mut self) -> Vec<String> {
        let unacknowledged = self.0.iter_mut().filter(|(_, listen)| !listen.acknowledged);
        unacknowledged
            .map(|(id, listen)| {
                listen.acknowledged = true;
                acknowledgement(id, listen.filter())
            })
            .collect()
    }

    /// The notifications that say, on each listen, that all it asked for of `kinds` may have changed.
    pub(super) fn announcements(&self, kinds: &[Offering]) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, listen) in &self.0 {
            let kinds = listen.kinds().filter(|kind| kinds.contains(kind));
            let uris: Vec<String> =
                json::get(listen.filter(), &["resourceSubscriptions"]).unwrap_or_default();
            lines.extend(changes(kinds, &uris).map(|line| tagged(line, id)));
        }
        lines
    }
}

impl Listen {
    fn filter(&self) -> &str {
        json::find(&self.line, &["params", "notifications"]).unwrap_or("{}")
    }

    fn kinds(&self) -> impl Iterator<Item = Offering> {
        let is_asked_for =
            |kind: &Offering| json::get(self.filter(), &[&kind.filter()]) == Some(true);
        Offering::ALL.into_iter().filter(is_asked_for)
    }
}

/// The listens that one child has been sent.
#[derive(Default)]
pub(crate) struct SentListens(BTreeMap<Id, Sent>);

#[derive(Clone, Copy)]
enum Sent {
    Unanswered(Instant),
    Acknowledged(Instant),
    Ended { reopen_at: Instant },
    Refused,
}

impl SentListens {
    /// The lines that give the child the open listens that it lacks, and cancel the closed ones.
    pub(super) fn sync(&mut self, open: &Listens, now: Instant) -> Vec<String> {
        let closed = self.0.extract_if(.., |id, _| !open.contains(id));
        let mut lines: Vec<String> = closed
            .filter(|(_, sent)| matches!(sent, Sent::Unanswered(_) | Sent::Acknowledged(_)))
            .map(|(id, _)| compose::cancelled(&id, "The client closed this listen"))
            .collect();
        for (id, listen) in &open.0 {
            let is_due =
                |sent: &Sent| matches!(sent, Sent::Ended { reopen_at } if *reopen_at <= now);
            if self.0.get(id).is_none_or(is_due) {
                self.on_sent(id.clone(), now);
                lines.push(listen.line.clone());
            }
        }
        lines
    }

    pub(super) fn on_sent(&mut self, id: Id, now: Instant) {
        self.0.insert(id, Sent::Unanswered(now));
    }

    /// Returns whether the child had been sent this listen.
    pub(super) fn on_cancelled(&mut self, id: &Id) -> bool {
        self.0.remove(id).is_some()
    }

    pub(super) fn on_acknowledged(&mut self, id: &Id) {
        if let Some(sent) = self.0.get_mut(id)
            && let Sent::Unanswered(at) = *sent
        {
            *sent = Sent::Acknowledged(at);
        }
    }

    /// The child has answered or cancelled a listen. Returns whether that is a refusal, as it never
    /// acknowledged it.
    pub(super) fn on_ended(&mut self, id: &Id) -> bool {
        let Some(sent) = self.0.get_mut(id) else {
            return false;
        };
        *sent = match *sent {
            Sent::Acknowledged(at) => Sent::Ended {
                reopen_at: at + REOPEN_INTERVAL,
            },
            Sent::Unanswered(_) => Sent::Refused,
            ended => ended,
        };
        matches!(sent, Sent::Refused)
    }

    pub(crate) fn next_reopening(&self) -> Option<Instant> {
        let times = self.0.values().filter_map(|sent| match sent {
            Sent::Ended { reopen_at } => Some(*reopen_at),
            _ => None,
        });
        times.min()
    }
}

/// The notifications that say that these lists and resources may have changed.
pub(super) fn changes<'a>(
    kinds: impl IntoIterator<Item = Offering>,
    uris: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = String> {
    let updated = uris.into_iter().map(|uri| {
        let mut line = compose::notification("notifications/resources/updated");
        json::set(&mut line, &["params", "uri"], &json::quote(uri));
        line
    });
    let changed = kinds
        .into_iter()
        .map(|kind| compose::notification(&kind.list_changed()));
    changed.chain(updated)
}

fn acknowledgement(id: &Id, granted: &str) -> String {
    let mut line = compose::notification(ACKNOWLEDGED);
    json::set(&mut line, &["params", "notifications"], granted);
    tagged(line, id)
}

fn tagged(mut notification: String, listen: &Id) -> String {
    let path = ["params", "_meta", SUBSCRIPTION_ID];
    json::set(&mut notification, &path, &listen.to_string());
    notification
}
