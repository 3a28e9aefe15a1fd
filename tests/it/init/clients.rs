//! `init --client`: the configs of Cursor, VS Code, Gemini CLI and Codex.

use serde_json::{Value, json};

use super::{CONFIG, SETTINGS, assert_refused, forget_records, one_server, project_with, read};
use crate::support::{Project, assert_mentions};

const CODEX: (&str, &str) = ("codex", ".codex/config.toml");
const CURSOR: (&str, &str) = ("cursor", ".cursor/mcp.json");
const GEMINI: (&str, &str) = ("gemini", ".gemini/settings.json");
const VSCODE: (&str, &str) = ("vscode", ".vscode/mcp.json");

fn project() -> Project {
    let project = Project::new();
    project.install("mcp-reload");
    project.write("web/package.json", r#"{"scripts": {"build": "tsc"}}"#);
    project
}

fn value_of(file: &str, text: &str) -> Value {
    let text = text.trim_start_matches('\u{feff}');
    if file.ends_with("toml") {
        toml::from_str(text).unwrap()
    } else {
        jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap()
    }
}

/// Checks the text that `init ARGS` makes, and that `--undo` gives the original back: byte for byte,
/// and with no record at least in meaning. Each is tried with Unix's line ends and with Windows's.
#[track_caller]
fn assert_becomes((client, file): (&str, &str), names: &[&str], original: &str, wrapped: &str) {
    let saves: [fn(&str) -> String; 2] = [str::to_owned, |text| {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }];
    for save in saves {
        let project = project();
        let run = |args: &[&str]| {
            project
                .run(&[&["init", "--client", client], args].concat())
                .success()
        };
        project.write(file, save(original));
        run(names);
        assert_eq!(read(&project, file), save(wrapped));
        assert!(!project.dir.join(SETTINGS).exists());
        assert_mentions(&run(names), &["Nothing to change"]);
        run(&["--undo"]);
        assert_eq!(read(&project, file), save(original));

        run(names);
        forget_records(&project);
        run(&["--undo"]);
        let unwatched = original.replace("\"--watch\",", "");
        assert_eq!(
            value_of(file, &read(&project, file)),
            value_of(file, &unwatched)
        );
    }
}

#[test]
fn vs_code_keeps_its_comments_commas_and_variables() {
    let original = r#"// Servers, with a "quote".
{
    "servers": {
        "weather": {
            "type": "stdio",
            "command": "node", // Or bun.
            "args": [ // In order:
                /* a, b */ "--watch", // Restarts it.
                // The entry point.
                "${workspaceFolder}/web/dist/index.js",
            ],
        },
        "bare": {
            "command": "./server.js" // No arguments.
        },
        "empty": {"command": "./server.js", "args": [/* None. */]},
    },
    "inputs": [],
}"#;
    let wrapped = r#"// Servers, with a "quote".
{
    "servers": {
        "weather": {
            "type": "stdio",
            "command": "mcp-reload", // Or bun.
            "args": [ // In order:
                "--build",
                "npm run build",
                "--",
                "node",
                /* a, b */ // Restarts it.
                // The entry point.
                "${workspaceFolder}/web/dist/index.js",
            ],
        },
        "bare": {
            "command": "mcp-reload", "args": ["--name", "bare", "--", "./server.js"] // No arguments.
        },
        "empty": {"command": "mcp-reload", "args": [
            "--name",
            "empty",
            "--",
            "./server.js"/* None. */]},
    },
    "inputs": [],
}"#;
    assert_becomes(VSCODE, &[], original, wrapped);
}

#[test]
fn cursor_and_gemini_start_a_server_in_its_cwd() {
    let original = r#"{"theme": "x", "mcpServers": {"a": {"command": "node", "args": ["dist/s.js"], "cwd": "web"}}}
"#;
    let wrapped = r#"{"theme": "x", "mcpServers": {"a": {"command": "mcp-reload", "args": ["--build", "npm run build", "--", "node", "dist/s.js"], "cwd": "web"}}}
"#;
    for client in [CURSOR, GEMINI] {
        assert_becomes(client, &[], original, wrapped);
    }
}

#[test]
fn gemini_has_a_key_of_its_own_for_a_url() {
    let original = r#"{"mcpServers": {"a": {
  "httpUrl": "http://localhost:8000/mcp", // Local.
  "headers": {"A": "$KEY"}, // From the shell.
  "trust": true
}}}"#;
    let wrapped = r#"{"mcpServers": {"a": {
  "command": "mcp-reload", "args": ["--url", "http://localhost:8000/mcp", "--header", "A: {env:MCP_RELOAD_HEADER_A}"], "env": { "MCP_RELOAD_HEADER_A": "$KEY" }, // Local.
  // From the shell.
  "trust": true
}}}"#;
    assert_becomes(GEMINI, &["a"], original, wrapped);
}

