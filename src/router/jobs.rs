//! Work that outlives its request, and would be lost with the child: tasks, and calls that await
//! the client's input.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::purpose::TaskVerb;
use crate::explain::Job;
use crate::wire::compose::INVALID_PARAMS;
use crate::wire::{Outcome, Request, Response, json};

/// How long a finished task waits to be collected.
const COLLECT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a call that answered `input_required` waits for its retry.
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a task may go without a status before the proxy asks.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How often every task is looked at, so that no message costs as much as there are tasks.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

const MOST_FAILED_POLLS: u8 = 3;

#[derive(Default)]
pub(super) struct Jobs {
    tasks: BTreeMap<String, Task>,
    inputs: VecDeque<PendingInput>,
    /// When every task was last looked at.
    swept: Option<Instant>,
}

struct Task {
    label: String,
    created: Instant,
    lifetime: Option<Duration>,
    finished: Option<Instant>,
    /// `None` while the proxy's own `tasks/get` is unanswered.
    last_status: Option<Instant>,
    failed_polls: u8,
}

struct PendingInput {
    label: String,
    request_state: Option<String>,
    expires: Instant,
}

/// Who sees a task's status. Only the client can collect it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SeenBy {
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
                self.inputs.push_back(PendingInput {
                    label: label.to_owned(),
                    request_state: json::get(&answer.line, &["result", "requestState"]),
                    expires: now + RETRY_TIMEOUT,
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

    /// A retry takes over from its pending input: from here on it is a request in flight.
    pub(super) fn on_request(&mut self, label: &str, request: &Request) {
        if self.inputs.is_empty() {
            return;
        }
        let state: Option<String> = json::get(&request.line, &["params", "requestState"]);
        let is_retry = state.is_some() || json::has(&request.line, &["params", "inputResponses"]);
        let matches = |input: &PendingInput| input.request_state == state && input.label == label;
        if is_retry && let Some(at) = self.inputs.iter().position(matches) {
            self.inputs.remove(at);
        }
    }

    pub(super) fn on_task_answer(
        &mut self,
        now: Instant,
        verb: TaskVerb,
        id: &str,
        answer: &Response,
        seen_by: SeenBy,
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
                    seen_by,
                );
                false
            }
        };
        if is_over {
            self.tasks.remove(id);
        }
    }

    /// Takes in `view`, a description of the task `id` in either revision.
    pub(super) fn on_status(&mut self, now: Instant, id: &str, view: &str, seen_by: SeenBy) {
        let Some(task) = self.tasks.get_mut(id) else {
            return;
        };
        (task.last_status, task.failed_polls) = (Some(now), 0);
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
        let is_collected = has_outcome && seen_by == SeenBy::Client;
        if status == "cancelled" || is_collected {
            self.tasks.remove(id);
        }
    }

    /// One of the jobs that are running, if any is.
    pub(super) fn running(&mut self, now: Instant) -> Option<Job> {
        self.expire(now);
        let Some((id, task)) = self.tasks.first_key_value() else {
            let label = self.inputs.front()?.label.clone();
            return Some(Job::PendingInput { label });
        };
        let (id, label) = (id.clone(), task.label.clone());
        Some(match task.finished {
            None => Job::Task { id, label },
            Some(_) => Job::UncollectedTask { id, label },
        })
    }

    /// The unfinished tasks that the client has stopped asking about. Each is returned once,
    /// until its next status.
    pub(super) fn take_unpolled(&mut self, now: Instant) -> Vec<String> {
        if self.swept.is_some_and(|at| now - at < SWEEP_INTERVAL) {
            return Vec::new();
        }
        self.swept = Some(now);
        self.tasks.retain(|_, task| task.is_alive(now));
        let unfinished = self
            .tasks
            .iter_mut()
            .filter(|(_, task)| task.finished.is_none());
        unfinished
            .filter_map(|(id, task)| {
                task.last_status
                    .take_if(|last| now - *last >= POLL_INTERVAL)
                    .map(|_| id.clone())
            })
            .collect()
    }

    /// Whether a refused `tasks/get` means that the task is gone, and not that its store failed once.
    fn is_lost(&mut self, now: Instant, id: &str, refusal: &Response) -> bool {
        let Some(task) = self.tasks.get_mut(id) else {
            return true;
        };
        (task.last_status, task.failed_polls) = (Some(now), task.failed_polls + 1);
        task.failed_polls >= MOST_FAILED_POLLS || refusal.error_code() == Some(INVALID_PARAMS)
    }

    fn start_task(&mut self, now: Instant, id: String, label: &str, view: &str) {
        // Sweeping at each doubling keeps abandoned tasks few, at a constant cost for each.
        if self.tasks.len().is_power_of_two() {
            self.tasks.retain(|_, task| task.is_alive(now));
        }
        let task = Task {
            label: label.to_owned(),
            created: now,
            lifetime: None,
            finished: None,
            last_status: Some(now),
            failed_polls: 0,
        };
        self.tasks.insert(id.clone(), task);
        self.on_status(now, &id, view, SeenBy::Client);
    }

    /// Drops the jobs that have ended from the front of each list.
    fn expire(&mut self, now: Instant) {
        while self
            .inputs
            .pop_front_if(|input| input.expires <= now)
            .is_some()
        {}
        while let Some(first) = self.tasks.first_entry()
            && !first.get().is_alive(now)
        {
            first.remove();
        }
    }
}

impl Task {
    fn is_alive(&self, now: Instant) -> bool {
        self.lifetime
            .is_none_or(|lifetime| now - self.created < lifetime)
            && self
                .finished
                .is_none_or(|finished| now - finished < COLLECT_TIMEOUT)
    }
}
