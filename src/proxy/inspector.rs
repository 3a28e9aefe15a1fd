//! Looks at what children hold, on a thread of its own: reading the system's tables takes a while.

use std::future::pending;
use std::thread;

use tokio::sync::oneshot;

use super::children::Children;
use crate::process::{Holdings, Members, OpenWatch};
use crate::reload::{Inspect, Inspection};

#[derive(Default)]
pub(super) struct Inspector {
    under_way: Option<oneshot::Receiver<(Inspection, Option<OpenWatch>)>>,
    /// On the files that the serving child had locked before the new one started.
    locks: Option<OpenWatch>,
}

impl Inspector {
    pub(super) fn start(&mut self, whom: &Inspect, children: &Children) {
        let [serving, stopping, new] =
            [whom.serving.as_slice(), &whom.stopping, whom.new.as_slice()].map(|group| {
                group
                    .iter()
                    .filter_map(|child| children.members(*child))
                    .collect::<Vec<_>>()
            });
        let own_ports = children.own_ports();
        let is_before_start = whom.new.is_none();
        if is_before_start {
            self.locks = None;
        }
        let (done, under_way) = oneshot::channel();
        self.under_way = Some(under_way);
        // If no thread can be had, nothing is found to be held.
        let _ = thread::Builder::new()
            .name("inspect".to_owned())
            .spawn(move || {
                let inspection = Inspection {
                    serving: holdings(&serving, &own_ports),
                    stopping: holdings(&stopping, &own_ports),
                    new: holdings(&new, &own_ports),
                    was_lock_opened: false,
                };
                let locks = &inspection.serving.locks;
                let watch = if is_before_start && !locks.is_empty() {
                    OpenWatch::start(locks)
                } else {
                    None
                };
                let _ = done.send((inspection, watch));
            });
    }

    /// Cancel-safe.
    pub(super) async fn finished(&mut self) -> Box<Inspection> {
        let Some(under_way) = &mut self.under_way else {
            return pending().await;
        };
        let (mut inspection, watch) = under_way.await.unwrap_or_default();
        self.under_way = None;
        inspection.was_lock_opened = self.locks.as_ref().is_some_and(OpenWatch::has_seen_one);
        self.locks = watch.or(self.locks.take());
        Box::new(inspection)
    }
}

fn holdings(trees: &[Members], own_ports: &[u16]) -> Holdings {
    let pids: Vec<u32> = trees.iter().flat_map(|tree| tree.with_detached()).collect();
    let mut holdings = if pids.is_empty() {
        Holdings::default()
    } else {
        Holdings::of(&pids)
    };
    holdings.ports.retain(|port| !own_ports.contains(port));
    holdings
}
