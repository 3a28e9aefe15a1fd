//! The phases of an attempt, each with the child that it owns. `docs/architecture.md` tells them in prose.

use std::time::Instant;

use super::child::{Child, Server};
use crate::explain::Fault;
use crate::router::Handshake;

pub(super) enum Phase {
    /// An abandoned build may still be exiting, or another proxy may be building.
    WaitingToBuild,
    Building(Child),
    Built,
    /// What the older servers hold is being looked at, before the new one starts.
    Inspecting,
    /// To stop the old server first, its work must end.
    WaitingForIdle,
    StoppingOld,
    Spawning(Server),
    Handshaking(Server),
    /// The start has failed, perhaps only over what an older server holds.
    Failing(Server, Fault),
    /// The new server is up, and the old one may still be at work.
    Ready(Server),
    /// What the two hold is being compared.
    Comparing(Server),
    /// The new server was told the session at this time, and is settling.
    Replaying(Server, Instant),
}

/// Matches the phases that own a server, and binds it.
macro_rules! with_server {
    ($server:pat) => {
        Phase::Spawning($server)
            | Phase::Handshaking($server)
            | Phase::Failing($server, _)
            | Phase::Ready($server)
            | Phase::Comparing($server)
            | Phase::Replaying($server, _)
    };
}
pub(super) use with_server;

impl Phase {
    pub(super) fn server(&self) -> Option<&Server> {
        match self {
            with_server!(server) => Some(server),
            _ => None,
        }
    }

    pub(super) fn server_mut(&mut self) -> Option<&mut Server> {
        match self {
            with_server!(server) => Some(server),
            _ => None,
        }
    }

    pub(super) fn into_server(self) -> Option<Server> {
        match self {
            with_server!(server) => Some(server),
            _ => None,
        }
    }

    pub(super) fn is_building(&self) -> bool {
        matches!(self, Self::WaitingToBuild | Self::Building(_))
    }

    /// The new server has been told the session, which must not change before the swap.
    pub(super) fn is_replaying(&self) -> bool {
        matches!(self, Self::Replaying(..))
    }

    /// Whether the next step needs the old server to be idle.
    pub(super) fn needs_idle_server(&self) -> bool {
        matches!(
            self,
            Self::WaitingForIdle | Self::Ready(_) | Self::Comparing(_) | Self::Replaying(..)
        )
    }

    /// Whether it only waits for the old server or the client, so that giving it up wastes no time.
    pub(super) fn is_idle(&self) -> bool {
        match self {
            Self::WaitingForIdle | Self::Ready(_) => true,
            Self::Handshaking(server) => *server.link().handshake() == Handshake::NotSent,
            _ => false,
        }
    }

    /// Whether a build's output is being written or loaded, or is about to be.
    pub(super) fn uses_build_output(&self) -> bool {
        !self.is_idle() && !self.needs_idle_server()
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::WaitingToBuild => "WaitingToBuild",
            Self::Building(_) => "Building",
            Self::Built => "Built",
            Self::Inspecting => "Inspecting",
            Self::WaitingForIdle => "WaitingForIdle",
            Self::StoppingOld => "StoppingOld",
            Self::Spawning(_) => "Spawning",
            Self::Handshaking(_) => "Handshaking",
            Self::Failing(..) => "Failing",
            Self::Ready(_) => "Ready",
            Self::Comparing(_) => "Comparing",
            Self::Replaying(..) => "Replaying",
        }
    }
}
