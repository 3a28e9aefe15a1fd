//! Capabilities and lists are arranged so that a client can see what a reload adds.

use serde_json::json;

use crate::support::{Client, Era, Project};

const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";

#[test]
fn the_handshake_advertises_every_list_as_changing_and_keeps_the_rest() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with(
            "v0",
            json!({"resources": ["a://b"], "instructions": "Be kind"}),
        );
        let result = Client::spawn(project.proxy(&[]), era).handshake();
        let expected = json!({
            "logging": {},
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
        });
        assert_eq!(result["capabilities"], expected);
        assert_eq!(result["instructions"], "Be kind");
        assert!(result.to_string().contains(r#""name":"fixture""#));
    }
}

#[test]
fn a_kind_that_the_child_lacks_is_an_empty_list() {
    for era in Era::BOTH {
        let project = Project::new();
        project.save_with("v0", json!({"noTools": true}));
        let mut client = project.connect(era, &["--no-tools"]);
        for (method, key) in [
            ("tools/list", "tools"),
            ("prompts/list", "prompts"),
            ("resources/list", "resources"),
            ("resources/templates/list", "resourceTemplates"),
        ] {
            let answer = client.request(method, json!({}));
            assert_eq!(answer.result()[key], json!([]));
            if era == Era::Modern {
                assert_eq!(answer.result()["ttlMs"], 0);
                assert!(answer.result()["cacheScope"].is_string());
            }
        }
    }
}

#[test]
fn prompts_and_resources_are_announced_if_either_child_has_them() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        client.follow_lists();
        for (version, script, announced) in [
            ("neither", json!({}), [0, 0]),
            ("prompt", json!({"prompts": ["greet"]}), [1, 0]),
            ("resource", json!({"resources": ["a://b"]}), [2, 1]),
            ("gone", json!({}), [2, 2]),
        ] {
            project.save_with(version, script);
            client.until_version(version);
            let heard =
                [PROMPTS_CHANGED, RESOURCES_CHANGED].map(|kind| client.received(kind).len());
            assert_eq!(heard, announced, "{version}");
            let prompts = client.request("prompts/list", json!({}));
            assert_eq!(prompts.line.contains("greet"), version == "prompt");
        }
    }
}

#[test]
fn cache_lifetimes_become_zero_but_a_tasks_lifetime_stays() {
    let project = Project::new();
    let script = json!({"ttlMs": 60_000, "prompts": ["greet"], "resources": ["a://b"]});
    project.save_with("v0", script);
    let mut client = project.connect(Era::Modern, &[]);
    for method in [
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/read",
    ] {
        let answer = client.request(method, json!({"uri": "a://b"}));
        assert_eq!(answer.result()["ttlMs"], 0, "{method}");
    }
    let task = client.call("task", json!({"gate": "never", "ttl": 60_000}));
    assert_eq!(task.result()["ttlMs"], 60_000);
}

#[test]
fn a_list_straight_after_each_of_many_saves_is_the_saved_one() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    for n in 1..=6 {
        let tool = format!("tool_{n}");
        project.save_with("v", json!({"tools": [tool]}));
        assert!(client.tools().contains(&tool), "{tool}");
    }
}
