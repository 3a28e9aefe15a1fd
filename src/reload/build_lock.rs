//! The lock that keeps several proxies in one project from building over each other's starts.

use super::context::Context;
use super::event::Action;
use super::timers::Timer;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum BuildLock {
    #[default]
    Free,
    Asked,
    Held,
}

impl BuildLock {
    /// Whether the build's output may be written or started. A holder that is stuck is not waited
    /// for beyond the limit of its build.
    pub(super) fn allows_use(self, cx: &Context) -> bool {
        match self {
            Self::Free => cx.settings.build.is_none(),
            Self::Asked => cx.timers.has_expired(Timer::BuildLock),
            Self::Held => true,
        }
    }

    pub(super) fn on_locked(&mut self) {
        if *self == Self::Asked {
            *self = Self::Held;
        }
    }

    pub(super) fn take(&mut self, cx: &mut Context) {
        if *self == Self::Free && cx.settings.build.is_some() {
            *self = Self::Asked;
            cx.timers.start(Timer::BuildLock, cx.settings.build_timeout);
            cx.act(Action::LockBuild);
        }
    }

    pub(super) fn release(&mut self, cx: &mut Context) {
        if std::mem::take(self) != Self::Free {
            cx.timers.stop(Timer::BuildLock);
            cx.act(Action::UnlockBuild);
        }
    }
}
