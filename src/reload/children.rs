//! The serving child, and the children that are being stopped. An attempt owns the one other child.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::child::{Child, Server};
use super::conflicts::{Inspection, Rivals};
use super::context::Context;
use super::event::{Action, Inspect, StopMode};
use crate::explain::NotUp;
use crate::router::{Generation, Stamp, lifecycle};

#[derive(Default)]
pub(super) struct Children {
    serving: Option<Server>,
    stopping: BTreeMap<Generation, Role>,
    started: u64,
    inspection: InspectionState,
    /// The ports that the serving child was last seen with, and those of the one before it.
    ports: BTreeSet<u16>,
    earlier_ports: BTreeSet<u16>,
}

#[derive(Default)]
enum InspectionState {
    #[default]
    None,
    UnderWay,
    Done(Box<Inspection>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Server,
    Build,
}

impl Children {
    pub(super) fn serving(&self) -> Option<&Server> {
        self.serving.as_ref()
    }

    pub(super) fn serving_mut(&mut self) -> Option<&mut Server> {
        self.serving.as_mut()
    }

    pub(super) fn is_stopping(&self, role: Role) -> bool {
        self.stopping.values().any(|stopping| *stopping == role)
    }

    pub(super) fn has_servers(&self) -> bool {
        self.serving.is_some() || self.is_stopping(Role::Server)
    }

    pub(super) fn earlier_ports(&self) -> &BTreeSet<u16> {
        &self.earlier_ports
    }

    /// Asks what every server holds.
    pub(super) fn inspect(&mut self, cx: &mut Context, new: Option<&Server>) {
        let stopping = self
            .stopping
            .iter()
            .filter(|(_, role)| **role == Role::Server);
        self.inspection = InspectionState::UnderWay;
        cx.act(Action::Inspect(Inspect {
            serving: self.serving.as_ref().map(|it| it.child().generation()),
            stopping: stopping.map(|(child, _)| *child).collect(),
            new: new.map(|it| it.child().generation()),
        }));
    }

    pub(super) fn inspect_unless_under_way(&mut self, cx: &mut Context, new: &Server) {
        if !matches!(self.inspection, InspectionState::UnderWay) {
            self.inspect(cx, Some(new));
        }
    }

    pub(super) fn on_inspected(&mut self, inspection: Box<Inspection>) {
        if matches!(self.inspection, InspectionState::UnderWay) {
            self.ports.clone_from(&inspection.serving.ports);
            self.inspection = InspectionState::Done(inspection);
        }
    }

    pub(super) fn take_inspection(&mut self) -> Option<Box<Inspection>> {
        match mem::take(&mut self.inspection) {
            InspectionState::Done(inspection) => return Some(inspection),
            state => self.inspection = state,
        }
        None
    }

    pub(super) fn start_build(&mut self, cx: &mut Context) -> Child {
        let child = self.next_child();
        cx.act(Action::Build(child.generation()));
        child
    }

    pub(super) fn start_server(
        &mut self,
        cx: &mut Context,
        stamp: Stamp,
        rivals: Option<Rivals>,
    ) -> Server {
        self.inspection = InspectionState::None;
        let child = self.next_child();
        cx.act(Action::Spawn(child.generation()));
        Server::new(child, stamp, rivals)
    }

    /// Makes `server` the serving child, once the last one has been stopped.
    pub(super) fn serve(&mut self, mut server: Server) {
        server.forget_rivals();
        self.serving = Some(server);
        self.earlier_ports = mem::take(&mut self.ports);
    }

    /// Stops the serving child, if there is one. The requests that it leaves unanswered fail.
    pub(super) fn stop_serving(&mut self, cx: &mut Context, why: &NotUp, mode: StopMode) {
        if let Some(server) = self.serving.take() {
            let child = server.child().generation();
            lifecycle::close(&mut cx.client, server.into_link(), why);
            self.stop(cx, child, Role::Server, mode);
        }
    }

    /// Stops a server that never served.
    pub(super) fn discard(&mut self, cx: &mut Context, server: Server) {
        self.stop(
            cx,
            server.child().generation(),
            Role::Server,
            StopMode::Immediate,
        );
        lifecycle::discard(&mut cx.client, server.into_link(), cx.timers.now());
    }

    /// Stops a build, or whatever a finished one has left running.
    pub(super) fn stop_build(&mut self, cx: &mut Context, build: Child) {
        self.stop(cx, build.generation(), Role::Build, StopMode::Immediate);
    }

    pub(super) fn on_gone(&mut self, child: Generation) {
        self.stopping.remove(&child);
    }

    /// Gives up the serving child without stopping it.
    pub(super) fn take_serving(&mut self) -> Option<Server> {
        self.serving.take()
    }

    fn stop(&mut self, cx: &mut Context, child: Generation, role: Role, mode: StopMode) {
        self.stopping.insert(child, role);
        cx.act(Action::Stop(child, mode));
    }

    fn next_child(&mut self) -> Child {
        self.started += 1;
        Child::new(Generation(self.started))
    }
}
