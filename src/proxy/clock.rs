//! The time that the state machine sees, which stands still while the proxy is suspended.
//!
//! After Ctrl-Z and `fg`, a child's answer waits unread in its pipe, and its time limit must not
//! have run out meanwhile.

use std::time::{Duration, Instant};

/// The longest that the loop sleeps while a timer runs, so that a longer gap shows a suspension.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How late a busy machine may wake the loop.
const LATENESS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Clock {
    suspended: Duration,
    /// The real times at which the loop went to sleep and was to wake.
    sleep: Option<(Instant, Instant)>,
}

impl Clock {
    /// The state machine's time at the real time `now`.
    pub(super) fn at(&mut self, now: Instant) -> Instant {
        if let Some((began, wake)) = self.sleep.take()
            && now > wake + LATENESS
        {
            self.suspended += now - began;
        }
        now - self.suspended
    }

    /// The real time at which to wake for `deadline`.
    pub(super) fn plan_wake(&mut self, now: Instant, deadline: Option<Instant>) -> Option<Instant> {
        self.at(now);
        let wake = (deadline? + self.suspended).clamp(now, now + LONGEST_SLEEP);
        self.sleep = Some((now, wake));
        Some(wake)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_passes_while_the_loop_sleeps_and_not_while_it_is_suspended() {
        let (mut clock, start) = (Clock::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(clock.plan_wake(start, Some(after(30))), Some(after(1)));
        assert_eq!(clock.at(after(1)), after(1));
        clock.plan_wake(after(1), Some(after(30)));
        assert_eq!(clock.at(after(600)), after(1));
        assert_eq!(clock.plan_wake(after(600), None), None);
        assert_eq!(clock.at(after(700)), after(101));
    }
}
