//! `--url` alone, behind a socket that stays open while the server is restarted.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::http::{calls_of, run_server, url};
use crate::support::process::Running;
use crate::support::{Client, Era, Project, TOOLS_CHANGED, assert_mentions, free_port, until};

/// Forwards connections to a server, and like a reloader accepts none while there is no server.
struct Front {
    port: u16,
    server_port: Arc<Mutex<Option<u16>>>,
    /// Each connection that is still forwarded holds a clone.
    connections: Arc<()>,
}

impl Front {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Self {
            port: listener.local_addr().unwrap().port(),
            server_port: Arc::default(),
            connections: Arc::default(),
        };
        let server_port = Arc::clone(&front.server_port);
        let connections = Arc::downgrade(&front.connections);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut far = None;
                while far.is_none() && connections.strong_count() > 0 {
                    let port = *server_port.lock().unwrap();
                    far = port.and_then(|port| TcpStream::connect(("127.0.0.1", port)).ok());
                    thread::sleep(std::time::Duration::from_millis(1));
                }
                let Some(far) = far else { return };
                let back = (far.try_clone().unwrap(), near.try_clone().unwrap());
                for (mut from, mut to) in [(near, far), back] {
                    let connection = connections.upgrade();
                    thread::spawn(move || {
                        let _ = io::copy(&mut from, &mut to);
                        let _ = to.shutdown(Shutdown::Write);
                        drop(connection);
                    });
                }
            }
        });
        front
    }

    fn start(&self, project: &Project) -> Running {
        let port = free_port();
        let server = run_server(project, port);
        *self.server_port.lock().unwrap() = Some(port);
        server
    }

    fn stop_accepting(&self) {
        *self.server_port.lock().unwrap() = None;
    }

    fn connect(&self, project: &Project, era: Era, hold: &str) -> Client {
        let command = project.command(&["--hold", hold, "--url", &url(self.port)]);
        let mut client = Client::connect(command, era);
        client.follow_lists();
        client.tools();
        client
    }
}

fn project() -> Project {
    let project = Project::new();
    project.save_with("v0", json!({"http": {}}));
    project
}

#[test]
fn an_edit_is_noted_until_the_tools_show_a_restart() {
    let (project, front) = (project(), Front::new());
    let server = front.start(&project);
    let mut client = front.connect(&project, Era::Modern, "50s");
    assert_eq!(client.whoami().notice(), "");

    project.save_with("v1", json!({"http": {}, "tools": ["forecast"]}));
    let old = client.whoami();
    assert_eq!(old.version(), "v0");
    assert_mentions(&old.notice(), &["older code", "server.js", "no restart"]);

    front.stop_accepting();
    until("the streams to be released", || {
        Arc::strong_count(&front.connections) == 1
    });
    drop(server);
    let _server = front.start(&project);
    client.until_received(TOOLS_CHANGED, 1);
    let new = client.whoami();
    assert_eq!(new.version(), "v1");
    assert_mentions(&new.notice(), &["restarted", "forecast"]);
    assert!(!new.notice().contains("older code"), "{}", new.notice());
}

#[test]
fn a_call_that_nothing_accepts_fails_at_the_hold_and_never_runs() {
    for era in Era::BOTH {
        let (project, front) = (project(), Front::new());
        let server = front.start(&project);
        let mut client = front.connect(&project, era, "2s");
        front.stop_accepting();
        drop(server);
        let refused = client.call("echo", json!({}));
        assert_mentions(refused.restarted(), &["no request was sent"]);

        let _server = front.start(&project);
        until("an answer", || !client.whoami().failed());
        assert_eq!(calls_of(&project, "echo"), 0);
    }
}

#[test]
fn an_edit_that_undoes_the_last_is_noted_too() {
    let (project, front) = (project(), Front::new());
    let server = front.start(&project);
    let mut client = front.connect(&project, Era::Legacy, "50s");
    project.save_with("v1", json!({"http": {}}));
    client.whoami();
    front.stop_accepting();
    until("the streams to be released", || {
        Arc::strong_count(&front.connections) == 1
    });
    drop(server);
    let _server = front.start(&project);
    assert!(!client.until_version("v1").notice().contains("older code"));

    project.save_with("v0", json!({"http": {}}));
    assert_mentions(&client.whoami().notice(), &["older code"]);
}