#[test]
fn comments_among_headers_stay_in_the_config_and_out_of_the_state() {
    let project = project();
    let original = r#"{"servers": {"a": {"url": "http://localhost:8000/mcp", "headers": {
  // "A": "s3cret",
  "A": "test" /* For now. */
}}}}"#;
    project.write(VSCODE.1, original);
    let run = |word: &str| {
        project.run(&["init", "--client", "vscode", word]).success();
        let comments = [r#"// "A": "s3cret","#, "/* For now. */"];
        assert_mentions(&read(&project, VSCODE.1), &comments);
    };
    run("a");
    for file in project.state_files() {
        assert!(!std::fs::read_to_string(file).unwrap().contains("s3cret"));
    }
    forget_records(&project);
    run("--undo");
}

#[test]
fn codex_keeps_each_way_of_writing_a_table() {
    let original = r#"model = "any"   # Aligned.

[mcp_servers]
inline = { command = "./server.js", env = { A = "1" } }
dotted.command = './server.js'
dotted.enabled = true

[mcp_servers."a b"]
command   = 'node'
args = [
  "--watch",
  # The script.
  'server.js', # Last.
]

[mcp_servers."a b".env]
KEY = "s3cret"

[mcp_servers.last]
  command = "./server.js" # No newline follows."#;
    let wrapped = r#"model = "any"   # Aligned.

[mcp_servers]
inline = { command = "mcp-reload", args = ["--name", "inline", "--", "./server.js"], env = { A = "1" } }
dotted.command = "mcp-reload"
dotted.args = ["--name", "dotted", "--", './server.js']
dotted.enabled = true

[mcp_servers."a b"]
command   = "mcp-reload"
args = [
  "--name",
  "a b",
  "--",
  'node',
  # The script.
  'server.js', # Last.
]

[mcp_servers."a b".env]
KEY = "s3cret"

[mcp_servers.last]
  command = "mcp-reload" # No newline follows.
  args = ["--name", "last", "--", "./server.js"]"#;
    assert_becomes(CODEX, &[], original, wrapped);
}

#[test]
fn codex_keeps_its_headers_of_every_kind() {
    let original = r#"[mcp_servers.a]
url = "http://127.0.0.1:3000/mcp"
bearer_token_env_var = "TOKEN" # From the shell.
env_http_headers.X-User = "USER"

[other]

[mcp_servers.a.http_headers]
"X-Team" = 'a\b'
"#;
    let wrapped = r#"[mcp_servers.a]
command = "mcp-reload"
args = ["--url", "http://127.0.0.1:3000/mcp", "--header", "X-Team: a\\b", "--header", "X-User: {env:USER}", "--header", "Authorization: Bearer {env:TOKEN}"]
env_vars = ["USER", "TOKEN"]
 # From the shell.

[other]

"#;
    assert_becomes(CODEX, &["a"], original, wrapped);
}

#[test]
fn a_mistake_is_named_by_line_and_column_and_the_file_is_left_alone() {
    let mistakes: [(_, &[u8], _); 5] = [
        (
            CODEX,
            b"[mcp_servers.a]\ncommand = node\n",
            "line 2, column 11",
        ),
        (
            CODEX,
            b"[mcp_servers.a]\ncommand = 'a'\nargs = 'b'",
            "line 3, column 8",
        ),
        (CODEX, b"a = 1\n# caf\xe9", "line 2, column 6"),
        (
            VSCODE,
            b"// a\n{\"servers\": {\"a\" {}}}",
            "line 2, column 18",
        ),
        (GEMINI, b"{\"mcpServers\": []}", "line 1, column 16"),
    ];
    for ((client, file), content, place) in mistakes {
        let project = project();
        let path = project.write(file, content);
        let refusal = project.run(&["init", "--client", client]).refusal();
        assert_mentions(
            &refusal,
            &[path.file_name().unwrap().to_str().unwrap(), place],
        );
        assert_eq!(std::fs::read(path).unwrap(), content);
    }
}

