//! What to look for in a run, from its `ready` settings and the presets of its frameworks.

use std::time::Duration;

use regex::Regex;

use super::presets::Preset;
use super::recognise::{Recognised, recognise};
use crate::devserver::config::{Process, Readiness, Ready};
use crate::devserver::pattern::built_in;

const DEFAULT_DELAY: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// What to look for in one run.
#[derive(Debug, Default)]
pub(crate) struct Checks {
    /// Whether a start is judged at all; if not, it is only `started`.
    pub(crate) judged: bool,
    /// The frameworks that were recognised.
    pub(crate) frameworks: Vec<&'static str>,
    /// The variables that those need to be set.
    pub(crate) env: Vec<(&'static str, &'static str)>,
    pub(crate) delay: Duration,
    pub(crate) timeout: Duration,
    /// What has to accept or answer after a start, and after a rebuild.
    pub(crate) start_probe: Option<Probe>,
    pub(crate) rebuild_probe: Option<Probe>,
    /// Each of these has to match a line.
    pub(super) required: Vec<Regex>,
    pub(super) fatal: Vec<Regex>,
    pub(super) error: Vec<Regex>,
    pub(super) rebuilding: Vec<Regex>,
    pub(super) rebuilt: Vec<Regex>,
    pub(super) banner: Option<Regex>,
    /// Ports that the command or its environment names.
    pub(super) named_ports: Vec<u16>,
    /// Other programs run beside the framework, so only its banner tells its port.
    pub(super) shared: bool,
}

/// A question for a socket of the run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Probe {
    /// `None` means the port that the run serves on, whichever that is.
    pub(crate) port: Option<u16>,
    /// Whether it has to answer HTTP, not just accept.
    pub(crate) http: bool,
    pub(crate) path: Option<String>,
    /// Whether to fetch the page and its modules, which makes the framework compile them.
    pub(crate) compile: bool,
}

impl Checks {
    pub(crate) fn of(process: &Process) -> Self {
        let mut checks = match process.readiness {
            Readiness::Off => Self::default(),
            _ => Self::of_presets(recognise(&process.command, &process.args, &process.cwd)),
        };
        match &process.readiness {
            Readiness::Set(ready) => checks.apply(ready),
            _ => checks.timeout = DEFAULT_TIMEOUT,
        }
        let port = process.env.iter().find(|(name, _)| name == "PORT");
        let port = port.and_then(|(_, value)| value.parse::<u16>().ok());
        checks.named_ports.extend(port);
        checks
    }

    fn of_presets(found: Recognised) -> Self {
        let presets = || found.presets.iter().copied();
        let patterns = |column: fn(&Preset) -> Option<&'static str>| -> Vec<Regex> {
            presets().filter_map(column).map(built_in).collect()
        };
        let web = presets().find(|preset| preset.banner.is_some());
        let probe = web.map(|preset| Probe {
            http: true,
            compile: preset.compiles_on_request,
            ..Probe::default()
        });
        let required = patterns(|preset| preset.required);
        Self {
            judged: !found.presets.is_empty(),
            frameworks: presets().map(|preset| preset.name).collect(),
            env: presets().flat_map(|preset| preset.env).copied().collect(),
            start_probe: probe.clone(),
            rebuild_probe: probe,
            rebuilt: [required.clone(), patterns(|preset| preset.rebuilt)].concat(),
            required,
            fatal: patterns(|preset| preset.fatal),
            error: patterns(|preset| preset.error),
            rebuilding: patterns(|preset| preset.rebuilding),
            banner: web.and_then(|preset| preset.banner).map(built_in),
            shared: found.shared && web.is_some(),
            named_ports: found.ports,
            ..Self::default()
        }
    }

    /// Lays the user's settings over the presets.
    fn apply(&mut self, ready: &Ready) {
        self.judged = true;
        let is_explicit = ready.pattern.is_some() || ready.port.is_some() || ready.path.is_some();
        if is_explicit {
            self.replace_start(ready);
        }
        if is_explicit || ready.fail_pattern.is_some() {
            self.error.append(&mut self.fatal);
            self.fatal.extend(ready.fail_pattern.clone());
        }
        if let Some(delay) = ready.delay {
            self.delay = delay;
        } else if self.required.is_empty() && self.start_probe.is_none() {
            self.delay = DEFAULT_DELAY.min(ready.timeout.unwrap_or(DEFAULT_DELAY));
        }
        self.timeout = match ready.timeout {
            Some(timeout) => timeout,
            None if self.delay < DEFAULT_TIMEOUT => DEFAULT_TIMEOUT,
            None => self.delay + DEFAULT_TIMEOUT,
        };
    }

    /// Explicit checks replace the presets' for a start. Those still know a rebuild best.
    fn replace_start(&mut self, ready: &Ready) {
        self.required = Vec::from_iter(ready.pattern.clone());
        self.rebuilt.extend(ready.pattern.clone());
        let own = Probe {
            port: ready.port,
            http: ready.path.is_some(),
            path: ready.path.clone(),
            compile: false,
        };
        self.start_probe = (own.port.is_some() || own.http).then(|| own.clone());
        self.rebuild_probe = match &self.rebuild_probe {
            Some(preset) if preset.compile => Some(Probe {
                http: true,
                compile: true,
                ..own
            }),
            _ => self.start_probe.clone(),
        };
    }
}
