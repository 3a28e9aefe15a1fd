//! Widens the pipes while large messages flow, so that each crosses in few writes and wake-ups.
//!
//! They are narrowed again afterwards: all of a user's pipes share one quota, and once that is
//! spent, every new pipe of any program is tiny.

use rustix::pipe::fcntl_setpipe_size;
use rustix::stdio;

use super::children::Children;

/// Linux's default, and the most that it allows without privileges.
const USUAL: usize = 64 * 1024;
const WIDE: usize = 1024 * 1024;

#[derive(Default)]
pub(super) struct Pipes {
    are_wide: bool,
}

impl Pipes {
    pub(super) fn fit(&mut self, line: &[u8], children: &Children) {
        if line.len() >= 4 * USUAL {
            self.are_wide = true;
            resize(children, WIDE);
        }
    }

    pub(super) fn narrow(&mut self, children: &Children) {
        if std::mem::take(&mut self.are_wide) {
            resize(children, USUAL);
        }
    }
}

fn resize(children: &Children, size: usize) {
    for pipe in children.pipes().chain([stdio::stdin(), stdio::stdout()]) {
        // A socket, a spent quota or a pipe too full to shrink costs only speed.
        let _ = fcntl_setpipe_size(pipe, size);
    }
}
