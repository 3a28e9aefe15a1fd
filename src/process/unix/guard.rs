//! The orphan guard: one small process that ends every tree if this process is killed.
//!
//! It is this executable again, in a process group of its own, reading a pipe. Each child writes
//! its own record there between `fork` and `exec`. The child holds the pipe open until then, so
//! the guard cannot see the end of the pipe before it has heard of every child.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::set::ProcessSet;
use crate::process::stopping::{KILL_TIMEOUT, KillScope, StopSignal};

const FLAG: &str = "--orphan-guard";
/// From SIGTERM to SIGKILL. Short, since a client that killed this process may start another.
const KILL_DELAY: Duration = Duration::from_millis(500);

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    guard: None,
    records: BTreeMap::new(),
});

/// Runs the guard, if that is what this process was started as.
pub(crate) fn run_guard_if_asked() -> Option<ExitCode> {
    if std::env::args_os().nth(1)? != FLAG {
        return None;
    }
    let mut sets = BTreeMap::new();
    let mut bytes = [0; TreeRecord::SIZE];
    let Ok(mut pipe) = take_pipe() else {
        return Some(ExitCode::FAILURE);
    };
    while pipe.read_exact(&mut bytes).is_ok() {
        let record = TreeRecord::decode(bytes);
        match record.group {
            0 => sets.remove(&record.id),
            _ => sets.insert(record.id, record.set()),
        };
    }
    end(sets.into_values().collect());
    Some(ExitCode::SUCCESS)
}

/// Moves the pipe off stdin. The guard then counts as a daemon, so a proxy that clears up after the
/// dev-process server does not kill that server's guard in the middle of its work.
fn take_pipe() -> io::Result<PipeReader> {
    let pipe = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(pipe.into())
}

fn end(mut sets: Vec<ProcessSet>) {
    sets.iter().for_each(|set| set.terminate(StopSignal::Term));
    let began = Instant::now();
    while !sets.is_empty() && began.elapsed() < KILL_DELAY + KILL_TIMEOUT {
        std::thread::sleep(Duration::from_millis(5));
        // Nothing holds a group's id now, so it is given up as soon as the group is seen empty.
        for set in &mut sets {
            let group_alone = ProcessSet { mark: None, ..*set };
            if group_alone.is_gone() {
                set.group = None;
            }
        }
        sets.retain(|set| !set.is_gone());
        if began.elapsed() >= KILL_DELAY {
            sets.iter().for_each(ProcessSet::kill);
        }
    }
}

/// Starts another guard if this one has been killed.
pub(super) fn replace_if_killed() {
    let mut registry = registry();
    let status = registry
        .guard
        .as_mut()
        .and_then(|guard| guard.process.try_wait().ok()?);
    // A guard that exits by itself would do so again.
    if status.is_some_and(|status| status.code().is_none())
        && let Err(error) = registry.pipe()
    {
        tracing::warn!("could not start the orphan guard again: {error}");
    }
}

/// Lets the guard go before a normal exit, and waits for it unless it has trees to end.
pub(crate) fn dismiss_guard() {
    let mut registry = registry();
    if let Some(Guard { mut process, .. }) = registry.guard.take()
        && registry.records.is_empty()
    {
        let _ = process.kill();
        let _ = process.wait();
    }
}

/// The guard's entry for one tree. Dropping it makes the guard forget the tree.
pub(super) struct GuardEntry(TreeRecord);

impl GuardEntry {
    /// Makes `command` report itself to the guard as it starts.
    pub(super) fn register(command: &mut tokio::process::Command, scope: KillScope) -> Self {
        let record = TreeRecord {
            // The id is also the mark: too large to limit anything, and never "unlimited".
            id: RandomState::new().hash_one(std::process::id()) >> 2 | 1 << 62,
            group: 0,
            detached: scope == KillScope::Detached,
        };
        match registry().pipe() {
            // SAFETY: the closure makes two system calls and does not allocate.
            Ok(pipe) => unsafe {
                command.pre_exec(move || {
                    let group = std::process::id();
                    TreeRecord { group, ..record }.send(&pipe);
                    Ok(())
                });
            },
            Err(error) => tracing::warn!("could not start the orphan guard: {error}"),
        }
        Self(record)
    }

    pub(super) fn mark(&self) -> Option<u64> {
        self.0.set().mark
    }

    pub(super) fn started(&mut self, pid: u32) -> ProcessSet {
        self.0.group = pid;
        registry().records.insert(self.0.id, self.0);
        self.0.set()
    }
}

impl Drop for GuardEntry {
    fn drop(&mut self) {
        let mut registry = registry();
        registry.records.remove(&self.0.id);
        if let Some(guard) = &registry.guard {
            TreeRecord { group: 0, ..self.0 }.send(&guard.pipe);
        }
    }
}

struct Registry {
    guard: Option<Guard>,
    /// The live trees, for a guard that takes over from one that was killed.
    records: BTreeMap<u64, TreeRecord>,
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    /// The pipe to a running guard, which is started if there is none.
    fn pipe(&mut self) -> io::Result<Arc<PipeEnds>> {
        if let Some(guard) = &mut self.guard
            && matches!(guard.process.try_wait(), Ok(None))
        {
            return Ok(Arc::clone(&guard.pipe));
        }
        let guard = self.guard.insert(Guard::start()?);
        for record in self.records.values() {
            record.send(&guard.pipe);
        }
        Ok(Arc::clone(&guard.pipe))
    }
}

/// Whoever may write also holds the reading end, so that a child's write never raises SIGPIPE, even if
/// the guard has died and been replaced.
type PipeEnds = (PipeReader, PipeWriter);

struct Guard {
    process: Child,
    pipe: Arc<PipeEnds>,
}

impl Guard {
    fn start() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        // On Linux this link still works once the file has been replaced or removed.
        let executable = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            crate::process::own_executable()?
        };
        let process = Command::new(executable)
            .arg0("mcp-reload")
            .arg(FLAG)
            .current_dir("/")
            .process_group(0)
            .stdin(reader.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let pipe = Arc::new((reader, writer));
        Ok(Self { process, pipe })
    }
}

/// One message to the guard, small enough to be written atomically.
#[derive(Clone, Copy)]
struct TreeRecord {
    id: u64,
    /// The process group to end, or 0 to forget the tree.
    group: u32,
    detached: bool,
}

impl TreeRecord {
    const SIZE: usize = size_of::<u128>();

    fn set(self) -> ProcessSet {
        ProcessSet {
            group: Some(self.group),
            // Elsewhere the mark is a variable, and a server's environment is not to change.
            mark: (self.detached || cfg!(target_os = "linux")).then_some(self.id),
            scope: if self.detached {
                KillScope::Detached
            } else {
                KillScope::Group
            },
        }
    }

    /// A guard that is dead or stuck must not stop a spawn, so a failure is dropped.
    fn send(self, (_, writer): &PipeEnds) {
        let bits =
            u128::from(self.detached) << 96 | u128::from(self.group) << 64 | u128::from(self.id);
        let _ = rustix::io::write(writer, &bits.to_ne_bytes());
    }

    fn decode(bytes: [u8; Self::SIZE]) -> Self {
        let bits = u128::from_ne_bytes(bytes);
        Self {
            id: bits as u64,
            group: (bits >> 64) as u32,
            detached: bits >> 96 != 0,
        }
    }
}
