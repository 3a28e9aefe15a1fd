//! The flags that bear on what is watched.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WatchOptions {
    pub(crate) watch: Vec<PathBuf>,
    pub(crate) watch_also: Vec<PathBuf>,
    pub(crate) no_preload: bool,
    pub(crate) ignore: Vec<String>,
    pub(crate) ext: Vec<String>,
    pub(crate) poll: Option<Duration>,
    /// The `--build` command, which may name its output.
    pub(crate) build: Option<String>,
    /// The proxy's trace and state files, which are never a change.
    pub(crate) own_files: Vec<PathBuf>,
}
