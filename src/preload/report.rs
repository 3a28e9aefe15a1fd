//! Reads the file to which a child's preload appends.
//!
//! A record is `KIND PID VERSION PATH`, ended by a NUL. VERSION is `MTIME_NS:SIZE` as the process
//! found the file just before using it, or `-` if there was none. A record is written before the
//! use, so whoever has seen a later change to the file can also see the record. `warm.rs`
//! has the records of warm starts.
//!
//! A path gets one record of each kind. A read, write or append is recorded again if the file has
//! changed since, up to [`MAX_REPEATS`] times.
//!
//! The scripts bound the file's size by giving up the least telling kinds first: `found` and `list`
//! at 1 MiB, `read` at 2, what writes at 4, and `module` at 7.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use super::warm::Warmup;
use crate::files::private;
use crate::process;

/// After this many records of one use of a path, more uses go unreported.
pub(crate) const MAX_REPEATS: usize = 20;
const LOOKS_STOP_AT: u64 = 1 << 20;
const READS_STOP_AT: u64 = 2 << 20;
/// Only something other than the scripts can have made the file so long.
const MAX_REPORT_BYTES: u64 = 8 << 20;
const TOO_MANY_FILES: &str = "the server uses too many files";

#[derive(Debug, PartialEq)]
pub(crate) enum Record {
    Used(Used),
    /// The process imports installed packages from this folder.
    Packages(PathBuf),
    /// It has read installed code in this folder.
    Installed(PathBuf),
    /// It has given this script to a program that it started.
    Script(PathBuf),
    /// The process started this program.
    Spawned(PathBuf),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Used {
    pub(crate) how: Use,
    pub(crate) path: PathBuf,
    /// `None` if there was no such file.
    pub(crate) version: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Use {
    Module,
    Read,
    List,
    /// The process has only seen that the path exists.
    Found,
    /// It has looked for the path, or tried to use it, and found nothing.
    Missed,
    /// It makes, replaces, changes or removes the path.
    Write,
    Append,
    /// Native code has opened the file, and reads and writes it with no further record.
    Database,
}

impl Use {
    pub(crate) fn may_write(self) -> bool {
        matches!(self, Self::Write | Self::Append | Self::Database)
    }
}

/// Tells one state of a file from the next. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Version {
    modified: u128,
    size: u64,
}

impl Version {
    pub(crate) fn of(metadata: &Metadata) -> Option<Self> {
        let modified = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(Self {
            modified: modified.as_nanos(),
            size: metadata.len(),
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let (modified, size) = text.split_once(':')?;
        Some(Self {
            modified: modified.parse().ok()?,
            size: size.parse().ok()?,
        })
    }
}

/// One child's report. The file is removed when this is dropped.
pub(crate) struct Report {
    pub(crate) path: PathBuf,
    bytes_read: u64,
    /// The start of a record whose end has not been read.
    unfinished: Vec<u8>,
    /// The processes that run the project's code. A launcher's records are left out.
    pub(crate) servers: Vec<u32>,
    /// Why some records may be missing.
    flaw: Option<&'static str>,
    /// The records that have been read from the file, and not yet taken.
    records: Vec<Record>,
    pub(crate) warmup: Warmup,
}

impl Report {
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        private::file_options()
            .write(true)
            .truncate(true)
            .open(&path)?;
        Ok(Self::unread(path))
    }

    fn unread(path: PathBuf) -> Self {
        Self {
            path,
            bytes_read: 0,
            unfinished: Vec::new(),
            servers: Vec::new(),
            flaw: None,
            records: Vec::new(),
            warmup: Warmup::default(),
        }
    }

    /// The memory that its servers take.
    pub(crate) fn resident_bytes(&self) -> u64 {
        let servers = self.servers.iter();
        servers
            .filter_map(|pid| process::resident_bytes(*pid))
            .sum()
    }

    /// Why some records may be missing, as of the last read.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        let is_cut_off = !self.unfinished.is_empty();
        self.flaw.or(is_cut_off.then_some("it is cut off"))
    }

    /// To be called when the server has answered. What it looks for from then on is no part of its start.
    pub(crate) fn on_answered(&mut self) {
        if self.bytes_read >= LOOKS_STOP_AT {
            self.flaw.get_or_insert(TOO_MANY_FILES);
        }
    }

    /// The records that have been added since the last call.
    pub(crate) fn read(&mut self) -> Vec<Record> {
        self.peek();
        std::mem::take(&mut self.records)
    }

    /// Every use so far, read again from the file. `None` if no server has reported.
    pub(crate) fn all_uses(&self) -> Option<Vec<Used>> {
        let mut again = Self::unread(self.path.clone());
        let records = again.read();
        // Dropping it must not remove the file.
        again.path = PathBuf::new();
        let used = |record| match record {
            Record::Used(used) => Some(used),
            _ => None,
        };
        (!again.servers.is_empty()).then(|| records.into_iter().filter_map(used).collect())
    }

