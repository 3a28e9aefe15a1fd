//! What a spare and the proxy tell each other. A warm start is a cold start that was paused.
//!
//! A process is a spare if `REPORT.gate` lies beside its report (`gate.rs`). It *rehearses* the
//! project's code up to the first statement that does something, which leaves the dependencies
//! imported, and waits. On its release it rehearses the code as saved. If that takes the same steps,
//! the real start follows, and otherwise it gives up before any of the project's code has had an effect.
//!
//! | Record | Meaning |
//! |---|---|
//! | `warmable` | From any server: a spare could wait where this process now is |
//! | `dependency PATH\tPATH...` | The spare has loaded or read these installed files |
//! | `ready FILE:LINE` | It waits. Its rehearsal has ended at this statement, if any. |
//! | `released` | The real start begins |
//! | `cold WHY` | A warm start would not give what a cold start gives |

use std::path::PathBuf;

use super::cold::Cold;

/// A step in the life of a spare, before its release or after.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SpareEvent {
    /// It has done the imports that come before `end`, a file and line of the project.
    Ready { end: String },
    /// It has found the saved code to begin as the rehearsed code did, and has gone on.
    Released,
    /// It must not serve.
    Cold(Cold),
}

/// What one child's report says about warm starts.
#[derive(Default)]
pub(crate) struct Warmup {
    is_warmable: bool,
    latest: Option<SpareEvent>,
    dependencies: Vec<PathBuf>,
}

impl Warmup {
    /// Takes in one record. `None` if it is malformed, or of no kind above.
    pub(super) fn add(&mut self, kind: &str, text: &str) -> Option<()> {
        let event = match kind {
            // The server has replaced itself with another, which would not find the imports done.
            "warmable" if self.is_warmable => SpareEvent::Cold(Cold::NowhereToWait),
            "warmable" => {
                self.is_warmable = true;
                return Some(());
            }
            "dependency" => {
                let files = text.split('\t').filter(|file| !file.is_empty());
                self.dependencies.extend(files.map(Into::into));
                return Some(());
            }
            "ready" => SpareEvent::Ready {
                end: text.to_owned(),
            },
            "released" => SpareEvent::Released,
            "cold" => SpareEvent::Cold(Cold::parse(text)?),
            _ => return None,
        };
        if !matches!(self.latest, Some(SpareEvent::Cold(_))) {
            self.latest = Some(event);
        }
        Some(())
    }

    pub(crate) fn latest(&self) -> Option<&SpareEvent> {
        self.latest.as_ref()
    }

    /// Why no spare can be had for this server.
    pub(crate) fn obstacle(&self) -> Option<Cold> {
        match self.latest {
            Some(SpareEvent::Cold(why)) => Some(why),
            _ => (!self.is_warmable).then_some(Cold::NowhereToWait),
        }
    }

    pub(crate) fn take_dependencies(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.dependencies)
    }
}
