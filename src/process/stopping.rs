//! How a process tree is ended: what belongs to it, and the signals by which it is asked.

use std::time::Duration;

/// How long a killed tree is waited for. Only another user's process, or one stuck in the kernel,
/// takes this long, and waiting on would help neither.
pub(super) const KILL_TIMEOUT: Duration = Duration::from_secs(3);

/// Which processes belong to a [`ProcessTree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KillScope {
    /// Its process group, and the groups that wrappers such as `timeout` make within it. A
    /// daemon that detached on purpose is left alone.
    Group,
    /// Everything that it starts, parts that detach themselves included.
    Detached,
}

/// A signal that asks for an orderly end. Windows has none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StopSignal {
    #[default]
    Term,
    Int,
    Quit,
    Hup,
    Usr1,
    Usr2,
    Winch,
    Kill,
}

impl StopSignal {
    pub(crate) const ALL: [Self; 8] = [
        Self::Term,
        Self::Int,
        Self::Quit,
        Self::Hup,
        Self::Usr1,
        Self::Usr2,
        Self::Winch,
        Self::Kill,
    ];

    /// Reads `SIGINT`, `INT` or `int`.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_uppercase();
        let full = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name));
        Self::ALL.into_iter().find(|signal| signal.name() == full)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Term => "SIGTERM",
            Self::Int => "SIGINT",
            Self::Quit => "SIGQUIT",
            Self::Hup => "SIGHUP",
            Self::Usr1 => "SIGUSR1",
            Self::Usr2 => "SIGUSR2",
            Self::Winch => "SIGWINCH",
            Self::Kill => "SIGKILL",
        }
    }

    #[cfg(unix)]
    pub(super) fn to_system(self) -> rustix::process::Signal {
        use rustix::process::Signal;

        match self {
            Self::Term => Signal::TERM,
            Self::Int => Signal::INT,
            Self::Quit => Signal::QUIT,
            Self::Hup => Signal::HUP,
            Self::Usr1 => Signal::USR1,
            Self::Usr2 => Signal::USR2,
            Self::Winch => Signal::WINCH,
            Self::Kill => Signal::KILL,
        }
    }
}
