//! Saves on real folders, and what the watcher makes of them.

#[cfg(target_os = "linux")]
mod exact;
mod portable;
#[cfg(unix)]
mod random;
mod reported;
mod table;
mod unreported;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::coverage::Freshness;
use super::events::Events;
use super::*;
use crate::files::paths;
use crate::project::WatchOptions;
use crate::project::scratch::Scratch;

const PATIENCE: Duration = Duration::from_secs(30);
const NOTHING: [&str; 0] = [];

struct Watched {
    scratch: Scratch,
    watcher: Watcher,
    generation: u64,
    oldest: u64,
    /// The files in the last list of unreloaded ones.
    unreloaded: Vec<String>,
    /// Where the newest server's preload would write.
    report: Option<PathBuf>,
}

impl Watched {
    fn new(scratch: Scratch, command: &str, options: &WatchOptions, events: Events) -> Self {
        // A file from the same tick as a start may be newer than it, and so counts as changed.
        next_tick();
        let scope = scratch.infer("", command, options).unwrap();
        let preload = scratch.root.with_file_name("preload");
        let mut watched = Self {
            watcher: Watcher::with_events(scope, Some(preload), events),
            scratch,
            generation: 0,
            oldest: 1,
            unreloaded: Vec::new(),
            report: None,
        };
        watched.reload();
        watched
    }

    fn spawn(&mut self) {
        self.generation += 1;
        let mut environment = self
            .watcher
            .spawning(Generation(self.generation), true)
            .into_iter();
        let report = environment.find(|(name, _)| *name == "MCP_RELOAD_REPORT");
        self.report = report.map(|(_, path)| path.into());
    }

    fn tell(&mut self, event: ChildEvent) {
        self.watcher.on_child(Generation(self.generation), event);
    }

    /// Has the newest server take over from all the others.
    fn swap(&mut self) {
        self.tell(ChildEvent::Serving);
        for old in self.oldest..self.generation {
            self.watcher.on_child(Generation(old), ChildEvent::Stopped);
            self.watcher.on_child(Generation(old), ChildEvent::Gone);
        }
        self.oldest = self.generation;
        self.unreloaded.clear();
    }

    fn reload(&mut self) {
        self.spawn();
        self.swap();
    }

    /// The changed files in `events`, for which the server is reloaded as the proxy would.
    fn reload_for(&mut self, events: Vec<WatchEvent>) -> Vec<String> {
        let files = changed(events);
        if !files.is_empty() {
            self.reload();
        }
        files
    }

    /// What the barrier reports, coverage aside, in one line.
    fn outcome(&mut self) -> String {
        let words = self.watcher.check().into_iter().filter_map(|event| {
            Some(match event {
                WatchEvent::Changed { .. } => format!("reload {}", changed(vec![event]).join(" ")),
                WatchEvent::EditedIn(tree) => format!("edited in {}", tree.display()),
                WatchEvent::Reverted => "reverted".to_owned(),
                WatchEvent::Unreloaded(files) => self.news_among(files)?,
                WatchEvent::Unbuilt(Some(Unbuilt::NewerThanOutput { source })) => {
                    format!("unbuilt {source}")
                }
                WatchEvent::Unbuilt(_) | WatchEvent::Coverage(_) | WatchEvent::Spare(..) => {
                    return None;
                }
            })
        });
        Vec::from_iter(words).join("; ").trim().replace('\\', "/")
    }

    /// How the list of unreloaded files differs from the last.
    fn news_among(&mut self, files: Vec<UnreloadedFile>) -> Option<String> {
        let names = files.iter().map(|it| it.name.clone()).collect();
        let before = std::mem::replace(&mut self.unreloaded, names);
        let gone = before.iter().filter(|it| !self.unreloaded.contains(it));
        let news = files
            .iter()
            .filter(|it| it.is_news || !before.contains(&it.name));
        let words = Vec::from_iter(
            gone.map(|name| format!("withdrawn {name}"))
                .chain(news.map(|it| format!("{:?} {}", it.reason, it.name))),
        );
        (!words.is_empty()).then(|| words.join("; "))
    }

    /// Saves a file as editors do, by renaming, and gives the outcome.
    fn save(&mut self, file: &str, text: &str) -> String {
        self.scratch.write(&format!("{file}.tmp"), text);
        fs::rename(
            self.scratch.path(&format!("{file}.tmp")),
            self.scratch.path(file),
        )
        .unwrap();
        self.outcome()
    }