#[test]
fn plain_init_names_the_other_configs_and_edits_none() {
    let entry = json!({"command": "node", "args": ["server.js"]});
    let project = project_with(&one_server(entry.clone()));
    let others = [
        (CURSOR.1, one_server(entry)),
        (
            CODEX.1,
            "[mcp_servers.a]\ncommand = './server.js'".to_owned(),
        ),
        (GEMINI.1, r#"{"theme": "no servers"}"#.to_owned()),
    ];
    for (file, content) in &others {
        project.write(file, content);
    }
    let named = [
        CURSOR.1,
        "init --client cursor",
        CODEX.1,
        "init --client codex",
    ];
    let shown = project.run(&["init"]).success();
    assert_mentions(&shown, &named);
    assert!(!shown.contains("gemini"), "{shown}");
    for (file, content) in &others {
        assert_eq!(read(&project, file), *content);
    }

    std::fs::remove_file(project.dir.join(CONFIG)).unwrap();
    assert_refused(&project, &["init"], &named);
    project.run(&["init", "--client", "codex"]).success();
    assert_mentions(
        &project.run(&["init", "--undo"]).success(),
        &["init --client codex --undo"],
    );
}

/// `tokens` with random white space between them, and a numbered comment here and there. In TOML,
/// that is allowed only where a token is `~`.
fn laid_out(tokens: &str, is_toml: bool, rng: &mut fastrand::Rng) -> (String, Vec<String>) {
    let (mut text, mut comments) = (String::new(), Vec::new());
    for token in tokens.split(' ') {
        text += token.trim_matches('~');
        if is_toml && token != "~" {
            text += rng.choice(["", " "]).unwrap();
            continue;
        }
        for _ in 0..rng.u8(..3) {
            let words = format!("é, \"{}\" ]", comments.len());
            let comment = match rng.u8(..8) {
                0 | 1 if is_toml => format!("# {words}\n"),
                0 => format!("// {words}\n"),
                1 => format!("/* {words}\n */"),
                _ => {
                    text += rng.choice([" ", "\n", "\n\t", "\r\n  "]).unwrap();
                    continue;
                }
            };
            text += &comment;
            comments.push(words);
        }
    }
    (text, comments)
}

#[test]
fn in_random_layouts_no_comment_is_lost_and_undo_restores_every_byte() {
    let json = r#"{ "servers" : { "a" : { "args" : [ "--watch" , "server.js" , "x" , ] , "command" : "node" } ,
        "b" : { "command" : "./server.js" } , "c" : { "command" : "node" , "args" : [ "--watch" ] } } }"#;
    let toml = "[mcp_servers.a]\n ~ args = [ ~ '--watch' ~ , ~ 'server.js' ~ , ~ 'x' ~ , ~ ] ~ \n command = 'node' ~ \n \
                [mcp_servers.b]\n command = './server.js' ~ \n [mcp_servers.c]\n command = 'node' \n args = [ ~ '--watch' ~ ] ~";
    let wrapped = json!({
        "a": {"command": "mcp-reload", "args": ["--name", "a", "--", "node", "server.js", "x"]},
        "b": {"command": "mcp-reload", "args": ["--name", "b", "--", "./server.js"]},
        "c": {"command": "mcp-reload", "args": ["--name", "c", "--", "node"]},
    });
    let project = project();
    let count = std::env::var("PROPTEST_CASES").map_or(30, |it| it.parse().unwrap());
    for seed in 0..count {
        let ((client, file), tokens, key) =
            [(VSCODE, json, "servers"), (CODEX, toml, "mcp_servers")][seed as usize % 2];
        let (original, comments) = laid_out(
            tokens,
            client == "codex",
            &mut fastrand::Rng::with_seed(seed),
        );
        let run = |args: &[&str]| {
            let output = project.run(&[&["init", "--client", client], args].concat());
            assert_eq!(output.code, Some(0), "seed {seed}: {output:#?}\n{original}");
            let text = read(&project, file);
            assert_mentions(&text, &Vec::from_iter(comments.iter().map(String::as_str)));
            text
        };
        project.write(file, &original);
        assert_eq!(
            value_of(file, &run(&["a", "b", "c"]))[key],
            wrapped,
            "seed {seed}"
        );
        assert_eq!(run(&["--undo"]), original, "seed {seed}");

        run(&["a", "b", "c"]);
        forget_records(&project);
        let undone = value_of(file, &run(&["--undo"]));
        assert_eq!(
            undone[key]["a"],
            json!({"command": "node", "args": ["server.js", "x"]}),
            "seed {seed}"
        );
    }
}
