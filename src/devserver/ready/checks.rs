//! What to look for in a run, from its `ready` settings and what its command turns out to run.

use std::time::Duration;

use regex::Regex;

use super::presets::{Preset, Serves};
use super::recognise::{Recognised, recognise};
use crate::devserver::config::ProcessSpec;
use crate::process::StopSignal;

const DEFAULT_DELAY: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// How a run is judged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    /// Not at all: `"ready": false`.
    Off,
    /// By its exit: `"ready": {"exit": true}`.
    Exit,
    /// By evidence, but nothing is known of the command, so a restart does not wait for it.
    Unrecognised,
    /// By evidence, and it is ready after its delay unless that shows a failure.
    Delay,
    /// By evidence, which a preset or a setting says is to come.
    Evidence,
}

/// What to look for in one run.
#[derive(Debug)]
pub(crate) struct Checks {
    pub(crate) mode: Mode,
    pub(crate) delay: Duration,
    pub(crate) timeout: Duration,
    pub(crate) pattern: Option<Regex>,
    pub(crate) port: Option<u16>,
    pub(crate) stop_signal: StopSignal,
    pub(super) path: Option<String>,
    pub(super) fail_pattern: Option<Regex>,
    pub(super) command: Recognised,
}

impl Checks {
    pub(crate) fn of(process: &ProcessSpec) -> Self {
        let ready = process.ready.clone().unwrap_or_default();
        let command = match ready.is_off {
            true => Recognised::default(),
            false => recognise(process),
        };
        let has_check = ready.pattern.is_some() || ready.port.is_some() || ready.path.is_some();
        let is_proof = |preset: &&Preset| preset.serves != Serves::Unknown;
        let mode = match &process.ready {
            _ if ready.is_off => Mode::Off,
            _ if ready.exit => Mode::Exit,
            _ if has_check || command.presets.iter().any(is_proof) => Mode::Evidence,
            _ if ready.delay.is_some() => Mode::Delay,
            _ if command.is_shared || !command.presets.is_empty() => Mode::Evidence,
            // A longer timeout says that the start is slow, so the usual delay would prove nothing.
            _ if ready.timeout > Some(DEFAULT_TIMEOUT) => Mode::Evidence,
            Some(_) => Mode::Delay,
            None => Mode::Unrecognised,
        };
        let delay = ready.delay.unwrap_or(match mode {
            Mode::Delay => DEFAULT_DELAY.min(ready.timeout.unwrap_or(DEFAULT_DELAY)),
            _ => Duration::ZERO,
        });
        let timeout = match ready.timeout {
            Some(timeout) => timeout,
            None if delay < DEFAULT_TIMEOUT => DEFAULT_TIMEOUT,
            None => delay + DEFAULT_TIMEOUT,
        };
        // A preset's signal is for the program itself, not for a runner above it.
        let usual_signal = match command.presets[..] {
            [preset] if !command.is_shared => preset.stop_signal,
            _ => None,
        };
        Self {
            stop_signal: process.stop_signal.or(usual_signal).unwrap_or_default(),
            mode,
            delay,
            timeout,
            pattern: ready.pattern,
            port: ready.port,
            path: ready.path,
            fail_pattern: ready.fail_pattern,
            command,
        }
    }

    /// Whether the command is meant to keep running, so that an exit with status 0 is a failure.
    pub(crate) fn expects_server(&self) -> bool {
        self.mode != Mode::Exit && (self.is_explicit() || self.presets().next().is_some())
    }

    /// Whether the config says what to wait for.
    pub(super) fn is_explicit(&self) -> bool {
        self.pattern.is_some() || self.port.is_some() || self.path.is_some()
    }

    /// Whether the config says when it is ready, if only after a delay.
    pub(super) fn is_configured(&self) -> bool {
        self.is_explicit() || self.mode == Mode::Delay
    }

    pub(crate) fn presets(&self) -> impl Iterator<Item = &'static Preset> {
        self.command.presets.iter().copied()
    }
}
