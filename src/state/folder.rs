//! The folder that holds all state, and the private folder of each proxy in it.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{Path, PathBuf};

use crate::files::{paths, private};

/// The folder that holds all state, made private to this user. `XDG_STATE_HOME` is not consulted:
/// clients strip it, and the proxy and the commands must agree.
pub(crate) fn state_root() -> io::Result<PathBuf> {
    let root = root_path().ok_or_else(|| io::Error::other("there is no home folder; set HOME"))?;
    let in_context =
        |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", root.display()));
    private::create_folder(&root)
        .and_then(|()| secure(&root))
        .map_err(in_context)?;
    Ok(root)
}

/// The file that the proxies of one project lock while they build.
pub(crate) fn build_lock_file(project_root: &Path) -> io::Result<PathBuf> {
    let project = BuildHasherDefault::<DefaultHasher>::default().hash_one(project_root);
    Ok(state_root()?.join(format!("build-{project:016x}.lock")))
}

/// Where `init` keeps what `--undo` needs for the subject that has this hash.
pub(crate) fn undo_record_file(subject: u64) -> Option<PathBuf> {
    Some(root_path()?.join(format!("undo-{subject:016x}.json")))
}

fn root_path() -> Option<PathBuf> {
    // Windows keeps no `HOME` of its own, so one that is set was set on purpose.
    let home = std::env::var_os("HOME").map(PathBuf::from);
    let mut root = (home.filter(|it| it.is_absolute())).or_else(std::env::home_dir)?;
    root.extend([".local", "state", "mcp-reload"]);
    Some(root)
}

/// One process's folder, named for its pid.
#[derive(Clone, Debug, Default)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    /// Makes this process's folder, clearing out that of any earlier process with its pid.
    pub(crate) fn create() -> io::Result<Self> {
        let (root, pid) = (state_root()?, std::process::id());
        let mut folder = Self(root.join(pid.to_string()));
        // Containers that share a home folder do not share pids.
        for twin in 2.. {
            if !folder.is_locked() {
                break;
            }
            folder = Self(root.join(format!("{pid}-{twin}")));
        }
        folder.remove();
        private::create_folder(&folder.jobs())?;
        Ok(folder)
    }

    /// Every folder there is, alive or dead.
    pub(super) fn all() -> Vec<Self> {
        let root = root_path().filter(|root| secure(root).is_ok());
        let entries = root.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let folders = entries.map(|entry| Self(entry.path()));
        folders.filter(|folder| folder.pid().is_some()).collect()
    }

    /// Makes the folder if it is missing, and marks it as a live process's for as long as the
    /// returned file is open. Unlike a pid, a lock cannot be inherited by chance.
    pub(crate) fn lock(&self) -> io::Result<File> {
        private::create_folder(&self.0)?;
        let file = File::create(self.0.join("lock"))?;
        file.lock()?;
        Ok(file)
    }

    /// Makes what is missing of a live proxy's folder. Returns a new lock if the old one was deleted.
    pub(crate) fn restore_if_deleted(&self) -> Option<File> {
        if !self.jobs().exists() {
            private::create_folder(&self.jobs()).ok()?;
        }
        if self.0.join("lock").exists() {
            None
        } else {
            self.lock().ok()
        }
    }

    pub(crate) fn is_locked(&self) -> bool {
        File::open(self.0.join("lock"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }

    pub(crate) fn state_file(&self) -> PathBuf {
        self.0.join("reload.json")
    }

    pub(crate) fn jobs(&self) -> PathBuf {
        self.0.join("jobs")
    }

    /// The live log: its older half, and then the one being written.
    pub(crate) fn logs(&self) -> [PathBuf; 2] {
        ["live.old.log", "live.log"].map(|name| self.0.join(name))
    }

    /// What the hook has already said.
    pub(crate) fn hook_memory(&self) -> PathBuf {
        self.0.join("hook.json")
    }

    pub(super) fn pid(&self) -> Option<u32> {
        paths::name(&self.0).split('-').next()?.parse().ok()
    }
}

/// Refuses another user's folder, and closes one's own to others.
#[cfg(unix)]
fn secure(root: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let metadata = fs::metadata(root)?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        let why = "it belongs to another user";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
    }
    if metadata.mode() & 0o077 != 0 {
        fs::set_permissions(root, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// A user's profile is already private.
#[cfg(windows)]
fn secure(root: &Path) -> io::Result<()> {
    fs::metadata(root).map(drop)
}
