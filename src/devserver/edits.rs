//! Finds the file that was saved last in a process's folder, to tell when an edit was made.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::ready::LatestEdit;
use crate::files::paths;
use crate::project;

/// In a larger tree, the deepest files are left out.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(40);

pub(super) async fn latest(folder: &Path) -> Option<LatestEdit> {
    let (root, folder) = (paths::real(folder), folder.to_owned());
    let search = tokio::task::spawn_blocking(move || newest_file(&folder));
    let (modified, file) = search.await.ok()??;
    Some(LatestEdit {
        file: file.strip_prefix(root).unwrap_or(&file).to_owned(),
        time: Instant::now().checked_sub(modified.elapsed().unwrap_or_default())?,
    })
}

pub(super) fn newest_file(folder: &Path) -> Option<(SystemTime, PathBuf)> {
    project::newest_file(folder, SEARCH_TIMEOUT)
}
