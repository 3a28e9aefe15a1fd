//! Random bursts of file operations, checked against what is on disk afterwards.

use std::collections::BTreeMap;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::watch::disk::Disk;

#[derive(Clone, Debug)]
enum Operation {
    Write(&'static str),
    Remove(&'static str),
    Rename(&'static str, &'static str),
    Link(&'static str, &'static str),
    HardLink(&'static str, &'static str),
    Ignore(&'static str),
}

const FILES: &[&str] = &[
    "x.py",
    "a/x.py",
    "a/y.py",
    "a/b/x.py",
    "b/x.py",
    "a/x.tmp",
    ".h/x.py",
    ".h/b/y.py",
];
const FOLDERS: &[&str] = &["a", "b", "a/b", "b/b", ".h"];

fn saves_and_renames() -> impl Strategy<Value = Operation> {
    let (file, folder) = (|| select(FILES), || select(FOLDERS));
    prop_oneof![
        3 => file().prop_map(Operation::Write),
        1 => prop_oneof![file(), folder()].prop_map(Operation::Remove),
        1 => (file(), file()).prop_map(|(from, to)| Operation::Rename(from, to)),
        2 => (folder(), folder()).prop_map(|(from, to)| Operation::Rename(from, to)),
    ]
}

fn any_operation() -> impl Strategy<Value = Operation> {
    let (file, folder) = (|| select(FILES), || select(FOLDERS));
    let rules = select(&["", "b/", "y.py"][..]);
    prop_oneof![
        10 => saves_and_renames(),
        1 => (file(), file()).prop_map(|(link, to)| Operation::Link(link, to)),
        2 => (folder(), folder()).prop_map(|(link, to)| Operation::Link(link, to)),
        1 => (file(), file()).prop_map(|(link, to)| Operation::HardLink(link, to)),
        1 => rules.prop_map(Operation::Ignore),
    ]
}

/// Many of these fail, which is one more thing that can happen.
fn apply(burst: Vec<Operation>, scratch: &Scratch, writes: &mut u32) {
    let path = |name| scratch.path(name);
    for operation in burst {
        *writes += 1;
        let _ = match operation {
            Operation::Write(file) => fs::create_dir_all(path(file).parent().unwrap())
                .and_then(|()| fs::write(path(file), format!("{writes:04}"))),
            Operation::Remove(it) => {
                fs::remove_dir_all(path(it)).or_else(|_| fs::remove_file(path(it)))
            }
            Operation::Rename(from, to) => fs::rename(path(from), path(to)),
            Operation::Link(link, to) => std::os::unix::fs::symlink(path(to), path(link)),
            Operation::HardLink(link, to) => fs::hard_link(path(to), path(link)),
            Operation::Ignore(rules) => fs::write(path(".gitignore"), rules),
        };
    }
}

/// The text of each Python file that is not hidden.
fn sources(root: &Path) -> BTreeMap<PathBuf, String> {
    let found = ignore::Walk::new(root).map(|entry| entry.unwrap().into_path());
    let files = found.filter(|path| paths::extension(path) == "py");
    files
        .map(|file| (file.clone(), fs::read_to_string(file).unwrap()))
        .collect()
}

async fn check_the_barrier(bursts: Vec<Vec<Operation>>) {
    let (mut watched, mut writes) = (Watched::python("", Events::native()), 0);
    for burst in bursts {
        let before = sources(&watched.scratch.root);
        apply(burst, &watched.scratch, &mut writes);
        let after = sources(&watched.scratch.root);
        let events = watched.watcher.check();
        let reported = watched.reload_for(events);
        for file in before.keys().chain(after.keys()) {
            let name = watched.watcher.disk.scope().display(file);
            assert!(
                before.get(file) == after.get(file) || reported.contains(&name),
                "missed {name}"
            );
        }
        assert_eq!(
            watched.coverage().files,
            after.len() + 1,
            "with the manifest"
        );
        assert_eq!(changed(watched.rescan()), NOTHING);
    }
}

/// The role and the print of each path that has a role, once a whole scan is over.
fn picture(disk: &mut Disk) -> BTreeMap<PathBuf, String> {
    disk.scan_after(Duration::ZERO);
    disk.work();
    while disk.has_work() {
        disk.work();
    }
    let with_role = disk.tree.entries.iter().filter_map(|(path, entry)| {
        Some((
            path.clone(),
            format!("{:?} {:?}", entry.role?, entry.snapshot.print()),
        ))
    });
    with_role.collect()
}

async fn check_the_picture(bursts: Vec<(Vec<Operation>, bool)>) {
    let scratch = Scratch::with("pyproject.toml server.py");
    let scope = scratch
        .infer("", "python server.py", &WatchOptions::default())
        .unwrap();
    let (mut disk, mut writes) = (Disk::new(scope.clone(), Events::native()), 0);
    for (burst, are_events_dropped) in bursts {
        apply(burst, &scratch, &mut writes);
        if are_events_dropped {
            disk.tree.events.drain();
        }
        disk.check();
    }
    let mut fresh = Disk::new(scope, Events::default());
    assert_eq!(picture(&mut disk), picture(&mut fresh));
}

fn block_on(test: impl Future<Output = ()>) {
    crate::process::runtime::block_on(test).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(40)
    })]

    #[test]
    fn the_barrier_reports_every_difference(bursts in vec(vec(saves_and_renames(), 1..8), 1..30)) {
        block_on(check_the_barrier(bursts));
    }

    #[test]
    fn whatever_events_are_dropped_a_rescan_gives_the_picture_of_a_fresh_scan(
        bursts in vec((vec(any_operation(), 1..8), any::<bool>()), 1..30),
    ) {
        block_on(check_the_picture(bursts));
    }
}