    fn coverage(&self) -> Coverage {
        let (disk, server) = (&self.watcher.disk, self.watcher.roster.current());
        survey::coverage(
            disk,
            survey::count(&disk.tree, server),
            server.map(|it| &it.usage),
        )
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
        self.watcher.disk.scan_after(Duration::ZERO);
        let mut events = Vec::new();
        loop {
            self.watcher.disk.work();
            self.watcher.update(true);
            events.append(&mut self.watcher.outbox);
            if !self.watcher.disk.has_work() {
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
    let in_use = files.filter(|file| file.is_in_use);
    in_use.map(|file| file.name.replace('\\', "/")).collect()
}

/// Many more folders than a request has time to check.
fn many_folders() -> String {
    (0..1600).map(|n| format!("a/{n}/x.py ")).collect()
}

/// Waits until a file written from now on has a later timestamp than those written so far.
fn next_tick() {
    let now = print::now();
    while print::file_clock() <= now {
        std::thread::yield_now();
    }
}

#[tokio::test]
async fn a_rescan_alone_finds_each_kind_of_change_once() {
    let mut watched = Watched::python("lib/edited.py lib/removed.py gone/a.py", Events::default());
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
    let mut watched = Watched::python("", Events::default());
    watched.scratch.write("helper.py", "v0");
    watched.rescan();
    watched.reload();
    for version in 1..10 {
        watched.rewrite_unnoticeably("helper.py", &format!("v{version}"));
        assert_eq!(changed(watched.rescan()), ["helper.py"]);
    }
}

#[tokio::test]
async fn polling_runs_by_itself() {
    let poll = Some(Duration::from_millis(10));
    let options = WatchOptions {
        poll,
        ..WatchOptions::default()
    };
    let mut watched = Watched::new(
        Scratch::with("a.py b.py"),
        "python a.py",
        &options,
        Events::default(),
    );
    assert_eq!(watched.coverage().files, 2);
    watched.scratch.write("b.py", "new");
    watched.until_changed("b.py").await;
}

#[tokio::test]
async fn without_synchronous_events_the_barrier_checks_every_file() {
    for events in [Events::default(), Events::portable()] {
        let mut watched = Watched::python("lib/a.py", events);
        for (round, file) in ["server.py", "lib/a.py", "new/b.py"]
            .repeat(10)
            .iter()
            .enumerate()
        {
            watched.scratch.write(file, &format!("{round:02}"));
            assert_eq!(watched.outcome(), format!("reload {file}"));
            watched.reload();
            assert_eq!(watched.outcome(), "", "one save is one change");
        }
        assert_eq!(watched.coverage().freshness, Freshness::Exact);
    }
}

#[tokio::test]
async fn past_the_budget_the_script_and_recent_files_are_checked_and_the_delay_is_told() {
    let mut watched = Watched::python(&many_folders(), Events::default());
    watched.rescan();
    watched.scratch.write("a/599/x.py", "v1");
    let events = watched.rescan();
    watched.reload_for(events);
    assert!(matches!(watched.coverage().freshness, Freshness::Within(_)));
    watched.scratch.write("a/599/x.py", "v2");
    assert_eq!(
        watched.save("server.py", "v2"),
        "reload a/599/x.py server.py"
    );
}

#[tokio::test]
async fn portable_events_find_changes_with_no_rescan() {
    let mut watched = Watched::python("lib/a.py", Events::portable());
    watched.watcher.disk.scan_after(2 * PATIENCE);
    for file in ["lib/a.py", "server.py", "new/b.py"] {
        watched.scratch.write(file, "new");
        watched.until_changed(file).await;
    }
}

#[tokio::test]
async fn edits_during_the_first_walk_are_found() {
    let folders: String = (0..400).map(|n| format!("a/{n}/x.py ")).collect();
    let scratch = Scratch::with(&format!(
        "server.py {folders} a/0/b/edit.py a/0/c/keep.py a/0/c/remove.py a/0/d/x.py"
    ));
    let mut watched = Watched::new(
        scratch,
        "python server.py",
        &WatchOptions::default(),
        Events::native(),
    );
    assert!(!watched.watcher.disk.is_scanned());
    watched.scratch.write("a/0/b/edit.py", "new");
    watched.scratch.write("a/0/d/__pycache__/x.pyc", "");
    fs::remove_file(watched.scratch.path("a/0/c/remove.py")).unwrap();
    let mut found = changed(watched.rescan());
    found.sort();
    assert_eq!(found, ["a/0/b/edit.py", "a/0/c"]);
    assert_eq!(watched.coverage().files, 404);
}

#[tokio::test]
async fn a_changed_python_file_loses_only_its_own_bytecode() {
    let cached = [
        "a.cpython-312.pyc",
        "a.cpython-313.opt-1.pyc",
        "ab.cpython-312.pyc",
    ];
    let cached = cached.map(|name| format!("__pycache__/{name}"));
    let mut watched = Watched::python(&format!("a.py {}", cached.join(" ")), Events::default());
    watched.scratch.write("a.py", "new");
    watched.rescan();
    // The old server may write bytecode for the old text until it is gone.
    watched.spawn();
    watched.scratch.write(&cached[0], "");
    watched.spawn();
    assert_eq!(
        cached.map(|file| watched.scratch.path(&file).exists()),
        [false, false, true]
    );
}

#[tokio::test]
async fn bytecode_that_is_kept_elsewhere_is_removed_too() {
    let scratch = Scratch::with("server.py a.py");
    let below_prefix = scratch.root.components().filter_map(|part| match part {
        std::path::Component::Normal(name) => name.to_str(),
        _ => None,
    });
    let cached = format!(
        "../cache/{}/a.cpython-39.pyc",
        Vec::from_iter(below_prefix).join("/")
    );
    scratch.write(&cached, "");
    let command = "env PYTHONPYCACHEPREFIX=../cache python server.py";
    let mut watched = Watched::new(
        scratch,
        command,
        &WatchOptions::default(),
        Events::portable(),
    );
    assert_eq!(watched.save("a.py", "new"), "reload a.py");
    watched.spawn();
    assert!(!watched.scratch.path(&cached).exists());
}

#[tokio::test]
async fn a_command_with_no_local_code_says_so() {
    let mut watched = Watched::new(
        Scratch::with(""),
        "uvx x",
        &WatchOptions::default(),
        Events::default(),
    );
    let [WatchEvent::Coverage(coverage)] = &watched.watcher.next().await[..] else {
        panic!("expected only the coverage");
    };
    assert!(coverage.note.as_ref().unwrap().contains("--watch"));
}
