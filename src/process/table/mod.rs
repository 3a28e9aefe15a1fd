//! Reads the system's process table: from `/proc` on Linux, through `sysinfo` elsewhere.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;

#[cfg(target_os = "linux")]
pub(super) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(super) use portable::*;

/// What is known of a live process.
pub(super) struct Facts {
    pub(super) parent: u32,
    pub(super) start_time: u64,
    pub(super) cpu_time: std::time::Duration,
    pub(super) resident_bytes: u64,
}

#[cfg(unix)]
pub(super) fn group_of(pid: u32) -> Option<u32> {
    // SAFETY: `getpgid` takes no pointers. rustix's wrapper rejects the 0 of kernel threads.
    u32::try_from(unsafe { libc::getpgid(pid.cast_signed()) }).ok()
}

#[cfg(unix)]
fn is_in_this_session(pid: u32) -> bool {
    // SAFETY: `getsid` takes no pointers.
    unsafe { libc::getsid(pid.cast_signed()) == libc::getsid(0) }
}
