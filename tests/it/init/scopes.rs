//! Claude Code's local and user scopes, and `--local`.

use std::fs;

use serde_json::{Value, json};

use super::{CONFIG, one_server, project_with, read};
use crate::support::{Output, Project, assert_mentions};

fn entry() -> Value {
    json!({"type": "stdio", "command": "node", "args": ["--watch", "server.js"], "env": {"KEY": "s3cret-value"}})
}

/// A project with no `.mcp.json`, and a stand-in for `claude`.
fn project_with_scopes(local: Value, user: Value) -> Project {
    let project = Project::new();
    project.install("mcp-reload");
    project.install("claude");
    let projects = json!({project.dir.to_str().unwrap(): {"mcpServers": local}, "/other": {"mcpServers": {"far": entry()}}});
    let config = json!({"primaryApiKey": "s3cret-key", "mcpServers": user, "projects": projects});
    project.write(project.home.join(".claude.json"), config.to_string());
    project
}

/// Only the project's own programs are on `PATH`, so a real `claude` is out of reach.
fn init(project: &Project, args: &[&str]) -> Output {
    let mut command = project.command(&[&["init"], args].concat());
    command.env("PATH", project.scratch.join("bin"));
    let output = Output::of(command, "");
    let logged = fs::read_to_string(project.home.join("claude.log")).unwrap_or_default();
    let stored = project
        .state_files()
        .into_iter()
        .flat_map(fs::read_to_string);
    let seen = format!("{output:?}{logged}{}", String::from_iter(stored));
    assert!(!seen.contains("s3cret"), "{seen}");
    output
}

fn stored(project: &Project) -> Value {
    serde_json::from_slice(&fs::read(project.home.join(".claude.json")).unwrap()).unwrap()
}

fn local(project: &Project) -> Value {
    stored(project)["projects"][project.dir.to_str().unwrap()]["mcpServers"].take()
}

#[test]
fn both_scopes_are_wrapped_and_restored_but_for_the_servers_of_other_projects() {
    let user = json!({"mine": entry(), "browser": {"command": "npx", "args": ["some-package"]}});
    let project = project_with_scopes(json!({"weather": entry()}), user);
    let before = stored(&project);
    init(&project, &["--dry-run"]).success();
    assert_eq!(stored(&project), before);

    let shown = init(&project, &[]).success();
    assert_mentions(
        &shown,
        &["local scope", "user scope", "/mcp reconnect mine"],
    );
    assert!(
        !shown.contains("browser") && !shown.contains("far"),
        "{shown}"
    );
    let mut wrapped = entry();
    wrapped["command"] = "mcp-reload".into();
    wrapped["args"] = json!(["--name", "weather", "--", "node", "server.js"]);
    assert_eq!(local(&project), json!({"weather": wrapped}));
    assert_eq!(
        stored(&project)["mcpServers"]["mine"]["command"],
        "mcp-reload"
    );

    assert_mentions(&init(&project, &[]).success(), &["Nothing to change"]);
    init(&project, &["--undo"]).success();
    assert_eq!(stored(&project), before);
    assert_eq!(project.state_files().len(), 0);
}

#[test]
fn a_local_copy_hides_the_shared_entry_and_goes_again_unless_it_has_been_changed() {
    let project = project_with_scopes(json!({}), json!({}));
    let shared = one_server(entry());
    project.write(CONFIG, &shared);
    init(&project, &["--local"]).success();
    assert_eq!(local(&project)["weather"]["command"], "mcp-reload");
    assert_mentions(&init(&project, &[]).success(), &["Nothing to change"]);
    assert_eq!(read(&project, CONFIG), shared);
    init(&project, &["--undo"]).success();
    assert_eq!(local(&project), json!({}));

    for (from, to) in [("KEY", "MINE"), ("server.js", "mine.js")] {
        let project = project_with_scopes(json!({}), json!({}));
        project.write(CONFIG, &shared);
        init(&project, &["--local"]).success();
        let edited = stored(&project).to_string().replace(from, to);
        project.write(project.home.join(".claude.json"), edited);
        init(&project, &["--undo", "--local"]).success();
        let kept = local(&project)["weather"].to_string();
        assert_eq!(kept, entry().to_string().replace(from, to));
    }
}

#[test]
fn a_plugins_server_is_copied_with_its_folder_filled_in() {
    let servers = json!({
        "weather": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/server.js"]},
        "keyed": {"command": "node", "args": ["server.js", "${user_config.key}"]},
    });
    for (manifest, config) in [
        (json!({}), Some(&servers)),
        (json!({"mcpServers": servers}), None),
    ] {
        let project = project_with_scopes(json!({}), json!({}));
        project.write(".claude-plugin/plugin.json", manifest.to_string());
        config.map(|config| project.write(CONFIG, config.to_string()));
        assert_mentions(&init(&project, &["--local"]).success(), &["Skipped keyed"]);
        let copy = local(&project)["weather"].take();
        assert_eq!(
            copy["args"][2],
            format!("{}/server.js", project.dir.display())
        );
        assert_eq!(copy["env"]["CLAUDE_PLUGIN_ROOT"], json!(project.dir));
        init(&project, &["--undo"]).success();
        assert_eq!(local(&project), json!({}));
    }
}

