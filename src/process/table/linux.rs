//! The process table on Linux, where one process is looked up without a scan of the rest.
//!
//! A detached part is known by a mark that it inherits: the value of `RLIMIT_LOCKS`, which the
//! kernel has not enforced since 2.4. An environment variable would not do, since `env -i` drops
//! it and daemons such as nginx, Redis and PostgreSQL write their titles over it.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::process::Command;

use super::facts::{Facts, group_of, is_in_this_session};

/// `None` if `pid` is dead or a zombie.
pub(crate) fn facts(pid: u32) -> Option<Facts> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes before the last parenthesis, and may hold any bytes.
    let after_name = &stat[memchr::memrchr(b')', &stat)? + 1..];
    let fields = Vec::from_iter(str::from_utf8(after_name).ok()?.split_whitespace());
    // By the numbers that proc_pid_stat(5) gives them, where the state is the third.
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    // The main thread can be a zombie while other threads still hold the sockets.
    if matches!(*fields.first()?, "Z" | "X") && field(20)? <= 1 {
        return None;
    }
    Some(Facts {
        // The time in user mode and in the kernel, which `/proc` gives in hundredths of a second.
        cpu_time: Duration::from_millis((field(14)? + field(15)?) * 10),
        parent: field(4)?.try_into().ok()?,
        start_time: field(22)?,
        resident_bytes: field(24)? * rustix::param::page_size() as u64,
    })
}

/// Every process, zombies included.
pub(crate) fn all_pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The path in `/proc` of each descriptor that `pid` has open, and where that points.
pub(crate) fn descriptors(pid: u32) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter();
    let paths = entries.flatten().flatten().map(|entry| entry.path());
    paths.filter_map(|path| fs::read_link(&path).ok().map(|target| (path, target)))
}

/// `target` is where a descriptor points.
pub(crate) fn socket_inode(target: &Path) -> Option<u64> {
    let inode = target.to_str()?.strip_prefix("socket:[")?;
    inode.strip_suffix(']')?.parse().ok()
}

/// Makes `command`, and all that it goes on to start, carry `mark`.
pub(crate) fn set_mark(command: &mut Command, mark: u64) {
    let mut limit = getrlimit(Resource::Locks);
    limit.current = Some(mark);
    // SAFETY: the closure makes one system call and does not allocate.
    unsafe {
        command.pre_exec(move || {
            // Under a lower hard limit there is no mark, and the process group has to do.
            let _ = setrlimit(Resource::Locks, limit);
            Ok(())
        });
    }
}

/// The processes that are in `group` or carry `mark`, zombies included.
pub(crate) fn select(group: Option<u32>, mark: Option<u64>) -> Vec<u32> {
    all_pids()
        .filter(|&pid| {
            (group.is_some() && group_of(pid) == group) || (mark.is_some() && mark_of(pid) == mark)
        })
        .collect()
}

/// `pid` and the processes below it, each with its program.
pub(crate) fn programs_from(pid: u32) -> Vec<(u32, PathBuf)> {
    let (mut found, mut waiting) = (Vec::new(), vec![pid]);
    while let Some(pid) = waiting.pop() {
        found.extend(fs::read_link(format!("/proc/{pid}/exe")).map(|program| (pid, program)));
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        let children = children.unwrap_or_default();
        waiting.extend(children.split(' ').flat_map(str::parse::<u32>));
    }
    found
}

fn mark_of(pid: u32) -> Option<u64> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: a null new limit means "only read", and `limit` is valid for the write.
    let status = unsafe {
        libc::prlimit64(
            pid.cast_signed(),
            libc::RLIMIT_LOCKS,
            std::ptr::null(),
            &raw mut limit,
        )
    };
    (status == 0).then_some(limit.rlim_cur)
}

/// Whether a process in a group of its own is still part of its server, and no daemon: it is in this
/// session, and reads or writes a pipe.
pub(crate) fn is_attached(pid: u32) -> bool {
    let is_pipe =
        |fd| fs::metadata(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|it| it.file_type().is_fifo());
    is_in_this_session(pid) && (0..3).any(is_pipe)
}
