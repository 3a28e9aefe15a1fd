//! Decides whether a run is ready, has failed or has rebuilt.
//!
//! [`Checks`] say what to look for, [`Evidence`] is what has been seen, and a [`Wait`] draws the
//! conclusion. Only recognising a framework reads files; the rest does no I/O and reads no clock.

mod addresses;
#[cfg(test)]
mod captures;
mod evidence;
mod presets;
mod recognise;
mod wait;

use std::time::Duration;

use regex::Regex;

pub(super) use addresses::{Addresses, Target};
pub(super) use evidence::{Answer, Evidence};
use presets::Preset;
use recognise::{Recognised, recognise};
pub(super) use wait::{Step, Verdict, Wait};

use super::config::{Process, Readiness, Ready};

const DEFAULT_DELAY: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// What to look for in one run.
#[derive(Debug, Default)]
pub(super) struct Checks {
    /// Whether a start is judged at all; if not, it is only `started`.
    pub(super) judged: bool,
    /// The frameworks that were recognised.
    pub(super) frameworks: Vec<&'static str>,
    /// The variables that those need to be set.
    pub(super) env: Vec<(&'static str, &'static str)>,
    pub(super) delay: Duration,
    pub(super) timeout: Duration,
    /// What has to accept or answer after a start, and after a rebuild.
    pub(super) start_probe: Option<Probe>,
    pub(super) rebuild_probe: Option<Probe>,
    /// Each of these has to match a line.
    required: Vec<Regex>,
    fatal: Vec<Regex>,
    error: Vec<Regex>,
    rebuilding: Vec<Regex>,
    rebuilt: Vec<Regex>,
    banner: Option<Regex>,
    /// Ports that the command or its environment names.
    named_ports: Vec<u16>,
    /// Other programs run beside the framework, so only its banner tells its port.
    shared: bool,
}

/// A question for a socket of the run.
#[derive(Clone, Debug, Default)]
pub(super) struct Probe {
    /// `None` means the port that the run serves on, whichever that is.
    pub(super) port: Option<u16>,
    /// Whether it has to answer HTTP, not just accept.
    pub(super) http: bool,
    pub(super) path: Option<String>,
    /// Whether to fetch the page and its modules, which makes the framework compile them.
    pub(super) compile: bool,
}

impl Checks {
    pub(super) fn of(process: &Process) -> Self {
        let found = || recognise(&process.command, &process.args, &process.cwd);
        let mut checks = match &process.readiness {
            Readiness::Off => Self::combine(None, &Recognised::default()),
            Readiness::Unset => Self::combine(None, &found()),
            Readiness::Set(ready) => Self::combine(Some(ready), &found()),
        };
        let port = process.env.iter().find(|(name, _)| name == "PORT");
        checks
            .named_ports
            .extend(port.and_then(|(_, value)| value.parse::<u16>().ok()));
        checks
    }

    fn combine(ready: Option<&Ready>, found: &Recognised) -> Self {
        let judged = ready.is_some() || !found.presets.is_empty();
        let ready = ready.cloned().unwrap_or_default();
        let all = |pattern: fn(&Preset) -> Option<&'static str>| -> Vec<Regex> {
            let patterns = found.presets.iter().copied().filter_map(pattern);
            patterns.map(built_in).collect()
        };
        let web = found.presets.iter().find(|preset| preset.banner.is_some());
        let preset_probe = web.map(|preset| Probe {
            port: ready.port,
            http: true,
            path: ready.path.clone(),
            compile: preset.compiles_on_request,
        });
        let own_probe = (ready.port.is_some() || ready.path.is_some()).then(|| Probe {
            port: ready.port,
            http: ready.path.is_some(),
            path: ready.path.clone(),
            compile: false,
        });
        // Explicit checks replace the preset's for a start. It still knows a rebuild best.
        let explicit = ready.pattern.is_some() || own_probe.is_some();
        let (required, start_probe) = match explicit {
            true => (Vec::from_iter(ready.pattern), own_probe),
            false => (all(|preset| preset.required), preset_probe.clone()),
        };
        let mut fatal = all(|preset| preset.fatal);
        let mut error = all(|preset| preset.error);
        if explicit || ready.fail_pattern.is_some() {
            error.append(&mut fatal);
            fatal.extend(ready.fail_pattern);
        }
        let delay = ready
            .delay
            .unwrap_or(match required.is_empty() && start_probe.is_none() {
                true => DEFAULT_DELAY.min(ready.timeout.unwrap_or(DEFAULT_DELAY)),
                false => Duration::ZERO,
            });
        let rebuilt = [
            &required[..],
            &all(|preset| preset.required),
            &all(|preset| preset.rebuilt),
        ];
        Self {
            judged,
            env: found
                .presets
                .iter()
                .flat_map(|preset| preset.env)
                .copied()
                .collect(),
            frameworks: found.presets.iter().map(|preset| preset.name).collect(),
            delay,
            timeout: ready.timeout.unwrap_or(match delay < DEFAULT_TIMEOUT {
                true => DEFAULT_TIMEOUT,
                false => delay + DEFAULT_TIMEOUT,
            }),
            rebuild_probe: preset_probe
                .filter(|probe| probe.compile)
                .or_else(|| start_probe.clone()),
            start_probe,
            rebuilt: rebuilt.concat(),
            required,
            fatal,
            error,
            rebuilding: all(|preset| preset.rebuilding),
            banner: web.and_then(|preset| preset.banner).map(built_in),
            named_ports: found.ports.clone(),
            shared: found.shared && web.is_some(),
        }
    }
}

/// Compiles a pattern that is part of this program.
pub(super) fn built_in(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are valid")
}
