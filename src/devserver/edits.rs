//! Finds the file that was saved last in a process's folder, to tell when an edit was made.
//!
//! It only decides how long a wait holds back an older verdict, so a miss costs little.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::ready::Edit;
use crate::words::Words;

/// In a larger tree, the deepest files are left out.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(40);
/// Folders of packages and of what programs write.
const SKIPPED_FOLDERS: Words = Words(
    "node_modules venv env vendor target dist build out coverage __pycache__ tmp log logs data \
     _build deps obj uploads storage",
);
const SKIPPED_EXTENSIONS: Words = Words(
    "log out pid lock db sqlite sqlite3 db-wal db-shm db-journal rdb aof tmp swp pyc tsbuildinfo map md",
);

pub(super) async fn latest(folder: PathBuf) -> Option<Edit> {
    let search = tokio::task::spawn_blocking(move || newest_file(&folder));
    let (modified, file) = search.await.ok()??;
    Some(Edit {
        file,
        time: Instant::now().checked_sub(modified.elapsed().unwrap_or_default())?,
    })
}

/// The time and the relative path of the newest file. A time in the future tells nothing.
pub(super) fn newest_file(root: &Path) -> Option<(SystemTime, PathBuf)> {
    let (deadline, now) = (Instant::now() + SEARCH_TIMEOUT, SystemTime::now());
    let mut newest: Option<(SystemTime, PathBuf)> = None;
    let mut folders = VecDeque::from([root.to_owned()]);
    while let Some(folder) = folders.pop_front() {
        // A database's own folder, which it writes all the time.
        if folder.join("PG_VERSION").exists() {
            continue;
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if folder != root && Instant::now() > deadline {
                return newest;
            }
            let name = entry.file_name().to_string_lossy().into_owned();
            let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
            if (name.starts_with('.') && !name.starts_with(".env"))
                || SKIPPED_EXTENSIONS.has(extension)
            {
                continue;
            }
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            if metadata.is_dir() {
                if !SKIPPED_FOLDERS.has(&name) {
                    folders.push_back(entry.path());
                }
            } else if let Ok(time) = metadata.modified()
                && time <= now
                && newest.as_ref().is_none_or(|(latest, _)| time > *latest)
            {
                newest = Some((time, entry.path().strip_prefix(root).ok()?.to_owned()));
            }
        }
    }
    newest
}
