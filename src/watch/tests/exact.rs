//! With inotify, the very next `check` has every save, and nothing else.

use super::*;

impl Watched {
    fn exact(files: &str, command: &str, options: &WatchOptions) -> Self {
        Self::new(Scratch::with(files), command, options, Events::native())
    }

    /// Checks that the barrier reports just `expected`, and that a rescan adds nothing.
    #[track_caller]
    fn expect(&mut self, expected: &str) {
        let expected: Vec<_> = expected.split_whitespace().collect();
        let events = self.watcher.check();
        assert_eq!(self.reload_for(events), expected);
        assert_eq!(changed(self.rescan()), NOTHING, "found only by a rescan");
    }

    #[track_caller]
    fn expect_watched(&mut self, files: &str) {
        for file in files.split_whitespace() {
            self.scratch.write(file, &self.generation.to_string());
            self.expect(file);
        }
    }

    #[track_caller]
    fn expect_unwatched(&mut self, files: &str) {
        for file in files.split_whitespace() {
            self.scratch.write(file, "new");
            self.expect("");
        }
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.scratch.path(from), self.scratch.path(to)).unwrap();
    }

    fn unbuilt(&mut self) -> Option<Option<Unbuilt>> {
        self.watcher
            .check()
            .into_iter()
            .find_map(|event| match event {
                WatchEvent::Unbuilt(source) => Some(source),
                _ => None,
            })
    }
}

fn python(files: &str) -> Watched {
    Watched::python(files, Events::native())
}

fn plain() -> WatchOptions {
    WatchOptions::default()
}

#[tokio::test]
async fn every_save_raises_the_stamp() {
    let mut watched = python("");
    watched.scratch.write("a.py", "0");
    watched.expect("a.py");
    for round in 0..100 {
        let before = watched.watcher.code_stamp;
        watched.rewrite_unnoticeably("a.py", &((round + 1) % 10).to_string());
        watched.expect("a.py");
        assert!(watched.watcher.code_stamp > before);
    }
}

#[tokio::test]
async fn events_wake_the_loop() {
    let mut watched = python("");
    watched.watcher.disk.scan_after(2 * PATIENCE);
    for round in 0..3 {
        watched.scratch.write("a.py", &round.to_string());
        watched.until_changed("a.py").await;
    }
    assert_eq!(watched.coverage().freshness, Freshness::Exact);
}

#[tokio::test]
async fn code_counts_and_data_does_not() {
    let mut watched = python("env/pyvenv.cfg");
    watched.expect_watched(
        "lib/a.ts ui/page.html .env .env.local uv.lock pyproject.toml tsconfig.build.json \
         src/deep/tools.json prompts/a.md src/build/a.py lib/templates/a.yaml",
    );
    watched.expect_unwatched(
        "state.json README.md server.log notes.db src/a.log .git/index .venv/a.py env/bin/a.py \
         node_modules/a/a.js __pycache__/a.pyc tests/a.py test_a.py lib/a.test.ts a_test.go \
         .#a.py a.py~ .a.py.swp .env.swp .env.example a.py.tmp.1 4913 src/a.egg-info/a.json",
    );
}

#[tokio::test]
async fn reading_and_linking_are_no_change_but_touching_is() {
    let mut watched = python("a.py");
    for file in ["a.py", "server.py"] {
        let path = watched.scratch.path(file);
        fs::read(&path).unwrap();
        let opened = fs::File::options().write(true).open(&path).unwrap();
        opened
            .set_times(fs::FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH))
            .unwrap();
        drop(opened);
        fs::hard_link(&path, path.with_extension("link")).unwrap();
        watched.expect("");
        watched.set_modified(file, SystemTime::UNIX_EPOCH);
        watched.expect(file);
    }
}

#[tokio::test]
async fn saves_by_rename_keep_being_seen() {
    let mut watched = python("a.py");
    for file in ["a.py", "server.py"].repeat(3) {
        watched
            .scratch
            .write("draft.tmp", &watched.generation.to_string());
        watched.rename("draft.tmp", file);
        watched.expect(file);
    }
}

#[tokio::test]
async fn folders_can_come_move_and_go() {
    let mut watched = python("");
    fs::create_dir(watched.scratch.path("empty")).unwrap();
    watched.expect("");
    watched.expect_watched("a/b/c/x.py a/b/c/x.py");
    watched.rename("a", "z");
    watched.expect("a/b/c/x.py z/b/c/x.py");
    watched.expect_watched("z/b/c/x.py");
    watched.scratch.write(".staged/b/c/x.py", "other");
    watched.rename("z", ".old");
    watched.rename(".staged", "z");
    watched.expect("z/b/c/x.py");
    watched.expect_unwatched(".old/b/c/x.py");
    watched.expect_watched("z/b/c/x.py");
    fs::remove_dir_all(watched.scratch.path("z")).unwrap();
    watched.expect("z/b/c/x.py");
}

