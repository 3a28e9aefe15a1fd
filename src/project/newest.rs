//! Finds the file that was saved last, for those who keep no watcher.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::{Role, RootKind, Rules, Scope};

/// When the code that runs was last saved. Walks the whole scope.
pub(crate) fn newest_change(scope: &Scope) -> Option<SystemTime> {
    let runs = |role| matches!(role, Role::Code | Role::Output);
    let walked = newest(scope.clone(), Duration::MAX, runs).map(|(time, _)| time);
    let named = scope.files.iter().filter_map(|file| saved(file));
    named.chain(walked).max()
}

/// The time and the path of the newest file in `folder` that is code, or may be data or a document.
/// In a tree that takes longer than `timeout` to walk, the deepest files are left out.
pub(crate) fn newest_file(folder: &Path, timeout: Duration) -> Option<(SystemTime, PathBuf)> {
    let mut scope = Scope::empty(folder);
    scope.add_root(scope.cwd.clone(), RootKind::Project);
    newest(scope, timeout, |role| role != Role::Test)
}

fn newest(
    scope: Scope,
    timeout: Duration,
    counts: fn(Role) -> bool,
) -> Option<(SystemTime, PathBuf)> {
    let (began, roots, mut newest) = (Instant::now(), scope.roots.clone(), None);
    let mut rules = Rules::new(scope);
    let mut folders = VecDeque::from_iter(roots.iter().map(|root| (root, root.path.clone())));
    while let Some((root, folder)) = folders.pop_front() {
        rules.read_gitignores(root, &folder);
        for path in fs::read_dir(&folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
        {
            if folder != root.path && began.elapsed() > timeout {
                return newest;
            } else if !path.is_dir() {
                let time = rules
                    .role(root, &path)
                    .filter(|it| counts(*it))
                    .and_then(|_| saved(&path));
                newest = newest.max(time.map(|time| (time, path)));
            } else if !path.is_symlink() && rules.admits_folder(root, &path) {
                folders.push_back((root, path));
            }
        }
    }
    newest
}

/// A time in the future tells nothing.
fn saved(file: &Path) -> Option<SystemTime> {
    let time = fs::metadata(file).ok()?.modified().ok()?;
    (time <= SystemTime::now()).then_some(time)
}
