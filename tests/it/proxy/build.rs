//! `--build`, and commands that run a build's output.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::process::{self, descendants, until_gone};
use crate::support::{Client, Era, Project, assert_mentions, until_some};

const BUILD: &str = "node --compile server.js dist/server.js";

fn proxy(project: &Project, flags: &[&str]) -> Command {
    project.command(&[flags, &["--build", BUILD, "--", "node", "dist/server.js"]].concat())
}

#[test]
fn the_build_runs_once_before_each_start_and_calls_wait_for_it() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = Client::connect(proxy(&project, &["--stateless"]), era);
        project.save_with("v1", json!({"buildGate": "built"}));
        project.until_event("v1", "build");
        let held = client.start_call("whoami", json!({}));
        client.status();
        project.open("built");
        assert_eq!(client.answer(&held).version(), "v1");
        assert_eq!(client.whoami().notice(), "");
        assert_eq!(project.versions("build"), ["v0", "v1"]);
        assert_eq!(project.starts(), ["v0", "v1"]);
    }
}

#[test]
fn the_build_runs_in_the_project_root_and_the_server_in_the_cwd() {
    let project = Project::new();
    let script = project.dir.join("dist/server.js");
    let mut command = project.command(&["--build", BUILD, "--", "node"]);
    command.arg(script).current_dir(&project.home);
    let mut client = Client::connect(command, Era::Legacy);
    assert_eq!(client.whoami().facts()["cwd"], json!(project.home));
}

#[test]
fn a_failed_build_keeps_the_old_child_and_reaches_the_caller() {
    for flags in [&[][..], &["--stop-first"]] {
        let project = Project::new();
        let mut client = Client::connect(proxy(&project, flags), Era::Modern);
        project.save_with("v1", json!({"buildError": "TS2304: Cannot find name"}));
        // Compilers differ in which stream they report on.
        assert_mentions(
            &project.until_state_says("lastError", "TS2304"),
            &["compiling"],
        );
        let answer = client.whoami();
        assert_eq!(answer.version(), "v0");
        assert_mentions(&answer.notice(), &["TS2304"]);
        assert_eq!(project.versions("build"), ["v0", "v1"]);
        assert_eq!(project.starts(), ["v0"]);
    }
}

#[test]
fn a_failed_first_build_connects_and_heals() {
    let project = Project::new();
    project.save_with("v0", json!({"buildError": "TS2304"}));
    let mut client = Client::connect(proxy(&project, &[]), Era::Legacy);
    assert_mentions(client.whoami().restarted(), &["TS2304"]);
    project.save("v1");
    client.until_version("v1");
}

#[test]
fn a_build_that_takes_too_long_is_stopped() {
    let project = Project::new();
    let mut client = Client::connect(proxy(&project, &["--build-timeout", "2s"]), Era::Legacy);
    project.save_with("v1", json!({"buildGate": "never"}));
    let compiler = project.until_event("v1", "build");
    project.until_state_says("lastError", "build");
    until_gone(&[compiler]);
    assert_eq!(client.version(), "v0");
}

#[test]
fn a_build_is_abandoned_for_newer_code() {
    let project = Project::new();
    let mut client = Client::connect(proxy(&project, &[]), Era::Legacy);
    project.save_with("v1", json!({"buildGate": "never"}));
    let compiler = project.until_event("v1", "build");
    project.save("v2");
    until_gone(&[compiler]);
    assert_eq!(client.version(), "v2");
}

#[test]
fn a_restart_after_a_crash_runs_the_last_build_and_keeps_its_stamp() {
    let project = Project::new();
    let mut client = Client::connect(proxy(&project, &[]), Era::Legacy);
    project.save_with("v1", json!({"buildError": "TS2304"}));
    let before = project.until_state(|state| state["lastError"].is_string());
    client.crash();
    let answer = client.whoami();
    assert_eq!(answer.version(), "v0");
    assert_mentions(&answer.notice(), &["TS2304"]);
    let after = project.until_state(|state| state["childPid"] == answer.pid());
    assert_eq!(
        (&after["childStamp"], &after["reloads"]),
        (&before["childStamp"], &json!(0))
    );
    assert_eq!(project.versions("build"), ["v0", "v1"]);
}