#[tokio::test]
async fn a_root_can_be_removed_and_made_again() {
    let mut watched = Watched::exact("a/b/main.py", "python a/b/main.py", &plain());
    // As a server's cwd does, this keeps the kernel from reporting that the folders are gone.
    let _held = fs::File::open(watched.scratch.path("a/b")).unwrap();
    fs::remove_dir_all(watched.scratch.path("a/b")).unwrap();
    watched.expect("main.py");
    fs::remove_dir_all(watched.scratch.path("a")).unwrap();
    watched.expect("");
    watched.scratch.write("a/b/lib/x.py", "");
    watched.expect("lib/x.py");
    watched.rename("a", "moved");
    watched.scratch.write("a/b/main.py", "");
    watched.expect("lib/x.py main.py");
}

#[tokio::test]
async fn links_are_followed_and_can_be_pointed_elsewhere() {
    let scratch = Scratch::with("app/main.py one/x.py two/y.py single/z.py");
    scratch.link("app/lib", "../one");
    scratch.link("app/z.py", "../single/z.py");
    scratch.link("app/circle", ".");
    scratch.link("app/self.py", "self.py");
    scratch.link("one/back", "../app");
    let mut watched = Watched::new(scratch, "python app/main.py", &plain(), Events::native());
    watched.rescan();
    watched.scratch.write("one/x.py", "new");
    watched.scratch.write("single/draft", "other");
    watched.rename("single/draft", "single/z.py");
    let top = format!("{}/", watched.scratch.root.display());
    let expect = |watched: &mut Watched, expected: &str| {
        assert_eq!(watched.outcome().replace(&top, "../"), expected);
        watched.reload();
        assert_eq!(changed(watched.rescan()), NOTHING);
    };
    expect(&mut watched, "reload z.py ../one/x.py");
    watched.scratch.link("app/next", "../two");
    watched.rename("app/next", "app/lib");
    expect(&mut watched, "reload lib");
    watched.scratch.write("two/y.py", "new");
    expect(&mut watched, "reload ../two/y.py");
    fs::remove_dir_all(watched.scratch.path("two")).unwrap();
    expect(&mut watched, "reload lib ../two/y.py");
    watched.scratch.write("two/y.py", "");
    expect(&mut watched, "reload lib ../two/y.py");
    watched.scratch.link("app/next", "../one/x.py");
    watched.rename("app/next", "app/z.py");
    watched.expect("z.py");
    watched.expect_unwatched("single/z.py one/other.py");
}

#[tokio::test]
async fn a_linked_folder_in_the_scripts_path_can_be_pointed_elsewhere() {
    let scratch = Scratch::with("v1/main.py v2/main.py v2/lib.py");
    scratch.link("current", "v1");
    let mut watched = Watched::new(
        scratch,
        "python current/main.py",
        &plain(),
        Events::native(),
    );
    watched.scratch.link("next", "v2");
    watched.rename("next", "current");
    assert!(watched.outcome().ends_with("current"));
    watched.reload();
    assert_eq!(watched.save("v1/main.py", "new"), "");
    assert_eq!(watched.save("v2/lib.py", "new"), "reload lib.py");
}

#[tokio::test]
async fn a_binary_is_seen_when_it_appears_and_when_it_is_replaced() {
    let mut watched = Watched::exact("", "bin/debug/server", &plain());
    watched.expect_watched("bin/debug/server");
    watched.expect_unwatched("bin/debug/next");
    watched.rename("bin/debug/next", "bin/debug/server");
    watched.expect("bin/debug/server");
}

#[tokio::test]
async fn gitignore_applies_as_it_changes() {
    let mut watched = python("gen/a.py old.py");
    watched
        .scratch
        .write(".gitignore", "gen/\n*.gen.py\nserver.py\n.env\n");
    watched.scratch.write("lib/.gitignore", "!keep.gen.py\n");
    watched.expect("");
    watched.expect_unwatched("gen/a.py lib/a.gen.py");
    next_tick();
    watched.expect_watched("server.py .env lib/keep.gen.py");
    watched.scratch.write(".gitignore", "");
    watched.expect("");
    watched.expect_watched("gen/a.py lib/a.gen.py");
}

#[tokio::test]
async fn a_repository_above_the_project_can_ignore_part_of_it_but_not_all() {
    for (rules, expected) in [
        ("gen/", "a.py"),
        ("*", "a.py gen/a.py"),
        ("app/**", "a.py gen/a.py"),
    ] {
        let scratch = Scratch::with(".git/HEAD app/pyproject.toml app/main.py");
        scratch.write(".gitignore", rules);
        let mut watched = Watched::new(scratch, "python app/main.py", &plain(), Events::native());
        watched.scratch.write("app/a.py", "");
        watched.scratch.write("app/gen/a.py", "");
        watched.expect(expected);
    }
}

#[tokio::test]
async fn the_scripts_own_folder_counts_whatever_it_is_called() {
    let mut watched = Watched::exact(
        "package.json .tools/tests/main.js",
        "node .tools/tests/main.js",
        &plain(),
    );
    watched.expect_watched(".tools/tests/helper.js");
}

