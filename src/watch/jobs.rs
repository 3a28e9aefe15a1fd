//! Job files: how a server says that it has work running which no request shows.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use crate::files::text_file;
use crate::process::is_in_tree;

/// A file that does not parse and is this young is taken to be in the middle of being written.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct JobFile {
    pid: u32,
    status: String,
    name: Option<String>,
}

pub(crate) struct JobFiles {
    folder: PathBuf,
    /// The files that were running at the last look. While one still is, the rest need no reading.
    running: Vec<PathBuf>,
}

impl JobFiles {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            running: Vec::new(),
        }
    }

    /// The names of jobs that run in the tree of the process `child_pid`. None means that none does.
    pub(crate) fn list_jobs(&mut self, child_pid: u32) -> Vec<String> {
        let if_running = |path: PathBuf| Some((running_job(&path, child_pid)?, path));
        let mut jobs: Vec<(String, PathBuf)> =
            self.running.drain(..).filter_map(if_running).collect();
        if jobs.is_empty() {
            let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
            jobs.extend(entries.map(|entry| entry.path()).filter_map(if_running));
            jobs.sort();
        }
        let names;
        (names, self.running) = jobs.into_iter().unzip();
        names
    }
}

fn running_job(path: &Path, child_pid: u32) -> Option<String> {
    let stem = path
        .file_name()?
        .to_string_lossy()
        .strip_suffix(".json")?
        .to_owned();
    let metadata = fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    let text = text_file::start(path, MAX_FILE_BYTES);
    match serde_json::from_str::<JobFile>(&text) {
        Ok(job) if job.status == "running" && is_in_tree(job.pid, child_pid) => {
            Some(job.name.unwrap_or(stem).chars().take(200).collect())
        }
        Err(error)
            if error.is_eof()
                && metadata.modified().ok()?.elapsed().unwrap_or_default() < WRITE_TIMEOUT =>
        {
            Some(stem)
        }
        _ => None,
    }
}
