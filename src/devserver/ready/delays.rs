//! The lengths of time by which a run is judged. The manual names them.

use std::time::Duration;

/// Lines and snapshots come in no fixed order, so events this close count as simultaneous.
pub(super) const INSTANT: Duration = Duration::from_millis(50);
/// For what follows from an event: the rest of an error, an exit, or a replacement.
pub(super) const MOMENT: Duration = Duration::from_millis(500);
/// For a watcher to notice an edit, and for a build to show more of itself. Python's watchers look
/// once a second.
pub(super) const QUIET: Duration = Duration::from_millis(1500);
/// For a start, or a build that has said it is under way, to show more of itself.
pub(super) const STALL: Duration = Duration::from_secs(3);
/// For a program to show anything at all. Output that goes on for longer is only its log.
pub(super) const PATIENCE: Duration = Duration::from_secs(6);
/// The longest that a use of the CPU, or a new process, is taken for a sign of work on a start or a
/// build.
pub(super) const WORK_TIMEOUT: Duration = Duration::from_secs(20);
/// [`WORK_TIMEOUT`] for a build that has said it is under way.
pub(super) const BUILD_TIMEOUT: Duration = Duration::from_secs(120);
/// No event tells of a new socket, so snapshots are taken, at most this often.
pub(super) const MIN_SNAPSHOT_INTERVAL: Duration = Duration::from_millis(10);
