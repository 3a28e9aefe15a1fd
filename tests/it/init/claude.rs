//! Claude Code's `.mcp.json` and settings: what `init` writes, what it keeps, and what it refuses.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{CONFIG, SETTINGS, assert_refused, command_of, one_server, parse, project_with, read};
use crate::support::{BINARY, Client, Era, Output, Project, assert_mentions};

const SERVERS: &str = r#"{
  "mcpServers": {
    "weather": {
      "type": "stdio",
      "command": "node",
      "args": [
        "server.js"
      ],
      "env": { "KEY": "s3cret" }
    },
    "docs": { "type": "http", "url": "https://example.com/mcp" },
    "browser": { "command": "npx", "args": ["-y", "some-package"] }
  }
}
"#;

fn hook_group(command: &str) -> Value {
    json!({"hooks": [{"type": "command", "command": format!("{command} hook"), "timeout": 10}]})
}

/// Runs `program init` with nothing but `folder` on its `PATH`.
fn init_with_path(project: &Project, program: impl AsRef<Path>, folder: &Path) -> String {
    let mut init = project.program(program.as_ref());
    init.arg("init").env("PATH", folder);
    Output::of(init, "").success()
}

#[test]
fn wraps_local_servers_and_adds_the_hook() {
    let project = project_with(SERVERS);
    let shown = project.run(&["init"]).success();

    let wrapped = SERVERS.replace(r#""node""#, r#""mcp-reload""#).replace(
        r#""server.js""#,
        "\"--\",\n        \"node\",\n        \"server.js\"",
    );
    assert_eq!(read(&project, CONFIG), wrapped);
    let groups = json!([hook_group("mcp-reload")]);
    assert_eq!(
        parse(&project, SETTINGS)["hooks"],
        json!({"PostToolBatch": groups, "UserPromptSubmit": groups})
    );
    assert_mentions(
        &shown,
        &[
            "- weather: node server.js",
            "+ weather: mcp-reload -- node server.js",
            "+ PostToolBatch: mcp-reload hook",
            "Skipped docs",
            "Skipped browser",
        ],
    );
    assert!(!shown.contains("s3cret"), "{shown}");
}

#[test]
fn a_named_server_is_wrapped_wherever_its_code_is() {
    let project = project_with(SERVERS);
    project.run(&["init", "browser"]).success();
    assert_eq!(
        command_of(&project, "browser"),
        [
            "mcp-reload",
            "--name",
            "browser",
            "--",
            "npx",
            "-y",
            "some-package"
        ]
    );
    assert_eq!(command_of(&project, "weather"), ["node", "server.js"]);
}

#[test]
fn variables_are_expanded_to_find_the_code_and_kept_in_the_file() {
    let script = "${HOME}/../${UNSET:-weather}/server.js";
    let project = project_with(&one_server(json!({"command": "node", "args": [script]})));
    project.run(&["init"]).success();
    assert_eq!(
        command_of(&project, "weather"),
        ["mcp-reload", "--", "node", script]
    );
}

#[test]
fn a_dry_run_shows_the_change_and_writes_nothing() {
    let project = project_with(SERVERS);
    let shown = project.run(&["init", "--dry-run"]).success();
    assert_mentions(&shown, &["+ weather: mcp-reload -- node", "dry run"]);
    assert_eq!(read(&project, CONFIG), SERVERS);
    assert!(!project.dir.join(".claude").exists());
}

#[test]
fn in_any_layout_a_second_run_changes_nothing_and_undo_restores_every_byte() {
    let entries = [
        json!({"command": "node", "args": ["server.js", "--", "é \" \\"]}),
        json!({"command": "node", "args": ["server.js"]}),
        json!({"command": "./server.js", "env": {}}),
    ];
    let other = json!({"matcher": "Edit", "hooks": [{"type": "command", "command": "fmt hook"}]});
    let settings = [
        json!({}),
        json!({"permissions": {"allow": ["Read"]}}),
        json!({"hooks": {"PostToolBatch": [other], "Stop": [other]}, "model": "any"}),
    ];
    let layouts: [fn(&Value) -> String; 5] = [
        |value| format!("{value}"),
        |value| format!("{value:#}\n"),
        |value| format!("{value:#}").replace("  ", "\t"),
        |value| format!("\u{feff}{value:#}\n").replace('\n', "\r\n"),
        |value| format!("\n{value:#}").replace(",\n", " ,\n\n"),
    ];
    let project = project_with("");
    for layout in layouts {
        for (entry, settings) in entries.iter().zip(&settings) {
            let original = [json!({"mcpServers": {"weather": entry}}), settings.clone()]
                .map(|value| layout(&value));
            project.write(CONFIG, &original[0]);
            project.write(SETTINGS, &original[1]);
            let files = || [CONFIG, SETTINGS].map(|file| read(&project, file));
            let command = command_of(&project, "weather");

            project.run(&["init", "weather"]).success();
            assert_eq!(command_of(&project, "weather")[2..], command);
            let groups = parse(&project, SETTINGS)["hooks"]["PostToolBatch"].take();
            assert_eq!(
                groups.as_array().unwrap().last(),
                Some(&hook_group("mcp-reload"))
            );
            let set_up = files();
            for (before, after) in original.iter().zip(&set_up) {
                let style = |text: &str| {
                    let has_bare_newline = text.replace("\r\n", "").contains('\n');
                    (text.starts_with('\u{feff}'), has_bare_newline)
                };
                assert_eq!(style(before), style(after), "{after}");
            }

            assert_mentions(&project.run(&["init"]).success(), &["Nothing to change"]);
            assert_eq!(files(), set_up);
            project.run(&["init", "--undo"]).success();
            assert_eq!(files(), original);
        }
    }
}

