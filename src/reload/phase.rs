//! The phases of an attempt, each with the child that it owns. `docs/architecture.md` tells them in prose.

use std::time::{Duration, Instant};

use super::child::{Child, Server};
use crate::explain::Times;
use crate::router::Handshake;

pub(super) enum Phase {
    /// An abandoned build may still be exiting, or another proxy may be building.
    WaitingToBuild,
    Building(Child),
    Built,
    /// To stop the old server first, its work must end.
    WaitingForIdle,
    StoppingOld,
    Spawning(Server),
    Handshaking(Server),
    /// The new server is up, and the old one may still be at work.
    Ready(Server),
    /// The new server was told the session at this time, and is settling.
    Replaying(Server, Instant),
    /// The old server is exiting, and may yet change data that the new one has used.
    Retiring(Server),
}

/// Matches the phases that own a server, and binds it.
macro_rules! with_server {
    ($server:pat) => {
        Phase::Spawning($server)
            | Phase::Handshaking($server)
            | Phase::Ready($server)
            | Phase::Retiring($server)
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

    pub(super) fn child_mut(&mut self) -> Option<&mut Child> {
        match self {
            Self::Building(build) => Some(build),
            _ => self.server_mut().map(|it| &mut it.child),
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
        matches!(self, Self::Replaying(..) | Self::Retiring(_))
    }

    /// Whether the next step needs the old server to be idle.
    pub(super) fn needs_idle_server(&self) -> bool {
        matches!(
            self,
            Self::WaitingForIdle | Self::Ready(_) | Self::Replaying(..) | Self::Retiring(_)
        )
    }

    /// Whether it only waits for the old server or the client, so that giving it up wastes no time.
    pub(super) fn is_idle(&self) -> bool {
        match self {
            Self::WaitingForIdle | Self::Ready(_) => true,
            Self::Handshaking(server) => server.link.handshake == Handshake::NotSent,
            _ => false,
        }
    }

    /// Whether a build's output is being written or loaded, or is about to be.
    pub(super) fn uses_build_output(&self) -> bool {
        !self.is_idle() && !self.needs_idle_server()
    }

    /// The part of `times` that this phase adds to. A wait for the old server's work is in none.
    pub(super) fn part_of<'a>(&self, times: &'a mut Times) -> Option<&'a mut Duration> {
        match self {
            Self::WaitingToBuild | Self::Building(_) => Some(&mut times.build),
            Self::Spawning(_) | Self::Handshaking(_) | Self::Replaying(..) => {
                Some(&mut times.start)
            }
            Self::StoppingOld | Self::Retiring(_) => Some(&mut times.old_exit),
            Self::Built | Self::WaitingForIdle | Self::Ready(_) => None,
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::WaitingToBuild => "WaitingToBuild",
            Self::Building(_) => "Building",
            Self::Built => "Built",
            Self::WaitingForIdle => "WaitingForIdle",
            Self::StoppingOld => "StoppingOld",
            Self::Spawning(_) => "Spawning",
            Self::Handshaking(_) => "Handshaking",
            Self::Ready(_) => "Ready",
            Self::Replaying(..) => "Replaying",
            Self::Retiring(_) => "Retiring",
        }
    }
}
