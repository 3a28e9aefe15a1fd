//! Saves on real folders, and what the watcher makes of them.

#[cfg(target_os = "linux")]
mod exact;
#[cfg(target_os = "linux")]
mod random;

use std::fs;
use std::time::SystemTime;

use super::*;
use crate::watch::WatchOptions;
use crate::watch::scratch::Scratch;

const PATIENCE: Duration = Duration::from_secs(30);
const NOTHING: [&str; 0] = [];

struct Watched {
    scratch: Scratch,
    watcher: Watcher,
}

impl Watched {
    fn new(scratch: Scratch, command: &str, options: &WatchOptions, events: Events) -> Self {
        let scope = scratch.infer("", command, options).unwrap();
        let watcher = Watcher::with_events(scope, events);
        Self { scratch, watcher }
    }

    fn python(files: &str, events: Events) -> Self {
        let scratch = Scratch::with(&format!("pyproject.toml server.py {files}"));
        Self::new(
            scratch,
            "python server.py",
            &WatchOptions::default(),
            events,
        )
    }

    /// Runs the walk that is under way, or else a new rescan, to its end.
    fn rescan(&mut self) -> Vec<WatchEvent> {
        self.watcher.next_rescan.as_mut().reset(Instant::now());
        let mut events = Vec::new();
        loop {
            self.watcher.take_events();
            self.watcher.walk_a_slice();
            events.extend(self.watcher.report());
            if !self.watcher.is_walking() {
                return events;
            }
        }
    }

    async fn until_changed(&mut self, file: &str) {
        let wait = async { while !changed(self.watcher.next().await).iter().any(|f| f == file) {} };
        tokio::time::timeout(PATIENCE, wait).await.unwrap();
    }

    fn set_modified(&self, file: &str, time: SystemTime) {
        let file = fs::File::options()
            .write(true)
            .open(self.scratch.path(file));
        file.unwrap().set_modified(time).unwrap();
    }

    /// Rewrites `file` in a way that neither its size nor its modification time shows.
    fn rewrite_unnoticeably(&self, file: &str, text: &str) {
        let before = fs::metadata(self.scratch.path(file)).unwrap();
        assert_eq!(before.len(), text.len() as u64);
        self.scratch.write(file, text);
        self.set_modified(file, before.modified().unwrap());
    }
}

fn changed(events: Vec<WatchEvent>) -> Vec<String> {
    let files = events.into_iter().flat_map(|event| match event {
        WatchEvent::Changed { files, .. } => files,
        _ => Vec::new(),
    });
    files.map(|file| file.replace('\\', "/")).collect()
}

/// Waits until a file written from now on has a later timestamp than those written so far.
fn next_tick() {
    let now = snapshot::now();
    while snapshot::file_clock() <= now {
        std::thread::yield_now();
    }
}

#[tokio::test]
async fn a_rescan_alone_finds_each_kind_of_change_once() {
    let mut watched = Watched::python("lib/edited.py lib/removed.py gone/a.py", Events::none());
    watched.scratch.write("lib/edited.py", "new");
    watched.scratch.write("new/deep/added.py", "");
    watched.scratch.write("data.json", "{}");
    fs::remove_file(watched.scratch.path("lib/removed.py")).unwrap();
    fs::remove_dir_all(watched.scratch.path("gone")).unwrap();
    let mut found = changed(watched.rescan());
    found.sort();
    assert_eq!(
        found,
        [
            "gone/a.py",
            "lib/edited.py",
            "lib/removed.py",
            "new/deep/added.py"
        ]
    );
    assert_eq!(changed(watched.rescan()), NOTHING);
}

#[tokio::test]
async fn polling_sees_a_rewrite_of_the_same_size_and_time() {
    let mut watched = Watched::python("", Events::none());
    watched.scratch.write("helper.py", "v0");
    watched.rescan();
    for version in 1..10 {
        watched.rewrite_unnoticeably("helper.py", &format!("v{version}"));
        assert_eq!(changed(watched.rescan()), ["helper.py"]);
    }
}

#[tokio::test]
async fn polling_runs_by_itself_and_says_how_often() {
    let poll = Some(Duration::from_millis(10));
    let options = WatchOptions {
        poll,
        ..WatchOptions::default()
    };
    let mut watched = Watched::new(
        Scratch::with("a.py b.py"),
        "python a.py",
        &options,
        Events::none(),
    );
    let expected = Coverage {
        roots: vec![watched.scratch.root.display().to_string()],
        files: 2,
        freshness: "within 10ms".to_owned(),
        note: None,
    };
    assert_eq!(
        watched.watcher.next().await,
        [WatchEvent::Coverage(expected)]
    );
    watched.scratch.write("b.py", "new");
    watched.until_changed("b.py").await;
}

#[tokio::test]
async fn without_events_the_barrier_still_checks_the_script() {
    let mut watched = Watched::python("", Events::none());
    watched.scratch.write("server.py", "new");
    assert_eq!(changed(watched.watcher.check()), ["server.py"]);
}

#[tokio::test]
async fn portable_events_find_changes_with_no_rescan() {
    let mut watched = Watched::python("lib/a.py", Events::portable());
    watched
        .watcher
        .next_rescan
        .as_mut()
        .reset(Instant::now() + 2 * PATIENCE);
    for file in ["lib/a.py", "server.py", "new/b.py"] {
        watched.scratch.write(file, "new");
        watched.until_changed(file).await;
    }
    assert_ne!(watched.watcher.current_coverage().freshness, "exact");
}

#[tokio::test]
async fn edits_during_the_first_walk_are_found() {
    let folders: String = (0..200).map(|n| format!("a/{n}/x.py ")).collect();
    let scratch = Scratch::with(&format!(
        "server.py {folders} a/0/b/edit.py a/0/c/keep.py a/0/c/remove.py a/0/d/x.py"
    ));
    next_tick();
    let mut watched = Watched::new(
        scratch,
        "python server.py",
        &WatchOptions::default(),
        Events::native(),
    );
    assert!(!watched.watcher.tree.is_done(Pass::First));
    watched.scratch.write("a/0/b/edit.py", "new");
    watched.scratch.write("a/0/d/__pycache__/x.pyc", "");
    fs::remove_file(watched.scratch.path("a/0/c/remove.py")).unwrap();
    let mut found = changed(watched.rescan());
    found.sort();
    assert_eq!(found, ["a/0/b/edit.py", "a/0/c"]);
    assert_eq!(watched.watcher.current_coverage().files, 204);
}

#[tokio::test]
async fn a_changed_python_file_loses_only_its_own_bytecode() {
    let cached = [
        "a.cpython-312.pyc",
        "a.cpython-313.opt-1.pyc",
        "ab.cpython-312.pyc",
    ];
    let cached = cached.map(|name| format!("__pycache__/{name}"));
    let mut watched = Watched::python(&format!("a.py {}", cached.join(" ")), Events::none());
    watched.scratch.write("a.py", "new");
    watched.rescan();
    assert_eq!(
        cached.map(|file| watched.scratch.path(&file).exists()),
        [false, false, true]
    );
}

#[tokio::test]
async fn a_command_with_no_local_code_says_so() {
    let mut watched = Watched::new(
        Scratch::with(""),
        "uvx x",
        &WatchOptions::default(),
        Events::none(),
    );
    let [WatchEvent::Coverage(coverage)] = &watched.watcher.next().await[..] else {
        panic!("expected only the coverage");
    };
    assert!(coverage.note.as_ref().unwrap().contains("--watch"));
}
