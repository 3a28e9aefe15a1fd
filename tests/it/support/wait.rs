//! Waiting on a condition, never on a sleep.

use std::time::{Duration, Instant};
use std::{io, thread};

/// Ample for a loaded machine, yet short of the proxy's own limits, which could mask a hang.
pub(super) const PATIENCE: Duration = Duration::from_secs(18);

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

#[track_caller]
pub(crate) fn until_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(probe) else {
        panic!("timed out waiting for {what}");
    };
    value
}

/// Makes a change that Windows refuses while another process has the file or folder open.
#[track_caller]
pub(crate) fn once_allowed(mut change: impl FnMut() -> io::Result<()>) {
    match cfg!(windows) {
        true => until("Windows to allow the change", || change().is_ok()),
        false => change().unwrap(),
    }
}

pub(super) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let (waited, value) = (start.elapsed(), probe());
        if value.is_some() || waited > PATIENCE {
            return value;
        }
        thread::sleep((waited / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}
