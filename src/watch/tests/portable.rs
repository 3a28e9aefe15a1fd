//! The file events of macOS and Windows, which come late and say little.

use super::*;

#[tokio::test]
async fn a_package_that_watch_names_gets_events() {
    let options = WatchOptions {
        watch: vec!["node_modules/x".into()],
        ..WatchOptions::default()
    };
    let files = ["node_modules/x/a.js", "node_modules/x/lib/b.js"];
    let scratch = Scratch::with(&files.join(" "));
    let mut watched = Watched::new(scratch, "npx x", &options, Events::portable());
    watched.rescan();
    watched.watcher.disk.scan_after(2 * PATIENCE);
    for file in files {
        watched.scratch.write(file, "new");
        watched.until_changed(file).await;
    }
}

#[tokio::test]
async fn past_the_budget_the_delay_is_that_of_an_event_and_not_of_a_rescan() {
    let mut watched = Watched::python(&many_folders(), Events::portable());
    watched.rescan();
    assert_eq!(watched.coverage().freshness.to_string(), "within 500ms");
}

#[tokio::test]
async fn the_end_of_an_old_server_opens_no_file_that_may_be_being_saved() {
    let mut watched = Watched::python("lib/a.py", Events::portable());
    let _ = watched.outcome();
    watched.spawn();
    watched.scratch.write("lib/a.py", "half");
    watched.swap();
    let entry = &watched.watcher.disk.tree.entries[&watched.scratch.path("lib/a.py")];
    assert_eq!(entry.snapshot.hashed_size, Some(0));
}

#[cfg(unix)]
#[tokio::test]
async fn an_extended_attribute_is_no_change() {
    use rustix::fs::{XattrFlags, setxattr};

    for events in [Events::portable(), Events::native(), Events::default()] {
        let mut watched = Watched::python("a.py", events);
        next_tick();
        for file in ["a.py", "server.py"] {
            let path = watched.scratch.path(file);
            // Some file systems have none.
            let _ = setxattr(path, "user.tag", b"red", XattrFlags::empty());
            assert_eq!(watched.outcome(), "");
            assert_eq!(changed(watched.rescan()), NOTHING);
        }
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_folder_that_cannot_be_listed_is_named_for_as_long_as_that_lasts() {
    use std::os::unix::fs::PermissionsExt;

    // Permissions then bind this thread even if it is root's.
    #[cfg(target_os = "linux")]
    {
        let mut sets = rustix::thread::capabilities(None).unwrap();
        sets.effective = rustix::thread::CapabilitySet::empty();
        rustix::thread::set_capabilities(None, sets).unwrap();
    }
    let mut watched = Watched::python("", Events::default());
    watched.scratch.write("shut/a.py", "");
    let folder = watched.scratch.path("shut");
    let set_mode = |mode| fs::set_permissions(&folder, PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o300);
    assert_eq!(changed(watched.rescan()), NOTHING);
    let note = watched.coverage().note;
    set_mode(0o700);
    assert!(note.unwrap().contains("shut cannot be listed"));
    assert_eq!(changed(watched.rescan()), ["shut/a.py"]);
    assert_eq!(watched.coverage().note, None);
}
