//! Steps that many tests of the proxy share.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Answer, Client, Era, Output, Project, until_some};

pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub(crate) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

impl Client {
    /// Calls `reload_status`. It is never held, so its answer also shows that the proxy has read
    /// all that was sent before.
    #[track_caller]
    pub(crate) fn status(&mut self) -> String {
        self.call("reload_status", json!({})).text()
    }

    /// Starts a call that stays in flight until `gate` opens.
    #[track_caller]
    pub(crate) fn start_waiting(&mut self, gate: &str) -> Value {
        let id = self.start_call("wait", json!({"gate": gate}));
        self.whoami().result();
        id
    }

    #[track_caller]
    pub(crate) fn crash(&mut self) -> String {
        self.call("crash", json!({})).restarted().to_owned()
    }

    /// Calls until `version` answers, and returns that answer.
    #[track_caller]
    pub(crate) fn until_version(&mut self, version: &str) -> Answer {
        until_some(&format!("{version} to serve"), || {
            Some(self.whoami()).filter(|answer| !answer.failed() && answer.version() == version)
        })
    }

    /// Opens a listen, and returns the notifications that its acknowledgement grants.
    #[track_caller]
    pub(crate) fn listen(&mut self, id: Value, notifications: Value) -> Value {
        let count = self.received(ACKNOWLEDGED).len();
        let params = json!({"notifications": notifications});
        let id = self.start_as(id, "subscriptions/listen", params);
        let mut ack = self.until_received(ACKNOWLEDGED, count + 1);
        assert_eq!(ack["params"]["_meta"][SUBSCRIPTION_ID], id);
        ack["params"]["notifications"].take()
    }

    /// Does what this era takes to be told of changes to all three lists.
    #[track_caller]
    pub(crate) fn follow_lists(&mut self) {
        if self.era == Era::Modern {
            self.listen(json!("listen:0"), every_list());
        }
    }
}

pub(crate) fn every_list() -> Value {
    json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true})
}

impl Project {
    /// Saves code that fails at start with `error`, and waits until the proxy has recorded that.
    #[track_caller]
    pub(crate) fn break_code(&self, version: &str, error: &str) -> String {
        self.save_with(version, json!({"fail": error}));
        self.until_state_says("lastError", error)
    }

    #[track_caller]
    pub(crate) fn until_reloads(&self, count: u64) -> Value {
        self.until_state(|state| state["reloads"] == count)
    }

    /// Waits until a reload has been waiting on a call that is at least a second old.
    #[track_caller]
    pub(crate) fn until_long_wait(&self) {
        let is_long = |work: &str| !work.ends_with(" 0 s");
        self.until_state(|state| state["waitingOn"].as_str().is_some_and(is_long));
    }

    /// What the hook tells the agent on `event`, if anything.
    #[track_caller]
    pub(crate) fn hook(&self, event: &str) -> Option<String> {
        self.hook_in(event, None)
    }

    /// The same for a subagent, if one is named.
    #[track_caller]
    pub(crate) fn hook_in(&self, event: &str, agent_id: Option<&str>) -> Option<String> {
        let input = json!({"hook_event_name": event, "session_id": "s", "cwd": self.dir, "agent_id": agent_id});
        let stdout = Output::of(self.command(&["hook"]), &input.to_string()).success();
        if stdout.is_empty() {
            return None;
        }
        let output = &serde_json::from_str::<Value>(&stdout).unwrap()["hookSpecificOutput"];
        assert_eq!(output["hookEventName"], event);
        Some(output["additionalContext"].as_str().unwrap().to_owned())
    }
}

/// A job file, such as a server writes for work that outlives a call.
pub(crate) struct Job {
    pub(crate) file: PathBuf,
    pid: u32,
}

impl Job {
    pub(crate) const NAME: &str = "nightly export";

    /// A running job in the server's own process.
    #[track_caller]
    pub(crate) fn start(client: &mut Client) -> Self {
        let pid = client.whoami().pid();
        Self::start_in(client, pid)
    }

    #[track_caller]
    pub(crate) fn start_in(client: &mut Client, pid: u32) -> Self {
        let job = Self::plan(client, pid);
        job.set("running");
        job
    }

    /// A job whose file is not written yet.
    #[track_caller]
    pub(crate) fn plan(client: &mut Client, pid: u32) -> Self {
        let facts = client
            .call("whoami", json!({"env": "LOG_MCP_JOBS_DIR"}))
            .facts();
        let file = PathBuf::from(facts["env"].as_str().unwrap()).join("export.json");
        Self { file, pid }
    }

    pub(crate) fn set(&self, status: &str) {
        let job = json!({"pid": self.pid, "status": status, "name": Self::NAME});
        fs::write(&self.file, job.to_string()).unwrap();
    }
}
