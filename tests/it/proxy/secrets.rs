//! No argument or variable reaches anything that the proxy shows or stores.

use std::fs;

use serde_json::json;

use crate::support::{Client, Era, Project, assert_mentions};

const ARGUMENTS: [&str; 4] = [
    "--api-key",
    "MARKERflag",
    "--db=postgres://u:MARKERurl@db/x",
    "MARKER4bare",
];
/// What a server that rejects its arguments prints.
const ECHO: &str = "boom: --api-key MARKERflag postgres://u:MARKERurl@db/x MARKER4bare MARKERenv";

fn connect(project: &Project, flags: &[&str]) -> Client {
    let mut proxy = project.proxy(flags);
    proxy
        .args(ARGUMENTS)
        .env("SERVICE_TOKEN", "MARKERenv")
        .env("MCP_RELOAD_DEBUG", "1");
    Client::connect(proxy, Era::Legacy)
}

#[track_caller]
fn assert_no_marker(project: &Project, client: &mut Client, cause: &str) {
    let mut places = vec![
        client.call("echo", json!({})).line,
        client.call("reload_server", json!({})).line,
        client.status(),
        project.hook("PostToolBatch").unwrap(),
        project.run(&["status"]).stdout,
        project.run(&["restart"]).stdout,
    ];
    for place in &places {
        assert_mentions(place, &[cause]);
    }
    places.push(client.request("tools/list", json!({})).line);
    places.push(project.run(&["logs"]).stdout);
    places.push(project.stderr());
    let files = project.state_files().into_iter();
    places.extend(files.filter_map(|path| fs::read_to_string(path).ok()));
    for place in places {
        assert!(!place.contains("MARKER"), "{place}");
    }
}

#[test]
fn not_after_a_broken_edit() {
    for script in [
        json!({"fail": ECHO}),
        json!({"refuse": ECHO}),
        json!({"banner": format!("{ECHO}\n"), "fail": ""}),
    ] {
        let project = Project::new();
        let mut client = connect(&project, &[]);
        project.save_with("v1", script);
        assert_no_marker(&project, &mut client, "boom");
    }
}

#[test]
fn not_after_a_broken_first_start() {
    let project = Project::new();
    project.save_with("v0", json!({"fail": ECHO}));
    assert_no_marker(&project, &mut connect(&project, &[]), "`node server.js …`");
}

#[cfg(unix)]
#[test]
fn not_from_the_build() {
    let project = Project::new();
    let build = "NPM_TOKEN=MARKERbuild sh -c 'echo $NPM_TOKEN $1; exit 3' --password MARKERword";
    assert_no_marker(
        &project,
        &mut connect(&project, &["--build", build]),
        "the build failed",
    );
}

#[test]
fn not_in_the_record_of_a_direct_run() {
    let project = Project::new();
    let _client = connect(&project, &["--child", "--build", "make TOKEN=MARKERbuild"]);
    for path in project.state_files() {
        assert!(!fs::read_to_string(path).unwrap().contains("MARKER"));
    }
}

#[test]
fn not_from_an_env_file_however_it_is_written_and_whenever_it_is_added() {
    let project = Project::new();
    project.write(
        ".env",
        "\u{feff}export GITHUB_PAT='MARKER first' # mine\r\n",
    );
    let mut client = connect(&project, &[]);
    project.write(
        ".env.local",
        "AUTH_MODE=disabled\nPEM=\"-----BEGIN-----\nMARKER0a1b2c3d4e5f6==\n-----END-----\"\n",
    );
    project.write(
        "keys.env",
        "PRIVATE_KEY=\"-----BEGIN-----\nMARKERkey/x==\n-----END-----\"\n",
    );
    project.write("config/.env", "DB_PASSWORD = MARKERlate # staging\n");
    let printed = "disabled: MARKER first, MARKER0a1b2c3d4e5f6, MARKERkey/x==, MARKERlate";
    project.save_with("v1", json!({"fail": printed}));
    assert_no_marker(&project, &mut client, "disabled: [hidden]");
}

#[test]
fn not_from_a_changed_definition() {
    let tools = |default: &str| {
        let schema = json!({"type": "object", "properties": {"token": {"default": default}}});
        json!({"tools": [{"name": "log_in", "inputSchema": schema}]})
    };
    let project = Project::new();
    project.save_with("v0", tools(""));
    let mut client = connect(&project, &[]);
    client.tools();
    project.save_with("v1", tools("MARKERenv"));
    let note = client.whoami().notice();
    assert_mentions(&note, &[r#"token.default is now "[hidden]""#]);
}