#[tokio::test]
async fn options_add_and_remove_files() {
    let options = WatchOptions {
        ignore: ["gen/", "./top.py", "*.pb.py", "!test_tool.py"]
            .map(String::from)
            .into(),
        ext: [".txt", "csv"].map(String::from).into(),
        own_files: vec!["src/trace.json".into()],
        ..plain()
    };
    let mut watched = Watched::exact("main.py", "python main.py", &options);
    watched.expect_watched("a.txt b.csv lib/top.py test_tool.py");
    watched.expect_unwatched("gen/a.py top.py lib/a.pb.py src/trace.json");

    let watch = vec!["tests/data.bin".into(), "prompts".into()];
    let options = WatchOptions { watch, ..plain() };
    let mut watched = Watched::exact(
        "main.py tests/data.bin prompts/a.md",
        "python main.py",
        &options,
    );
    watched.expect_watched("tests/data.bin prompts/a.md");
    watched.expect_unwatched("main.py tests/other.py");
}

#[tokio::test]
async fn a_build_output_triggers_in_place_of_its_sources() {
    let scratch = Scratch::with("package.json src/a.ts dist/index.js");
    scratch.write(".gitignore", "dist\n*.js\n");
    let mut watched = Watched::new(scratch, "node dist/index.js", &plain(), Events::native());
    assert_eq!(watched.unbuilt(), None);
    next_tick();
    assert_eq!(watched.save("scripts/try.ts", "new"), "");
    watched.scratch.write("src/a.ts", "new");
    assert_eq!(
        watched.watcher.check(),
        [WatchEvent::Unbuilt(Some(Unbuilt::NewerThanOutput {
            source: "src/a.ts".to_owned()
        }))]
    );
    watched.scratch.write("dist/lib/a.js", "new");
    assert_eq!(watched.unbuilt(), Some(None));
    watched.reload();
    watched.expect_unwatched("dist/memory.json");
    fs::remove_dir_all(watched.scratch.path("dist")).unwrap();
    watched.expect("dist/index.js dist/lib/a.js");
    watched.expect_watched("package.json dist/index.js dist/lib/a.js .env prompts/a.md");
}

#[tokio::test]
async fn an_edit_that_a_cached_copy_misses_is_told() {
    let mut watched = Watched::exact("pyproject.toml", "uvx --from . serve", &plain());
    assert!(watched.coverage().note.unwrap().contains("--with-editable"));
    watched.scratch.write("a.py", "new");
    assert_eq!(
        watched.unbuilt(),
        Some(Some(Unbuilt::CachedCopy {
            source: "a.py".to_owned()
        }))
    );
    watched.scratch.write("pyproject.toml", "new");
    assert_eq!(watched.unbuilt(), Some(None));

    let mut watched = Watched::exact(
        "pyproject.toml",
        "uvx --with-editable . --from . serve",
        &plain(),
    );
    watched.scratch.write("a.py", "new");
    assert_eq!(watched.unbuilt(), None);
}

#[tokio::test]
async fn with_a_build_its_output_never_triggers() {
    let options = WatchOptions {
        build: Some("tsc".to_owned()),
        ..plain()
    };
    let mut watched = Watched::exact("package.json", "node dist/index.js", &options);
    watched.expect_unwatched("dist/index.js dist/lib/a.js build/a.js");
    watched.expect_watched("src/a.ts src/plain.js");
    watched.expect_unwatched("src/a.js src/a.d.ts");
}

#[tokio::test]
async fn a_launcher_bringing_its_lock_file_in_line_is_no_change() {
    let mut watched = Watched::exact("pyproject.toml uv.lock", "uv run serve", &plain());
    watched.expect_watched("uv.lock pyproject.toml");
    watched.spawn();
    watched.expect_unwatched("uv.lock");
    watched.swap();
    watched.expect("");
}

#[tokio::test]
async fn a_save_lost_to_queue_overflow_is_found_at_once() {
    let mut watched = python("lib/a.py");
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let mut logs =
        ["a.log", "b.log"].map(|log| fs::File::create(watched.scratch.path(log)).unwrap());
    for n in 0..=limit.trim().parse::<usize>().unwrap() {
        std::io::Write::write_all(&mut logs[n % 2], b".").unwrap();
    }
    watched.scratch.write("lib/a.py", "new");
    watched.scratch.write("new/b.py", "new");
    watched.expect("lib/a.py new/b.py");
    watched.expect_watched("new/b.py");
}

#[tokio::test]
async fn a_write_through_a_hard_link_is_seen_at_once() {
    let mut watched = Watched::exact("app/main.py app/a.py", "python app/main.py", &plain());
    fs::create_dir(watched.scratch.path("away")).unwrap();
    fs::hard_link(
        watched.scratch.path("app/a.py"),
        watched.scratch.path("away/a"),
    )
    .unwrap();
    watched.expect("");
    watched.scratch.write("away/a", "new");
    assert_eq!(watched.outcome(), "reload a.py");
}