#[test]
fn whichever_call_of_claude_fails_the_entry_is_kept() {
    for (failing, name) in [
        ("1", "weather"),
        ("2", "weather"),
        ("3", "weather"),
        ("3 4 5", "weather-mcp-reload-backup"),
    ] {
        let project = project_with_scopes(json!({"weather": entry()}), json!({}));
        project.write(project.home.join("claude.fail"), failing);
        let output = init(&project, &[]);
        assert_eq!(output.code, Some(1));
        assert_mentions(&output.stderr, &["the disk is full", name]);
        assert_eq!(local(&project), json!({name: entry()}));
        assert!(!project.dir.join(".claude/settings.local.json").exists());
    }
}

/// Puts a shell script in the place of the stand-in for `claude`.
#[cfg(unix)]
fn script_claude(project: &Project, line: &str) {
    use std::os::unix::fs::PermissionsExt;

    let claude = project.scratch.join("bin/claude");
    fs::remove_file(&claude).unwrap();
    project.write(&claude, format!("#!/bin/sh\n{line}"));
    fs::set_permissions(claude, fs::Permissions::from_mode(0o755)).unwrap();
}

#[cfg(unix)]
#[test]
fn a_value_that_claude_quotes_in_its_error_is_hidden_whatever_its_name() {
    let mut entry = entry();
    entry["env"] = json!({"PLAIN": "s3cret-value"});
    let project = project_with_scopes(json!({"weather": entry}), json!({}));
    script_claude(&project, "/bin/cat; exit 1");
    assert_mentions(&init(&project, &[]).stderr, &[r#""PLAIN":"[hidden]""#]);
}

#[cfg(unix)]
#[test]
fn an_entry_that_claude_would_not_keep_whole_is_never_removed() {
    let mut noted = entry();
    noted["note"] = "s3cret".into();
    let project = project_with_scopes(json!({"weather": noted}), json!({}));
    let mut with_backup = stored(&project);
    with_backup["projects"][project.dir.to_str().unwrap()]["mcpServers"]["weather-mcp-reload-backup"] =
        entry();
    project.write(project.home.join("with-backup"), with_backup.to_string());
    script_claude(
        &project,
        "echo $2 $6 >> ~/claude.log; /bin/cp ~/with-backup ~/.claude.json",
    );

    assert_mentions(&init(&project, &[]).refusal(), &[r#"would drop ["note"]"#]);
    assert_eq!(
        fs::read_to_string(project.home.join("claude.log")).unwrap(),
        "add-json weather-mcp-reload-backup\nremove weather-mcp-reload-backup\n"
    );
}

#[test]
fn without_claude_nothing_changes_and_the_command_is_shown() {
    let project = Project::new();
    project.write(CONFIG, one_server(entry()));
    let refusal = init(&project, &["--local"]).refusal();
    assert_mentions(
        &refusal,
        &[
            "claude mcp add-json --scope local weather '{",
            r#""KEY":"[hidden]""#,
        ],
    );
    assert_eq!(read(&project, CONFIG), one_server(entry()));
    assert!(!project.dir.join(".claude").exists());
}

#[test]
fn a_mistake_in_claudes_own_file_is_not_quoted_and_stops_nothing() {
    let project = project_with(&one_server(entry()));
    project.write(
        project.home.join(".claude.json"),
        r#"{"projects": "s3cret"}"#,
    );
    assert_mentions(
        &init(&project, &[]).success(),
        &["mistake in line 1", "+ weather"],
    );
}

#[cfg(unix)]
#[test]
fn git_sees_no_change_and_an_untracked_config_is_no_plugins() {
    let project = project_with_scopes(json!({}), json!({}));
    std::os::unix::fs::symlink(
        which::which("git").unwrap(),
        project.scratch.join("bin/git"),
    )
    .unwrap();
    let git = |line: &str| {
        let mut git = project.program("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@example.com"])
            .args(line.split(' '));
        Output::of(git, "").success()
    };
    project.write(".claude-plugin/plugin.json", "{}");
    project.write(CONFIG, one_server(entry()));
    for line in ["init", "add .", "commit -m first"] {
        git(line);
    }
    project.write(".git/info/exclude", "mine");
    assert_mentions(&init(&project, &[]).refusal(), &["plugin", "init --local"]);
    init(&project, &["--local"]).success();
    assert_eq!(git("status --short"), "");
    init(&project, &["--undo"]).success();
    assert_eq!(read(&project, ".git/info/exclude"), "mine");

    // Settings that have been added since stay out of git.
    init(&project, &["--local"]).success();
    let settings =
        read(&project, super::SETTINGS).replacen("\"hooks\"", "\"env\": {}, \"hooks\"", 1);
    project.write(super::SETTINGS, settings);
    init(&project, &["--undo"]).success();
    assert_eq!(git("status --short"), "");

    git("rm --cached .mcp.json");
    init(&project, &[]).success();
    assert_mentions(&read(&project, CONFIG), &["mcp-reload"]);
}
