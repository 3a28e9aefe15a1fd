//! A long session holds no more than a short one. `MCP_RELOAD_SOAK=1` runs 1,000 reloads.

use std::fs;

use serde_json::json;

use crate::support::process::descendants;
use crate::support::{Client, Era, Project, is_soak, until};

fn resident_kib(client: &Client) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", client.pid())).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("RssAnon:"))
        .unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// Threads, descriptors, processes (zombies too) and entries in the state folder.
fn holdings(project: &Project, client: &Client) -> [usize; 4] {
    let count = |folder| {
        fs::read_dir(format!("/proc/{}/{folder}", client.pid()))
            .unwrap()
            .count()
    };
    let state = ignore::WalkBuilder::new(project.state_root())
        .standard_filters(false)
        .build();
    [
        count("task"),
        count("fd"),
        descendants(client.pid()).len(),
        state.count(),
    ]
}

#[test]
fn threads_descriptors_zombies_state_and_memory_stay_flat() {
    for era in Era::BOTH {
        let project = Project::new();
        let mut client = project.connect(era, &[]);
        client.follow_lists();
        let cycle = |client: &mut Client, n: usize| {
            match n % 5 {
                0 => drop(client.crash()),
                1 => drop(project.break_code("broken", &format!("mistake {n}"))),
                _ => {}
            }
            project.save(&format!("v{n}"));
            client.until_version(&format!("v{n}"));
        };
        (0..10).for_each(|n| cycle(&mut client, n));
        let (early, memory) = (holdings(&project, &client), resident_kib(&client));
        (10..if is_soak() { 1010 } else { 50 }).for_each(|n| cycle(&mut client, n));

        // The log may have gained its one older file.
        let allowed = [early[0], early[1], early[2], early[3] + 1];
        until(&format!("holdings to return to {allowed:?}"), || {
            holdings(&project, &client)
                .iter()
                .zip(allowed)
                .all(|(now, allowed)| *now <= allowed)
        });
        let late = (holdings(&project, &client), resident_kib(&client));
        eprintln!("{era:?}: from {:?} to {late:?}", (early, memory));
        assert!(late.1 < memory + 1024);
    }
}

#[test]
fn memory_is_given_back_after_a_large_message() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    let before = resident_kib(&client);
    let text = "{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{\"text\":\"$PAD\"}}\n";
    client
        .call(
            "print",
            json!({"text": text, "pad": 4 << 20, "silent": true}),
        )
        .result();
    // This one is freed late, since the server is slow to read it.
    client.call("stall", json!({"gate": "go"}));
    let id = client.expect(70);
    let pad = "x".repeat(4 << 20);
    client.write(format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":70,\"method\":\"tools/list\",\"pad\":\"{pad}\"}}\n"
    ));
    client.status();
    project.save("v1");
    project.until_long_wait();
    project.open("go");
    client.answer(&id).result();
    until("the memory to be given back", || {
        resident_kib(&client) < before + 2048
    });
}

#[test]
fn thousands_of_requests_may_be_in_flight_or_held() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &[]);
    client.call("stall", json!({"gate": "go"}));
    let in_flight = [(); 2000].map(|()| client.start_call("echo", json!({})));
    client.status();
    project.save("v1");
    let later = [(); 2000].map(|()| client.start_call("echo", json!({})));
    project.open("go");
    for call in in_flight {
        assert_eq!(client.answer(&call).version(), "v0");
    }
    for call in later {
        let answer = client.answer(&call);
        assert!(answer.version() == "v1" || answer.notice().contains("reload_server"));
    }
    client.until_version("v1");
}
