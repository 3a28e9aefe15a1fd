//! The promises, checked from outside the state machine on what the client and the servers see.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::server::Time;
use crate::watch::Generation;
use crate::wire::SUBSCRIPTION_ID;

#[derive(Default)]
pub(super) struct Oracle {
    pub(super) requests: BTreeMap<u64, Sent>,
    pub(super) notifications: Vec<Value>,
    /// The servers' questions that the client has neither answered nor seen cancelled.
    pub(super) questions: BTreeMap<u64, Value>,
    questions_seen: BTreeSet<u64>,
    /// Tasks and calls awaiting input, by their id or state: the child, and until when they count.
    pub(super) jobs: BTreeMap<String, (Generation, Time)>,
    /// The forced reloads that have no outcome yet.
    pub(super) forcing: usize,
}

pub(super) struct Sent {
    pub(super) message: Value,
    /// The version on disk when it was sent.
    saved_version: u64,
    pub(super) cancelled: bool,
    pub(super) ran_on: Option<Generation>,
    acknowledged: bool,
    pub(super) answer: Option<Value>,
}

impl Sent {
    pub(super) fn is_open(&self) -> bool {
        self.answer.is_none() && !self.cancelled
    }

    pub(super) fn is_listen(&self) -> bool {
        self.message["method"] == "subscriptions/listen"
    }
}

impl Oracle {
    pub(super) fn on_request(&mut self, id: u64, message: Value, saved_version: u64) {
        if let Some(state) = message["params"]["requestState"].as_str() {
            self.jobs.remove(state);
        }
        let sent = Sent {
            message,
            saved_version,
            cancelled: false,
            ran_on: None,
            acknowledged: false,
            answer: None,
        };
        self.requests.insert(id, sent);
    }

    pub(super) fn on_run(&mut self, id: &Value, child: Generation) {
        let sent = self.requests.get_mut(&id.as_u64().unwrap()).unwrap();
        assert_eq!(sent.ran_on.replace(child), None, "call {id} ran twice");
    }

    pub(super) fn on_line_to_client(&mut self, now: Time, message: Value) {
        if let Value::Array(batch) = message {
            return batch
                .into_iter()
                .for_each(|it| self.on_line_to_client(now, it));
        }
        assert_eq!(message["jsonrpc"], "2.0");
        match (message["method"].as_str(), message["id"].as_u64()) {
            (None, Some(id)) => self.on_answer(now, id, message),
            (None, None) => panic!("the client was sent an answer that is not its own: {message}"),
            (Some(_), Some(id)) => {
                assert!(
                    self.questions_seen.insert(id),
                    "question id {id} was used twice"
                );
                self.questions.insert(id, message["params"]["for"].clone());
            }
            (Some(method), None) => {
                let params = &message["params"];
                if method == "notifications/cancelled" {
                    self.questions
                        .remove(&params["requestId"].as_u64().unwrap());
                } else if let Some(listen) = params["_meta"][SUBSCRIPTION_ID].as_u64() {
                    let listen = self.requests.get_mut(&listen).unwrap();
                    let is_ack = method.ends_with("acknowledged");
                    assert_eq!(
                        listen.acknowledged, !is_ack,
                        "a listen's first message is its only ack: {message}"
                    );
                    listen.acknowledged = true;
                }
                self.notifications.push(message);
            }
        }
    }

    /// A live server is being stopped. `has_job_file` says whether it reports a job of its own.
    pub(super) fn on_stop(&self, now: Time, child: Generation, has_job_file: bool) {
        let is_forcing =
            |sent: &Sent| sent.is_open() && sent.message["params"]["arguments"]["force"] == true;
        if self.forcing > 0 || self.requests.values().any(is_forcing) {
            return;
        }
        let cut_short = self.requests.iter().find(|(_, sent)| {
            let was_failed = sent
                .answer
                .as_ref()
                .is_some_and(|answer| answer["error"].is_object());
            sent.ran_on == Some(child) && (sent.is_open() || was_failed)
        });
        assert_eq!(
            cut_short.map(|(id, _)| id),
            None,
            "an unforced swap ended a call"
        );
        assert!(!has_job_file, "an unforced swap ended a job");
        let job = self
            .jobs
            .iter()
            .find(|(_, (owner, until))| *owner == child && now < *until);
        assert_eq!(
            job, None,
            "an unforced swap ended a task or a call that awaits input"
        );
    }

    pub(super) fn awaits_reload(&self) -> bool {
        let mut open = self.requests.values().filter(|sent| sent.is_open());
        open.any(|sent| sent.message["params"]["name"] == "reload_server")
    }

    pub(super) fn assert_nothing_is_lost(&self) {
        for (id, sent) in &self.requests {
            let is_settled = if sent.is_listen() {
                sent.acknowledged || sent.cancelled
            } else {
                !sent.is_open()
            };
            assert!(is_settled, "request {id} was lost: {}", sent.message);
        }
    }

    fn on_answer(&mut self, now: Time, id: u64, answer: Value) {
        let sent = self.requests.get_mut(&id).expect("an answer to no request");
        assert!(
            sent.is_open() && !sent.is_listen(),
            "request {id} must get no such answer: {answer}"
        );
        let result = &answer["result"];
        if result["version"]
            .as_u64()
            .is_some_and(|version| version < sent.saved_version)
        {
            let notice = result["content"][1]["text"].as_str().unwrap_or_default();
            assert!(
                notice.contains("older code"),
                "call {id} was served by older code in silence: {answer}"
            );
        }
        let time = sent.message["params"]["arguments"]["time"]
            .as_u64()
            .unwrap_or_default();
        if let Some(state) = result["requestState"].as_str() {
            self.jobs
                .insert(state.to_owned(), (sent.ran_on.unwrap(), now + 120_000));
        } else if let Some(task) = result["taskId"]
            .as_str()
            .or(result["task"]["taskId"].as_str())
        {
            // The task began a moment before this answer, and a slow one may have waited in a pipe.
            self.jobs
                .insert(task.to_owned(), (sent.ran_on.unwrap(), now + time + 59_000));
        } else if let Some(task) = result["collected"].as_str() {
            self.jobs.remove(task);
        }
        sent.answer = Some(answer);
    }
}
