//! The fixture server on its own. Other tests prove little unless it is as strict as a real SDK.

use serde_json::json;

use crate::support::{Client, Era, Project};

fn server(project: &Project, era: Era) -> Client {
    let mut command = project.program(project.scratch.join("bin/node"));
    command.arg("server.js");
    Client::spawn(command, era)
}

#[test]
fn keeps_the_code_that_it_started_with() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = server(&project, era);
        client.handshake();
        project.save("v1");
        assert_eq!(client.version(), "v0");
        assert_eq!(project.starts(), ["v0"]);
    }
}

#[test]
fn refuses_a_call_before_initialize() {
    let project = Project::new();
    assert_eq!(server(&project, Era::Legacy).whoami().error().0, -32602);
}

#[test]
fn locks_on_the_era_of_its_first_request() {
    let project = Project::new();
    let mut client = server(&project, Era::Modern);
    client.handshake();
    client.era = Era::Legacy;
    let answer = client.request("initialize", Client::initialize_params());
    assert_eq!(answer.error().0, -32022);

    let mut client = server(&project, Era::Legacy);
    client.request("ping", json!({})).result();
    client.era = Era::Modern;
    assert_eq!(client.whoami().error().0, -32600);
}