    /// The records that have been added since the last read, which are left for [`Self::read`].
    pub(crate) fn peek(&mut self) -> &[Record] {
        let Ok(size) = fs::metadata(&self.path).map(|file| file.len()) else {
            self.flaw.get_or_insert("its file is gone");
            return &self.records;
        };
        if size < self.bytes_read {
            self.flaw.get_or_insert("it is cut off");
        } else if size > MAX_REPORT_BYTES {
            self.flaw.get_or_insert("it is too long");
            return &self.records;
        } else if size >= READS_STOP_AT {
            self.flaw.get_or_insert(TOO_MANY_FILES);
        }
        let mut bytes = std::mem::take(&mut self.unfinished);
        match self.read_up_to(size, &mut bytes) {
            Ok(count) => self.bytes_read += count as u64,
            Err(_) => self.flaw = Some("it cannot be read"),
        }
        let mut lines = bytes.split(|byte| *byte == 0);
        self.unfinished = lines.next_back().unwrap_or_default().to_vec();
        for line in lines {
            if self.parse(line).is_none() {
                self.flaw.get_or_insert("it is malformed");
            }
        }
        &self.records
    }

    /// The file is not kept open, since on Windows that can put off its removal.
    fn read_up_to(&self, size: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
        if size <= self.bytes_read {
            return Ok(0);
        }
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.bytes_read))?;
        file.take(size - self.bytes_read).read_to_end(bytes)
    }

    /// `None` if `line` is malformed.
    fn parse(&mut self, line: &[u8]) -> Option<()> {
        let mut fields = line.splitn(4, |byte| *byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (kind, pid, version) = (text()?, text()?.parse().ok()?, text()?);
        let path = path_from(fields.next()?)?;
        let is_servers = self.servers.contains(&pid);
        let used = |how: Use, path: PathBuf| {
            let version = Version::parse(version);
            let is_miss = version.is_none() && !how.may_write();
            let how = if is_miss { Use::Missed } else { how };
            path.is_absolute()
                .then_some(Record::Used(Used { how, path, version }))
        };
        let record = match kind {
            "server" => {
                self.servers.extend((!is_servers).then_some(pid));
                return Some(());
            }
            "partial" => {
                if is_servers {
                    self.flaw.get_or_insert("the preload cannot see everything");
                }
                return Some(());
            }
            "module" => used(Use::Module, path)?,
            "read" => used(Use::Read, path)?,
            "write" => used(Use::Write, path)?,
            "append" => used(Use::Append, path)?,
            "database" => used(Use::Database, path)?,
            "list" => used(Use::List, path)?,
            "found" => used(Use::Found, path)?,
            "packages" => Record::Packages(path),
            "installed" => Record::Installed(path),
            "script" => Record::Script(path),
            "spawn" => Record::Spawned(path),
            _ => return self.warmup.add(kind, &path.to_string_lossy()),
        };
        self.records.extend(is_servers.then_some(record));
        Some(())
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn path_from(bytes: &[u8]) -> Option<PathBuf> {
    #[cfg(unix)]
    {
        use std::os::unix::ffi::OsStrExt;
        Some(std::ffi::OsStr::from_bytes(bytes).into())
    }
    #[cfg(not(unix))]
    {
        let path = std::path::Path::new(str::from_utf8(bytes).ok()?);
        Some(dunce::simplified(path).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn report_of(bytes: &[u8]) -> (Report, Vec<Record>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let mut report = Report::create(folder.path().join("report")).unwrap();
        fs::write(&report.path, bytes).unwrap();
        let records = report.read();
        (report, records, folder)
    }

    #[test]
    fn a_launchers_records_are_left_out() {
        let (report, records, _folder) = report_of(b"spawn 1 - a\0server 2 - \0spawn 2 - b c\0");
        assert_eq!(records, [Record::Spawned("b c".into())]);
        assert_eq!((&report.servers[..], report.flaw()), (&[2][..], None));
    }

    #[test]
    fn a_record_that_arrives_in_pieces_is_a_flaw_only_until_it_ends() {
        let (mut report, records, _folder) = report_of(b"server 2 - \0spawn 2 - g");
        assert_eq!((records, report.flaw()), (vec![], Some("it is cut off")));
        let mut file = File::options().append(true).open(&report.path).unwrap();
        file.write_all(b"it\0").unwrap();
        assert_eq!(report.read(), [Record::Spawned("git".into())]);
        assert_eq!(report.flaw(), None);
    }

    #[test]
    fn junk_and_excess_are_flaws() {
        let long = vec![b'x'; MAX_REPORT_BYTES as usize + 1];
        for junk in [&b"\0"[..], b"\xff \0", b"read 1 - relative\0", &long] {
            assert!(report_of(junk).0.flaw().is_some());
        }
    }
}
