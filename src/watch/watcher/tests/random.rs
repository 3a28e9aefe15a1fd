//! Random bursts of file operations, checked against what is on disk afterwards.

use std::collections::BTreeMap;
use std::path::Path;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::watch::kinds;

#[derive(Clone, Debug)]
enum Operation {
    Write(&'static str),
    Remove(&'static str),
    Rename(&'static str, &'static str),
}

fn operation() -> impl Strategy<Value = Operation> {
    let file = || {
        proptest::sample::select(
            &[
                "x.py",
                "a/x.py",
                "a/y.py",
                "a/b/x.py",
                "b/x.py",
                "a/x.tmp",
                ".h/x.py",
                ".h/b/y.py",
            ][..],
        )
    };
    let folder = || proptest::sample::select(&["a", "b", "a/b", "b/b", ".h"][..]);
    prop_oneof![
        3 => file().prop_map(Operation::Write),
        1 => prop_oneof![file(), folder()].prop_map(Operation::Remove),
        1 => (file(), file()).prop_map(|(from, to)| Operation::Rename(from, to)),
        2 => (folder(), folder()).prop_map(|(from, to)| Operation::Rename(from, to)),
    ]
}

/// The text of each Python file that is not hidden.
fn sources(root: &Path) -> BTreeMap<PathBuf, String> {
    let paths = ignore::Walk::new(root).map(|entry| entry.unwrap().into_path());
    let files = paths.filter(|path| kinds::extension(path) == "py");
    files
        .map(|file| (file.clone(), fs::read_to_string(file).unwrap()))
        .collect()
}

async fn run(bursts: Vec<Vec<Operation>>) {
    let mut watched = Watched::python("", Events::native());
    let mut writes = 0;
    for burst in bursts {
        let (scratch, before) = (&watched.scratch, sources(&watched.scratch.root));
        for operation in burst {
            // Many of these fail, which is one more thing that can happen.
            match operation {
                Operation::Write(file) => {
                    writes += 1;
                    scratch.write(file, &format!("{writes:04}"));
                }
                Operation::Remove(path) => {
                    let path = scratch.path(path);
                    let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
                }
                Operation::Rename(from, to) => {
                    drop(fs::rename(scratch.path(from), scratch.path(to)))
                }
            }
        }
        let after = sources(&scratch.root);
        let events = watched.watcher.check();
        let reported = watched.reload_for(events);
        for file in before.keys().chain(after.keys()) {
            let name = watched.watcher.scanner.index().scope().display(file);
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

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_barrier_reports_every_difference(
        bursts in prop::collection::vec(prop::collection::vec(operation(), 1..8), 1..30),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(run(bursts));
    }
}
