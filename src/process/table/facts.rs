//! What every system tells of one process.

/// What is known of a live process.
pub(crate) struct Facts {
    pub(crate) parent: u32,
    pub(crate) start_time: u64,
    pub(crate) cpu_time: std::time::Duration,
    pub(crate) resident_bytes: u64,
}

#[cfg(unix)]
pub(crate) fn group_of(pid: u32) -> Option<u32> {
    // SAFETY: `getpgid` takes no pointers. rustix's wrapper rejects the 0 of kernel threads.
    u32::try_from(unsafe { libc::getpgid(pid.cast_signed()) }).ok()
}

#[cfg(unix)]
pub(super) fn is_in_this_session(pid: u32) -> bool {
    // SAFETY: `getsid` takes no pointers.
    unsafe { libc::getsid(pid.cast_signed()) == libc::getsid(0) }
}