#[test]
fn a_proxy_killed_in_mid_build_leaves_nothing_in_the_next_ones_way() {
    let project = Project::new();
    project.save_with("v0", json!({"buildGate": "never"}));
    let throwaway = Client::spawn(proxy(&project, &[]), Era::Modern);
    project.until_event("v0", "build");
    let tree = descendants(throwaway.pid());
    process::kill(throwaway.pid());
    until_gone(&tree);
    project.save("v1");
    assert_eq!(
        Client::connect(proxy(&project, &[]), Era::Modern).version(),
        "v1"
    );
}

#[test]
fn a_direct_run_skips_the_build() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--child", "--build", BUILD, "--stop-first"]);
    assert_eq!(client.version(), "v0");
    assert!(project.versions("build").is_empty());
}

#[test]
fn without_a_build_the_output_triggers_and_a_newer_source_is_pointed_out() {
    let project = Project::new();
    let output = project.write("dist/server.js", r#"{"import": "version.js"}"#);
    project.write("dist/version.js", "v0");
    let mut client = Client::connect(
        project.command(&["--", "node", "dist/server.js"]),
        Era::Legacy,
    );
    assert_eq!(client.whoami().notice(), "");

    project.write("src/server.ts", "edited");
    let answer = until_some("a notice", || {
        Some(client.whoami()).filter(|a| !a.notice().is_empty())
    });
    assert_mentions(&answer.notice(), &["server.ts", "--build"]);
    assert_eq!(project.starts(), ["v0"]);

    fs::write(output.with_file_name("version.js"), "v1").unwrap();
    client.until_version("v1");
    assert_eq!(client.whoami().notice(), "");
}

/// Other systems let a running program be replaced.
#[cfg(windows)]
#[test]
fn a_build_can_replace_the_running_program() {
    for server in [&["out/rain.v1"][..], &["cmd", "/c", r"out\rain.v1.exe"]] {
        let project = Project::new();
        fs::create_dir(project.dir.join("out")).unwrap();
        let build = r"copy /y ..\bin\node.exe out\rain.v1.exe";
        let args = [&["--build", build, "--"], server, &["server.js"]].concat();
        let mut client = Client::connect(project.command(&args), Era::Legacy);
        assert_eq!(client.version(), "v0");
        for version in ["v1", "v2"] {
            project.save(version);
            assert_eq!(client.version(), version);
        }
    }
}

/// Answers every request with one result, which serves as a handshake and as a tool's answer.
const RUST_SERVER: &str = r##"
fn main() {
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let Some((_, rest)) = line.split_once(r#""id":"#) else { continue };
        let id = rest.split([',', '}']).next().unwrap();
        let result = r#"{"capabilities":{},"content":[{"type":"text","text":"@"}]}"#;
        println!(r#"{{"jsonrpc":"2.0","id":{id},"result":{}}}"#, result.replace('@', VERSION));
    }
}
"##;

#[test]
fn cargo_rebuilds_a_running_server_and_its_compile_error_reaches_the_caller() {
    let project = Project::empty();
    project.write(
        "Cargo.toml",
        "[package]\nname = 'rain'\nedition = '2024'\n[workspace]\n",
    );
    let save = |version| {
        project.write(
            "src/main.rs",
            format!("const VERSION: &str = {version};{RUST_SERVER}"),
        )
    };
    save("\"v0\"");
    let binary = format!("target/debug/rain{EXE_SUFFIX}");
    let mut command = project.command(&["--build", "cargo build --offline", "--", &binary]);
    // What rustup and the linker need to find themselves from a scratch home.
    for name in [
        "RUSTUP_HOME",
        "RUSTUP_TOOLCHAIN",
        "ProgramData",
        "ProgramFiles(x86)",
        "LIB",
    ] {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    let mut client = Client::connect(command, Era::Legacy);
    let mut until_told = |words: &str| {
        until_some(words, || {
            Some(client.whoami().text()).filter(|text| text.contains(words))
        })
    };
    until_told("v0");
    save("\"v1\"");
    until_told("v1");
    save("2");
    assert_mentions(
        &until_told("E0308"),
        &["v1", "mismatched types", "main.rs:1"],
    );
}
