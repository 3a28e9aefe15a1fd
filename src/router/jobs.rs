//! Work that outlives its request, and would be lost with the child: tasks, and calls that await
//! the client's input.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::purpose::TaskVerb;
use crate::wire::compose::INVALID_PARAMS;
use crate::wire::{Outcome, Request, Response, json};

/// How long a finished task waits to be collected.
const UNCLAIMED: Duration = Duration::from_secs(60);
/// How long a call that answered `input_required` waits for its retry.
const AWAITING_RETRY: Duration = Duration::from_secs(120);
/// How long a task may go unheard of before the proxy asks.
const SILENCE: Duration = Duration::from_secs(2);

const MOST_FAILED_POLLS: u8 = 3;

#[derive(Default)]
pub(super) struct Jobs {
    tasks: BTreeMap<String, Task>,
    rounds: VecDeque<Round>,
}

struct Task {
    label: String,
    created: Instant,
    lifetime: Option<Duration>,
    finished: Option<Instant>,
    /// `None` while the proxy's own `tasks/get` is unanswered.
    heard: Option<Instant>,
    failed_polls: u8,
}

struct Round {
    label: String,
    request_state: Option<String>,
    expires: Instant,
}

/// Who is told of a task's status. Only the client can collect it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    Client,
    Proxy,
}

impl Jobs {
    /// Starts a job if this answer to the request called `label` leaves work behind.
    pub(super) fn on_answer(&mut self, now: Instant, label: &str, answer: &Response) {
        match answer.outcome {
            Outcome::Complete | Outcome::Error => {}
            Outcome::InputRequired => {
                self.expire(now);
                self.rounds.push_back(Round {
                    label: label.to_owned(),
                    request_state: json::get(&answer.line, &["result", "requestState"]),
                    expires: now + AWAITING_RETRY,
                });
            }
            Outcome::Task => {
                let view = json::find(&answer.line, &["result", "task"])
                    .or(json::find(&answer.line, &["result"]));
                if let Some(view) = view
                    && let Some(id) = json::get(view, &["taskId"])
                {
                    self.start_task(now, id, label, view);
                }
            }
        }
    }

    /// A retry takes over from its round: from here on it is a request in flight.
    pub(super) fn on_request(&mut self, label: &str, request: &Request) {
        if self.rounds.is_empty() {
            return;
        }
        let state: Option<String> = json::get(&request.line, &["params", "requestState"]);
        let is_retry = state.is_some() || json::has(&request.line, &["params", "inputResponses"]);
        let matches = |round: &Round| round.request_state == state && round.label == label;
        if is_retry && let Some(at) = self.rounds.iter().position(matches) {
            self.rounds.remove(at);
        }
    }

    pub(super) fn on_task_answer(
        &mut self,
        now: Instant,
        verb: TaskVerb,
        id: &str,
        answer: &Response,
        to: Audience,
    ) {
        let is_over = match (verb, answer.outcome) {
            (TaskVerb::Result, _) => true,
            // A task that has just finished cannot be cancelled, and can still be collected.
            (TaskVerb::Cancel, outcome) => outcome != Outcome::Error,
            (TaskVerb::Get, Outcome::Error) => self.is_lost(now, id, answer),
            (TaskVerb::Get, _) => {
                self.on_status(
                    now,
                    id,
                    json::find(&answer.line, &["result"]).unwrap_or_default(),
                    to,
                );
                false
            }
        };
        if is_over {
            self.tasks.remove(id);
        }
    }

    /// Takes in `view`, a description of the task `id` in either revision.
    pub(super) fn on_status(&mut self, now: Instant, id: &str, view: &str, to: Audience) {
        let Some(task) = self.tasks.get_mut(id) else {
            return;
        };
        (task.heard, task.failed_polls) = (Some(now), 0);
        if let Some(lifetime) = json::find(view, &["ttlMs"]).or(json::find(view, &["ttl"])) {
            task.lifetime = lifetime
                .parse()
                .ok()
                .and_then(|ms: f64| Duration::try_from_secs_f64(ms / 1000.0).ok());
        }
        let status: String = json::get(view, &["status"]).unwrap_or_default();
        let is_finished = status == "completed" || status == "failed";
        if is_finished {
            task.finished.get_or_insert(now);
        }
        // A modern task's outcome is part of its status.
        let has_outcome =
            is_finished && (json::has(view, &["result"]) || json::has(view, &["error"]));
        if status == "cancelled" || has_outcome && to == Audience::Client {
            self.tasks.remove(id);
        }
    }

    /// The name of a job that is running, if any is.
    pub(super) fn running(&mut self, now: Instant) -> Option<String> {
        self.expire(now);
        let task = self
            .tasks
            .first_key_value()
            .map(|(id, task)| match task.finished {
                None => format!("task {id} ({})", task.label),
                Some(_) => format!("task {id} ({}), finished but not collected", task.label),
            });
        task.or_else(|| {
            self.rounds
                .front()
                .map(|round| format!("{}, which awaits the client's input", round.label))
        })
    }

    /// The unfinished tasks that the client has stopped asking about. Each is returned once,
    /// until it is heard of again.
    pub(super) fn take_neglected(&mut self, now: Instant) -> Vec<String> {
        let unfinished = self
            .tasks
            .iter_mut()
            .filter(|(_, task)| task.finished.is_none());
        unfinished
            .filter_map(|(id, task)| {
                task.heard
                    .take_if(|heard| now - *heard >= SILENCE)
                    .map(|_| id.clone())
            })
            .collect()
    }

    /// Whether a refused `tasks/get` means that the task is gone, rather than that its store hiccuped.
    fn is_lost(&mut self, now: Instant, id: &str, refusal: &Response) -> bool {
        let Some(task) = self.tasks.get_mut(id) else {
            return true;
        };
        (task.heard, task.failed_polls) = (Some(now), task.failed_polls + 1);
        task.failed_polls >= MOST_FAILED_POLLS || refusal.error_code() == Some(INVALID_PARAMS)
    }

    fn start_task(&mut self, now: Instant, id: String, label: &str, view: &str) {
        // Sweeping at each doubling keeps abandoned tasks few, at a constant cost for each.
        if self.tasks.len().is_power_of_two() {
            self.expire(now);
        }
        let task = Task {
            label: label.to_owned(),
            created: now,
            lifetime: None,
            finished: None,
            heard: Some(now),
            failed_polls: 0,
        };
        self.tasks.insert(id.clone(), task);
        self.on_status(now, &id, view, Audience::Client);
    }

    fn expire(&mut self, now: Instant) {
        while self
            .rounds
            .pop_front_if(|round| round.expires <= now)
            .is_some()
        {}
        self.tasks.retain(|_, task| {
            task.lifetime
                .is_none_or(|lifetime| now - task.created < lifetime)
                && task
                    .finished
                    .is_none_or(|finished| now - finished < UNCLAIMED)
        });
    }
}
