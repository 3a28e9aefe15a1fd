//! The orphan guard: one small process that ends every tree if this process is killed.
//!
//! It is this executable again, in a process group of its own, reading a pipe. Each child writes
//! its own record there between `fork` and `exec`. The child holds the pipe open until then, so
//! the guard cannot see the end of the pipe before it has heard of every child.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::family::Family;
use crate::process::{KILL_PATIENCE, Reach};

const FLAG: &str = "--orphan-guard";
/// From SIGTERM to SIGKILL. Short, since a client that killed this process may start another.
const GRACE: Duration = Duration::from_millis(500);

static ROSTER: Mutex<Roster> = Mutex::new(Roster {
    guard: None,
    records: BTreeMap::new(),
});

/// Runs the guard, if that is what this process was started as.
pub(crate) fn run_guard_if_asked() -> Option<ExitCode> {
    if std::env::args_os().nth(1)? != FLAG {
        return None;
    }
    let mut families = BTreeMap::new();
    let mut bytes = [0; Record::SIZE];
    while io::stdin().read_exact(&mut bytes).is_ok() {
        let record = Record::decode(bytes);
        match record.group {
            0 => families.remove(&record.id),
            _ => families.insert(record.id, record.family()),
        };
    }
    end(families.into_values().collect());
    Some(ExitCode::SUCCESS)
}

fn end(mut families: Vec<Family>) {
    families.iter().for_each(Family::terminate);
    let began = Instant::now();
    while !families.is_empty() && began.elapsed() < GRACE + KILL_PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
        // Nothing holds a group's id now, so it is given up as soon as the group is seen empty.
        for family in &mut families {
            let group_alone = Family {
                mark: None,
                ..*family
            };
            if group_alone.is_gone() {
                family.group = None;
            }
        }
        families.retain(|family| !family.is_gone());
        if began.elapsed() >= GRACE {
            families.iter().for_each(Family::kill);
        }
    }
}

/// Lets the guard go before a normal exit, and waits for it unless it has trees to end.
pub(crate) fn dismiss_guard() {
    let mut roster = roster();
    if let Some(Guard { mut process, .. }) = roster.guard.take()
        && roster.records.is_empty()
    {
        let _ = process.kill();
        let _ = process.wait();
    }
}

/// One tree's place in the guard's care. Dropping it makes the guard forget the tree.
pub(super) struct Ward(Record);

impl Ward {
    /// Makes `command` report itself to the guard as it starts.
    pub(super) fn enrol(command: &mut tokio::process::Command, reach: Reach) -> Self {
        let record = Record {
            // The id is also the mark: too large to limit anything, and never "unlimited".
            id: RandomState::new().hash_one(std::process::id()) >> 2 | 1 << 62,
            group: 0,
            detached: reach == Reach::Detached,
        };
        match roster().pipe() {
            // SAFETY: the closure makes two system calls and does not allocate.
            Ok(pipe) => unsafe {
                command.pre_exec(move || {
                    let group = std::process::id();
                    Record { group, ..record }.send(&pipe);
                    Ok(())
                });
            },
            Err(error) => tracing::warn!("could not start the orphan guard: {error}"),
        }
        Self(record)
    }

    pub(super) fn mark(&self) -> Option<u64> {
        self.0.family().mark
    }

    pub(super) fn started(&mut self, pid: u32) -> Family {
        self.0.group = pid;
        roster().records.insert(self.0.id, self.0);
        self.0.family()
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        let mut roster = roster();
        roster.records.remove(&self.0.id);
        if let Some(guard) = &roster.guard {
            Record { group: 0, ..self.0 }.send(&guard.pipe);
        }
    }
}

struct Roster {
    guard: Option<Guard>,
    /// The live trees, for a guard that takes over from one that was killed.
    records: BTreeMap<u64, Record>,
}

fn roster() -> MutexGuard<'static, Roster> {
    ROSTER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Roster {
    /// The pipe to a running guard, which is started if there is none.
    fn pipe(&mut self) -> io::Result<Arc<PipeWriter>> {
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

struct Guard {
    process: Child,
    pipe: Arc<PipeWriter>,
    /// Kept so that a child's write never raises SIGPIPE, even if the guard has died.
    _reader: PipeReader,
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
        Ok(Self {
            process,
            pipe: Arc::new(writer),
            _reader: reader,
        })
    }
}

/// One message to the guard, small enough to be written atomically.
#[derive(Clone, Copy)]
struct Record {
    id: u64,
    /// The process group to end, or 0 to forget the tree.
    group: u32,
    detached: bool,
}

impl Record {
    const SIZE: usize = size_of::<u128>();

    fn family(self) -> Family {
        Family {
            group: Some(self.group),
            mark: self.detached.then_some(self.id),
        }
    }

    /// A guard that is dead or stuck must not stop a spawn, so a failure is dropped.
    fn send(self, pipe: &PipeWriter) {
        let bits =
            u128::from(self.detached) << 96 | u128::from(self.group) << 64 | u128::from(self.id);
        let _ = rustix::io::write(pipe, &bits.to_ne_bytes());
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
