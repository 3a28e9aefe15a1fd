//! The steps of each kind of command.

use std::fs;

use super::*;
use crate::files::paths;

fn names(launch: &Launch) -> String {
    Vec::from_iter(launch.steps.iter().map(Step::name)).join(" ")
}

#[test]
#[rustfmt::skip]
fn launchers_shells_and_scripts_are_followed() {
    let project = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| fs::write(project.path().join(path), text).unwrap();
    fs::create_dir(project.path().join("web")).unwrap();
    write("web/package.json", r#"{"name": "site", "scripts": {"dev": "astro dev"}}"#);
    write("package.json", r#"{"workspaces": ["web"], "scripts": {
        "dev": "NODE_ENV=dev next dev", "predev": "tsc", "part:a": "vite", "part:b": "convex dev",
        "all": "npm-run-all --parallel part:*", "both": "concurrently -n a,b \"npm:part:a\" \"node api.js\""}}"#);
    write("run.sh", "#!/bin/sh\nif [ -f local ]; then . ./local; fi\ncase $1 in\nexec node s.js\n");
    for (line, expected, extra) in [
        ("env X=1 npm run dev", "env npm tsc next", 0),
        ("npm run all", "npm npm-run-all npm vite npm convex", 1),
        ("npm run both", "npm concurrently npm vite node api", 1),
        ("pnpm --filter site dev", "pnpm astro", 0),
        ("npx -y vite@latest --port 80", "npx vite", 0),
        ("node node_modules/tsx/dist/cli.mjs s.ts", "node tsx s.ts", 0),
        ("uv run --with flask python -m flask run", "uv python flask", 0),
        ("conda run -n api timeout 60 flask run", "conda timeout flask", 0),
        ("sh -c 'a|b >log 2>&1'", "sh a b", 0),
        ("sh -c '(cd web && npm run dev) & npm run part:a'", "sh cd npm astro npm vite", 1),
        ("sh run.sh", "sh [ . sh exec node s", 0),
        ("docker run app flask run", "docker", 0),
    ] {
        let launch = read(&shlex::split(line).unwrap(), project.path());
        assert_eq!((names(&launch), launch.extra_programs), (expected.to_owned(), extra), "{line}");
    }
}

#[test]
fn what_a_line_reads_writes_and_sets_is_kept() {
    let project = tempfile::tempdir().unwrap();
    let top = paths::real(project.path());
    fs::write(top.join("token"), "").unwrap();
    let line = "export A=$(cat token); source ./missing.sh; B=2 server > out.txt; other";
    let launch = read_line(line, &top);
    assert_eq!(
        launch.files_read,
        ["token", "missing.sh"].map(|it| top.join(it))
    );
    let [.., server, other] = &launch.steps[..] else {
        panic!("{launch:?}");
    };
    assert_eq!(server.outputs, [top.join("out.txt")]);
    assert_eq!(Vec::from_iter(server.env.keys()), ["A", "B"]);
    assert_eq!(Vec::from_iter(other.env.keys()), ["A"]);
}

#[test]
fn circles_and_deep_nesting_end() {
    let project = tempfile::tempdir().unwrap();
    let scripts = r#"{"scripts": {"a": "npm run a && npm run a"}}"#;
    fs::write(project.path().join("package.json"), scripts).unwrap();
    assert_eq!(read_line("npm run a", project.path()).steps.len(), 200);
    for piece in ["(", "a=$(", "\"", "`", "a|"] {
        assert!(read_line(&piece.repeat(9000), project.path()).steps.len() <= 1);
    }
}

#[test]
#[rustfmt::skip]
fn a_variable_is_the_commands_own_unless_it_only_adds_to_it() {
    let project = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| fs::write(project.path().join(path), text).unwrap();
    write(".env", "\u{feff}OPTS=x\r\n");
    write("other.env", "# OPTS=x\nMY_OPTS=x\n");
    write("run.sh", "if [ -z \"$OPTS\" ]; then export OPTS=x; fi\nnode s.js\n");
    write("package.json", r#"{"scripts": {"start": "node s.js", "dev": "OPTS=${OPTS:-x} node s.js"}}"#);
    for (line, is_set) in [
        ("node --env-file=.env s.js", true),
        ("uv run --env-file .env s.py", true),
        ("pipenv run python s.py", true),
        ("env OPTS=x node s.js", true),
        ("sh run.sh", true),
        ("npm run dev", true),
        ("npm start", false),
        ("uv run s.py", false),
        ("node --env-file other.env s.js", false),
        ("sh -c 'OPTS=x:$OPTS node s.js'", false),
    ] {
        let launch = read(&shlex::split(line).unwrap(), project.path());
        assert_eq!(launch.sets("OPTS"), is_set, "{line}");
    }
}

#[test]
fn a_file_that_a_wrapper_reads_through_a_variable_is_looked_for_beside_it() {
    let project = tempfile::tempdir().unwrap();
    let top = paths::real(project.path());
    fs::create_dir(top.join("bin")).unwrap();
    fs::write(top.join("token"), "").unwrap();
    let text =
        "TOP=$(pwd)\n. \"$TOP/local.sh\"\n. $OTHER_FILE\nKEY=$(cat $TOP/token) exec server\n";
    fs::write(top.join("bin/run.sh"), text).unwrap();
    let expected = ["bin/local.sh", "token", "bin/run.sh"].map(|it| top.join(it));
    assert_eq!(read(&["sh", "bin/run.sh"], &top).files_read, expected);
}
