//! What `init` cannot mend, and so says.

use serde_json::json;

use super::{one_server, project_with};
use crate::support::assert_mentions;

#[test]
fn a_copy_that_no_edit_will_reach_is_named() {
    for (command, wrapper, is_copy) in [
        ("npx -y weather", "", true),
        ("uvx --from . weather", "", true),
        ("sh run.sh", "exec npx -y weather@latest", true),
        ("sh run.sh", "docker run -i weather", true),
        ("sh run.sh", "exec node server.js", false),
        ("sh run.sh", "exec node \"$FOLDER/server.js\"", false),
        ("node server.js", "", false),
    ] {
        let words = Vec::from_iter(command.split(' '));
        let project = project_with(&one_server(
            json!({"command": words[0], "args": words[1..]}),
        ));
        project.write("run.sh", wrapper);
        project.write("pyproject.toml", "");
        let shown = project.run(&["init", "weather"]).success();
        assert_eq!(
            shown.contains("no edit will reach"),
            is_copy,
            "{wrapper}: {shown}"
        );
    }
}

#[test]
fn the_debug_setting_of_vs_code_is_named() {
    let project = project_with("");
    let entry =
        json!({"command": "node", "args": ["server.js"], "dev": {"debug": {"type": "node"}}});
    project.write(
        ".vscode/mcp.json",
        json!({"servers": {"weather": entry}}).to_string(),
    );
    let shown = project.run(&["init", "--client", "vscode"]).success();
    assert_mentions(&shown, &["VS Code debugs \"weather\""]);
}

#[test]
fn opencodes_config_is_named_with_the_line_to_use() {
    let project = project_with("");
    let entry =
        json!({"type": "local", "command": ["node", "server.js", "--token", "sk-live-12345"]});
    project.write(
        "opencode.json",
        json!({"mcp": {"weather": entry}}).to_string(),
    );
    let line = r#""command": ["mcp-reload", "--", "node", "server.js", "--token", "[hidden]"]"#;
    assert_mentions(&project.run(&["init"]).refusal(), &["opencode.json", line]);
}
