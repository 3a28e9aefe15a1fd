//! Job files: how a server says that it has work running which no request shows.

use std::fs::{self, DirEntry};
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use crate::process::lineage;

/// A file that does not parse and is this young is taken to be in the middle of being written.
const BEING_WRITTEN: Duration = Duration::from_secs(1);
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Deserialize)]
struct JobFile {
    pid: u32,
    status: String,
    name: Option<String>,
}

/// The names of the jobs in `folder` that run in the process `child_pid` or its descendants.
pub(crate) fn list_jobs(folder: &Path, child_pid: u32) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| running_job(&entry, child_pid))
        .collect();
    names.sort();
    names
}

fn running_job(entry: &DirEntry, child_pid: u32) -> Option<String> {
    let stem = entry
        .file_name()
        .to_string_lossy()
        .strip_suffix(".json")?
        .to_owned();
    let metadata = fs::metadata(entry.path())
        .ok()
        .filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
    let bytes = fs::read(entry.path()).ok()?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    match serde_json::from_str::<JobFile>(&text) {
        Ok(job) if job.status == "running" && lineage(job.pid).contains(&child_pid) => {
            Some(job.name.unwrap_or(stem).chars().take(200).collect())
        }
        Err(error)
            if error.is_eof()
                && metadata.modified().ok()?.elapsed().unwrap_or_default() < BEING_WRITTEN =>
        {
            Some(stem)
        }
        _ => None,
    }
}
