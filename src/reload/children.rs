//! The serving child, the spares, and the children that are being stopped. An attempt owns the one
//! other child.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use super::child::{Child, Server};
use super::conflicts::{Inspection, Moment, Rivals};
use super::context::Context;
use super::event::{Action, Inspect, StopMode};
use super::spares::{self, Spares};
use super::timers::Timer;
use super::warmth::Warmth;
use crate::explain::{NotUp, Times};
use crate::preload::Cold;
use crate::router::{Stamp, lifecycle};
use crate::watch::Generation;

/// Lets the calls that a reload has held be answered before a spare competes with them.
const SPARE_DELAY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Children {
    pub(super) serving: Option<Server>,
    pub(super) spares: Spares,
    pub(super) wants_spares: bool,
    pub(super) stopping: BTreeMap<Generation, ChildKind>,
    started: u64,
    /// What has been asked for, and the answer once it has come.
    inspection: Option<(Inspect, Option<Box<Inspection>>)>,
    /// The ports that the serving child was last seen with, and those of the one before it.
    ports: BTreeSet<u16>,
    pub(super) earlier_ports: BTreeSet<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ChildKind {
    Server,
    /// A server that was killed before it served.
    Trial,
    Build,
    Spare,
}

impl Children {
    pub(super) fn is_stopping(&self, kind: ChildKind) -> bool {
        self.stopping.values().any(|stopping| *stopping == kind)
    }

    pub(super) fn has_servers(&self) -> bool {
        self.serving.is_some()
            || self.is_stopping(ChildKind::Server)
            || self.is_stopping(ChildKind::Trial)
    }

    /// What every server holds at this moment. `None` if that has to be asked for first, in which
    /// case the answer is the next event, and the step is taken again.
    pub(super) fn inspection(
        &mut self,
        cx: &mut Context,
        moment: Moment,
        new: Option<&Server>,
    ) -> Option<Box<Inspection>> {
        let stopping = self
            .stopping
            .iter()
            .filter(|(_, kind)| **kind == ChildKind::Server);
        let whom = Inspect {
            moment,
            serving: self.serving.as_ref().map(|it| it.child.generation),
            stopping: stopping.map(|(child, _)| *child).collect(),
            new: new.map(|it| it.child.generation),
        };
        match &self.inspection {
            Some((_, None)) => None,
            Some((asked, Some(_))) if *asked == whom => self.inspection.take()?.1,
            _ => {
                cx.act(Action::Inspect(whom.clone()));
                self.inspection = Some((whom, None));
                None
            }
        }
    }

    pub(super) fn on_inspected(&mut self, inspection: Box<Inspection>) {
        if let Some((asked, answer)) = &mut self.inspection {
            if asked.serving.is_some() && asked.moment != Moment::Answered {
                self.ports.clone_from(&inspection.serving.ports);
            }
            *answer = Some(inspection);
        }
    }

    /// An answer that the step did not take must not be used at a later time.
    pub(super) fn forget_inspection(&mut self) {
        self.inspection.take_if(|(_, answer)| answer.is_some());
    }

    pub(super) fn start_build(&mut self, cx: &mut Context) -> Child {
        let child = self.next_child();
        cx.act(Action::Build(child.generation));
        child
    }

    /// Releases a spare, unless there is none or a reason to be `cold`.
    pub(super) fn start_server(
        &mut self,
        cx: &mut Context,
        stamp: Stamp,
        rivals: Option<Rivals>,
        cold: Option<Cold>,
        with_preload: bool,
    ) -> Server {
        let now = cx.timers.now();
        let no_preload = (!with_preload).then_some(Cold::NoPreload);
        let spare = match cx.settings.warm_obstacle.or(no_preload).or(cold) {
            Some(why) => Err(why),
            None => self.spares.take(now),
        };
        let (child, warmth) = match spare {
            Ok(spare) => {
                cx.timers.set(Timer::Release, Some(spare.deadline));
                cx.act(Action::Release(spare.child.generation));
                (spare.child, Warmth::Releasing(spare.lead))
            }
            Err(why) => {
                self.stop_spares(cx);
                let child = self.next_child();
                cx.act(Action::Spawn {
                    child: child.generation,
                    with_preload,
                });
                let is_expected = !self.wants_spares || !cx.client.has_been_served;
                (child, Warmth::Cold((!is_expected).then_some(why)))
            }
        };
        Server::new(child, stamp, rivals, warmth, now)
    }

    /// The serving child or a spare.
    pub(super) fn child_mut(&mut self, generation: Generation) -> Option<&mut Child> {
        let serving = self.serving.as_mut().map(|it| &mut it.child);
        let serving = serving.filter(|child| child.generation == generation);
        serving.or_else(|| self.spares.child_mut(generation))
    }

    pub(super) fn stop_lost_spares(&mut self, cx: &mut Context) {
        while let Some(spare) = self.spares.take_lost() {
            self.stop(cx, spare.generation, ChildKind::Spare, StopMode::Kill);
        }
    }

    /// Starts a spare if one is due, or stops them all. To be called while no attempt is under way.
    pub(super) fn keep_spares(&mut self, cx: &mut Context) {
        self.wants_spares = spares::are_wanted(&cx.settings, cx.timers.is_running(Timer::Editing));
        if !self.wants_spares {
            return self.stop_spares(cx);
        }
        if self.serving.is_none() || !self.spares.have_room(&cx.settings) {
            return cx.timers.stop(Timer::Spare);
        }
        cx.timers.start_if_stopped(Timer::Spare, SPARE_DELAY);
        if cx.timers.has_expired(Timer::Spare) {
            cx.timers.stop(Timer::Spare);
            let child = self.next_child();
            cx.act(Action::SpawnSpare(child.generation));
            self.spares.add(child, cx.timers.now());
        }
    }

    pub(super) fn stop_spares(&mut self, cx: &mut Context) {
        cx.timers.stop(Timer::Spare);
        for spare in self.spares.take_all() {
            self.stop(cx, spare.generation, ChildKind::Spare, StopMode::Kill);
        }
    }

    /// Makes `server` the serving child, once the last one has been stopped.
    pub(super) fn serve(&mut self, cx: &mut Context, mut server: Server, times: Times) {
        // A spare that is left has rehearsed the last server's code.
        self.stop_spares(cx);
        self.spares
            .on_swap(server.warmth.lead() + server.start().1, times);
        server.rivals = None;
        self.serving = Some(server);
        self.earlier_ports = mem::take(&mut self.ports);
    }

    /// Stops the serving child, if there is one. The requests that it leaves unanswered fail.
    pub(super) fn stop_serving(&mut self, cx: &mut Context, why: &NotUp, mode: StopMode) {
        if let Some(server) = self.serving.take() {
            let child = server.child.generation;
            lifecycle::close(&mut cx.client, server.link, why);
            self.stop(cx, child, ChildKind::Server, mode);
        }
    }

    /// Stops a server that never served. One that ran alone has no outdated data, and may clean up.
    pub(super) fn discard(&mut self, cx: &mut Context, server: Server) {
        let (kind, mode) = match server.rivals.as_ref() {
            Some(_) if !cx.settings.stateless => (ChildKind::Trial, StopMode::Kill),
            _ => (ChildKind::Server, StopMode::Immediate),
        };
        self.stop(cx, server.child.generation, kind, mode);
        lifecycle::discard(&mut cx.client, server.link, cx.timers.now());
    }

    /// Stops a build, or whatever a finished one has left running.
    pub(super) fn stop_build(&mut self, cx: &mut Context, build: Child) {
        self.stop(cx, build.generation, ChildKind::Build, StopMode::Immediate);
    }

    fn stop(&mut self, cx: &mut Context, child: Generation, kind: ChildKind, mode: StopMode) {
        self.stopping.insert(child, kind);
        cx.act(Action::Stop(child, mode));
    }

    fn next_child(&mut self) -> Child {
        self.started += 1;
        Child::new(Generation(self.started))
    }
}