#[test]
fn undo_keeps_empty_args_and_spelling_and_removes_the_files_that_init_made() {
    let config = SERVERS
        .replace("[\n        \"server.js\"\n      ]", "[]")
        .replace(r#""node""#, r#"".\/s\u0065rver.js""#);
    let project = project_with(&config);
    project.run(&["init", "weather"]).success();
    assert_eq!(
        command_of(&project, "weather"),
        ["mcp-reload", "--", "./server.js"]
    );
    project.run(&["init", "--undo"]).success();
    assert_eq!(read(&project, CONFIG), config);
    assert!(!project.dir.join(".claude").exists());
}

#[test]
fn entries_and_hooks_written_by_hand_are_recognised() {
    let prefixes = [
        json!(["mcp-reload", "--build", "npx tsc", "--stop-first"]),
        json!(["C:\\tools\\mcp-reload.exe"]),
        json!(["npx", "-y", "mcp-reload@0.1.0"]),
        json!(["uvx", "mcp-reload", "--poll"]),
    ];
    for prefix in prefixes {
        let (command, flags) = prefix.as_array().unwrap().split_first().unwrap();
        let args = [flags, &["--", "node", "server.js"].map(Value::from)].concat();
        let project = project_with(&one_server(json!({"command": command, "args": args})));
        let group = |commands: &[&str]| {
            let hooks = commands.iter().map(|command| json!({"command": command}));
            json!([{"hooks": Vec::from_iter(hooks)}])
        };
        let hooks = json!({
            "PostToolBatch": group(&["lint", "mcp-reload hook"]),
            "UserPromptSubmit": group(&["'my tools/mcp-reload' hook"]),
        });
        project.write(SETTINGS, json!({"hooks": hooks}).to_string());

        if cfg!(unix) {
            assert_mentions(&project.run(&["init"]).success(), &["Nothing to change"]);
        }
        project.run(&["init", "--undo"]).success();
        assert_eq!(command_of(&project, "weather"), ["node", "server.js"]);
        assert_eq!(
            parse(&project, SETTINGS),
            json!({"hooks": {"PostToolBatch": group(&["lint"])}})
        );
    }
}

#[test]
fn the_hook_stays_until_the_last_server_is_unwrapped() {
    let project = project_with(SERVERS);
    project.run(&["init", "weather", "browser"]).success();
    project.run(&["init", "--undo", "weather"]).success();
    assert_eq!(command_of(&project, "browser")[0], "mcp-reload");
    assert_mentions(&read(&project, SETTINGS), &["PostToolBatch"]);
    project.run(&["init", "--undo", "browser"]).success();
    assert_eq!(read(&project, CONFIG), SERVERS);
    assert!(!project.dir.join(SETTINGS).exists());
}

#[test]
fn the_dev_process_server_is_neither_wrapped_nor_unwrapped() {
    let config = one_server(json!({"command": "mcp-reload", "args": ["--name", "dev"]}));
    let project = project_with(&config);
    for args in [&["init"][..], &["init", "--undo"]] {
        project.run(args).success();
        assert_eq!(read(&project, CONFIG), config);
    }
}

#[test]
fn off_path_the_full_path_is_written_and_that_entry_reloads() {
    let project = Project::new();
    project.write(CONFIG, SERVERS);
    // A runner's PATH is not the client's.
    let shim = project.write(format!("node_modules/.bin/mcp-reload{EXE_SUFFIX}"), "");
    let shown = init_with_path(&project, BINARY, shim.parent().unwrap());
    assert_mentions(&shown, &["not installed on PATH"]);

    let words = command_of(&project, "weather");
    assert!(Path::new(&words[0]).is_absolute(), "{words:?}");
    let mut command = project.program(&words[0]);
    command.args(&words[1..]);
    let mut client = Client::connect(command, Era::Modern);
    project.save("v1");
    assert_eq!(client.version(), "v1");
}

#[test]
fn an_entry_with_a_variable_that_npms_launcher_would_lose_names_the_binary() {
    let entry =
        json!({"command": "node", "args": ["server.js"], "env": {"DYLD_LIBRARY_PATH": "lib"}});
    let project = project_with(&one_server(entry));
    let binary = project.write(format!("../node_modules/mcp-reload{EXE_SUFFIX}"), "");
    fs::remove_file(&binary).unwrap();
    // A copy could still be open for writing in a process that another test has forked.
    fs::hard_link(BINARY, &binary)
        .or_else(|_| fs::copy(BINARY, &binary).map(drop))
        .unwrap();
    init_with_path(&project, &binary, &project.scratch.join("bin"));
    assert_mentions(&command_of(&project, "weather")[0], &["node_modules"]);
}

#[test]
fn a_path_that_is_gone_or_in_a_runner_cache_gives_way_to_an_install() {
    let project = project_with("");
    let cached = project.write("_npx/1a2b/mcp-reload", "");
    for path in [cached, project.home.join("gone/mcp-reload")] {
        let entry = json!({"command": path, "args": ["--poll", "--", "node", "server.js"]});
        project.write(CONFIG, one_server(entry));
        let line = shlex::try_quote(path.to_str().unwrap()).unwrap();
        let with_args = |command| json!([{"hooks": [{"command": command, "args": ["hook"]}]}]);
        let hooks = json!({"PostToolBatch": [hook_group(&line)], "UserPromptSubmit": with_args(json!(path))});
        project.write(SETTINGS, json!({"hooks": hooks}).to_string());

        project.run(&["init"]).success();
        assert_eq!(
            command_of(&project, "weather")[..2],
            ["mcp-reload", "--poll"]
        );
        assert_eq!(
            parse(&project, SETTINGS)["hooks"],
            json!({"PostToolBatch": [hook_group("mcp-reload")], "UserPromptSubmit": [hook_group("mcp-reload")]})
        );
    }
}

#[test]
fn the_config_is_found_from_a_subfolder_but_not_outside_the_repository() {
    let project = project_with(SERVERS);
    let init_in = |folder: &str| {
        let mut init = project.command(&["init"]);
        init.current_dir(project.dir.join(folder));
        Output::of(init, "")
    };
    project.write("vendor/other/.git/HEAD", "");
    assert_mentions(&init_in("vendor/other").stderr, &["no .mcp.json"]);
    init_in("vendor").success();
    assert_eq!(command_of(&project, "weather")[0], "mcp-reload");
    assert!(project.dir.join(SETTINGS).exists());
}

#[cfg(unix)]
#[test]
fn links_and_modes_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let project = Project::new();
    let target = project.write("common/servers.json", SERVERS);
    symlink("common/servers.json", project.dir.join(CONFIG)).unwrap();
    let modes = [(target, 0o640), (project.write(SETTINGS, "{}"), 0o600)];
    for (path, mode) in &modes {
        fs::set_permissions(path, fs::Permissions::from_mode(*mode)).unwrap();
    }

    project.run(&["init"]).success();
    assert!(project.dir.join(CONFIG).is_symlink());
    for (path, mode) in modes {
        assert_mentions(&fs::read_to_string(&path).unwrap(), &["mcp-reload"]);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_mistake_in_either_file_is_named_and_leaves_both_untouched() {
    let config = |from, to| (CONFIG, SERVERS.replace(from, to));
    let settings = |text: &str| (SETTINGS, text.to_owned());
    let mistakes = [
        (config(r#""node","#, r#""node""#), "line 5", "comma"),
        (config(r#"cret" }"#, r#"cret", }"#), "line 9", "Trailing"),
        (config(r#""docs""#, "// a\n\"docs\""), "line 11", "Comments"),
        (config(r#""server.js""#, "7"), "line 6", "array of strings"),
        (settings("{\n\"model\": "), "line 2", "Expected value"),
        (settings("{\n\"hooks\": []}"), "line 2", "an object"),
        (settings("[]"), "line 1", "an object"),
        (settings(&"[".repeat(100_000)), "line 1", "depth"),
    ];
    for ((file, text), line, cause) in mistakes {
        let project = project_with(SERVERS);
        project.write(file, text);
        assert_refused(&project, &["init"], &[file, line, cause, "hint:"]);
    }

    let project = project_with("");
    project.write(CONFIG, b"\xff\xfe{\0}\0");
    assert_refused(&project, &["init"], &[CONFIG, "UTF-8"]);
}

#[test]
fn what_cannot_be_wrapped_is_explained() {
    let project = project_with(SERVERS);
    assert_refused(
        &project,
        &["init", "weather", "wether"],
        &["no server named \"wether\"", "\"browser\""],
    );
    assert_refused(&project, &["init", "weather", "docs"], &["not a stdio"]);

    let package = json!({"command": "npx", "args": ["some-package"]});
    project.write(CONFIG, one_server(package));
    assert_refused(&project, &["init"], &["no local code", "init NAME"]);
    project.write(CONFIG, "{}");
    assert_refused(&project, &["init"], &["no servers", "claude mcp add"]);
    fs::remove_file(project.dir.join(CONFIG)).unwrap();
    assert_refused(&project, &["init"], &["no .mcp.json", "claude mcp add"]);
}

#[test]
fn what_the_first_release_wrote_is_undone_byte_for_byte() {
    let original = "{\r\n\t\"mcpServers\": {\r\n\t\t\"a\": {\r\n\t\t\t\"command\": \"./server.js\"\r\n\t\t},\r\n\
                    \t\t\"b\": {\"command\": \"node\", \"args\": [\"--watch\",\"server.js\"]}\r\n\t}\r\n}";
    let wrapped = "{\r\n\t\"mcpServers\": {\r\n\t\t\"a\": {\r\n\t\t\t\"command\": \"mcp-reload\",\r\n\
                   \t\t\t\"args\": [\"--\", \"./server.js\"]\r\n\t\t},\r\n\t\t\"b\": {\"command\": \"mcp-reload\", \
                   \"args\": [\"--\",\"node\",\"--watch\",\"server.js\"]}\r\n\t}\r\n}";
    let group = r#"[{"hooks": [{"type": "command","command": "mcp-reload","args": ["hook"],"timeout": 10}]}]"#;
    let settings = format!(
        r#"{{"model": "any", "hooks": {{"PostToolBatch": {group}, "UserPromptSubmit": {group}}}}}"#
    );
    for commands in [
        &[&["init", "--undo"][..]][..],
        &[&["init"], &["init", "--undo"]],
    ] {
        let project = project_with(wrapped);
        project.write(SETTINGS, &settings);
        for args in commands {
            project.run(args).success();
        }
        assert_eq!(read(&project, CONFIG), original);
        assert_eq!(read(&project, SETTINGS), r#"{"model": "any"}"#);
    }
}

#[test]
fn undo_gives_back_empty_lists_and_empty_files() {
    let config = "{\"mcpServers\": {\"weather\": {\"command\": \"./server.js\", \"args\": [ ]}}}";
    let schema =
        "{\n  \"$schema\": \"https://json.schemastore.org/claude-code-settings.json\"\n}\n";
    for settings in [
        "",
        "\n",
        "{ }",
        r#"{"hooks": {}}"#,
        r#"{"hooks": {"PostToolBatch": [ ]}}"#,
        schema,
    ] {
        let project = project_with(config);
        project.write(SETTINGS, settings);
        project.run(&["init"]).success();
        assert_mentions(&read(&project, SETTINGS), &["UserPromptSubmit"]);
        project.run(&["init", "--undo"]).success();
        assert_eq!(
            [read(&project, CONFIG), read(&project, SETTINGS)],
            [config, settings]
        );
        assert_eq!(project.state_files().len(), 0);
    }
}

#[test]
fn a_plugins_config_is_explained_and_left_alone() {
    let project = project_with(SERVERS);
    let manifest = project.write(".claude-plugin/plugin.json", r#"{"name": "p"}"#);
    for args in [&["init"][..], &["init", "weather"]] {
        assert_refused(&project, args, &["plugin", "init --local"]);
    }
    fs::remove_file(manifest).unwrap();
    let entry = json!({"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/server.js"]});
    project.write(CONFIG, json!({"weather": entry}).to_string());
    assert_refused(&project, &["init"], &["plugin"]);
}

#[test]
fn entries_of_one_project_get_their_own_names() {
    let entry = json!({"command": "node", "args": ["server.js"]});
    let other = json!({"command": "node", "args": ["other/server.js"]});
    let config =
        json!({"mcpServers": {"plain": entry, "-full": entry, "other": other}}).to_string();
    let project = project_with(&config);
    project.write("other/package.json", "{}");
    let shown = project.run(&["init"]).success();
    assert_mentions(&shown, &["`/mcp reconnect plain`"]);
    assert_eq!(
        command_of(&project, "plain")[1..4],
        ["--name", "plain", "--"]
    );
    assert_eq!(command_of(&project, "-full")[1], "--name=-full");
    assert_eq!(command_of(&project, "other")[1], "--");
    project.run(&["init", "--undo"]).success();
    assert_eq!(read(&project, CONFIG), config);
}

#[test]
fn a_credential_among_the_arguments_is_not_shown() {
    let args = ["server.js", "--api-key", "sk-live-12345"];
    let project = project_with(&one_server(json!({"command": "node", "args": args})));
    let shown = project.run(&["init"]).success();
    assert_mentions(&shown, &["node server.js --api-key [hidden]"]);
    assert!(!shown.contains("12345"), "{shown}");
}
