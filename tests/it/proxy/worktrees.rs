//! An agent that edits in a git worktree, while the server runs from the main checkout.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::{Answer, Client, Era, Output, Project, assert_mentions, until_some};

const TOPIC: &str = ".claude/worktrees/topic";

/// Lays out what `git worktree add` does, so that the tests need no git.
fn add_worktree(project: &Project, path: &str) -> PathBuf {
    let (top, entry) = (
        project.dir.join(path),
        project.dir.join(".git/worktrees/topic"),
    );
    project.write(top.join(".git"), format!("gitdir: {}\n", entry.display()));
    project.write(entry.join("commondir"), "../..\n");
    project.write(
        entry.join("gitdir"),
        format!("{}\n", top.join(".git").display()),
    );
    for name in ["package.json", "server.js"] {
        fs::copy(project.dir.join(name), top.join(name)).unwrap();
    }
    top
}

fn repository() -> Project {
    let project = Project::new();
    project.write(".git/HEAD", "ref: refs/heads/main\n");
    project
}

fn save_in(tree: &Path, script: serde_json::Value) {
    fs::write(tree.join("server.js"), script.to_string()).unwrap();
}

fn move_to(client: &mut Client, tree: &Path) -> Answer {
    client.call("reload_server", json!({"worktree": tree}))
}

#[test]
fn an_edit_in_a_worktree_is_told_once_and_the_server_follows_when_asked() {
    let project = repository();
    let mut client = project.connect(Era::Legacy, &[]);
    let tree = add_worktree(&project, TOPIC);
    assert_eq!(client.whoami().notice(), "");
    save_in(&tree, json!({"version": "v1"}));
    let answer = until_some("the note", || {
        // Other trees are not checked for each request, so off Linux the note waits for its file event.
        Some(client.whoami()).filter(|it| cfg!(target_os = "linux") || !it.notice().is_empty())
    });
    assert_eq!(answer.version(), "v0");
    assert_mentions(&answer.notice(), &["topic", "reload_server", "worktree"]);
    save_in(&tree, json!({"version": "v2"}));
    assert_eq!(client.whoami().notice(), "");

    assert!(!move_to(&mut client, &tree).failed());
    assert_eq!(client.version(), "v2");
    save_in(&tree, json!({"version": "v3"}));
    assert_eq!(client.version(), "v3");
    project.save("main");
    assert_eq!(client.version(), "v3");

    let back = project.dir.to_str().unwrap();
    project.run(&["restart", "--worktree", back]).success();
    assert_eq!(client.version(), "main");
}

#[test]
fn paths_under_the_checkout_are_mapped_and_a_removed_worktree_is_left() {
    let project = repository();
    let tree = add_worktree(&project, "../beside");
    let mut command = project.command(&["--", "node"]);
    command
        .arg(project.dir.join("server.js"))
        .env("DATA", project.dir.join("data"));
    let mut client = Client::connect(command, Era::Modern);
    save_in(&tree, json!({"version": "v1"}));
    move_to(&mut client, &tree);
    let facts = client.call("whoami", json!({"env": "DATA"})).facts();
    let moved = json!(project.scratch.join("beside").join("data"));
    assert_eq!((&facts["version"], &facts["env"]), (&json!("v1"), &moved));

    fs::remove_file(tree.join(".git")).unwrap();
    client.until_version("v0");
}

#[test]
fn a_worktree_that_cannot_run_leaves_the_old_server_and_says_what_it_lacks() {
    let project = repository();
    project.write("node_modules/sdk/index.js", "");
    let tree = add_worktree(&project, TOPIC);
    let mut client = project.connect(Era::Legacy, &[]);
    save_in(
        &tree,
        json!({"version": "v1", "fail": "Cannot find module"}),
    );
    let reply = move_to(&mut client, &tree);
    assert!(reply.failed());
    assert_mentions(
        &reply.text(),
        &["Cannot find module", "lacks", "node_modules"],
    );
    let answer = client.whoami();
    assert_eq!(answer.version(), "v0");
    assert_mentions(&answer.notice(), &["older code"]);
    save_in(&tree, json!({"version": "v2"}));
    assert_eq!(client.version(), "v2");
}

#[test]
fn a_folder_that_is_no_worktree_of_the_repository_is_refused() {
    let project = repository();
    let tree = add_worktree(&project, TOPIC);
    // This one claims to be, and git does not list it.
    let pretender = project.scratch.join("pretender");
    project.write(pretender.join(".git"), fs::read(tree.join(".git")).unwrap());
    let mut client = project.connect(Era::Legacy, &[]);
    for folder in [pretender, project.home.clone(), project.dir.join(".claude")] {
        let reply = move_to(&mut client, &folder);
        assert!(reply.failed());
        assert_mentions(&reply.text(), &["not a worktree", "topic"]);
    }
    assert_eq!(project.starts(), ["v0"]);
}

#[test]
fn the_hook_says_once_that_the_agent_is_in_another_worktree() {
    let project = repository();
    let tree = add_worktree(&project, TOPIC);
    let _client = project.connect(Era::Legacy, &[]);
    until_some("the coverage", || {
        project
            .states()
            .pop()
            .filter(|it| it["watching"].is_object())
    });
    let hook = |cwd: &Path| {
        let input = json!({"hook_event_name": "PostToolBatch", "cwd": cwd});
        Output::of(project.command(&["hook"]), &input.to_string()).success()
    };
    assert_eq!(hook(&project.dir), "");
    assert_mentions(&hook(&tree), &["topic", "reload_server"]);
    assert_eq!(hook(&tree), "");
}
