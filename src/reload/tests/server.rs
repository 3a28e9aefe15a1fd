//! A model MCP server, as strict about its handshake as the strictest SDK.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::wire::{Era, SUBSCRIPTION_ID};

/// Simulated milliseconds.
pub(super) type Time = u64;

/// One saved state of the project.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Code {
    pub(super) version: u64,
    pub(super) bug: Option<Bug>,
    pub(super) build_time: Time,
    pub(super) start_time: Time,
    pub(super) storage: Storage,
    pub(super) holds_port: bool,
    pub(super) dislikes_preload: bool,
    pub(super) dies_on_probe: bool,
    pub(super) writes_own_file: bool,
    pub(super) asks_for_roots: bool,
    /// Lists `late` only a moment after its first list.
    pub(super) adds_tool_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bug {
    FailsToBuild,
    Exits,
    Hangs,
    Refuses,
}

/// What a server does with its one data file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Storage {
    #[default]
    None,
    Reads,
    /// It reads the file as it starts, and writes it back on any exit but a kill or a crash.
    SavesOnExit,
}

pub(super) enum Effect {
    Say {
        after: Time,
        message: Value,
    },
    /// The call with this id has been run.
    Run(Value),
    Exit,
}

pub(super) struct Server {
    pub(super) code: Code,
    pub(super) era: Option<Era>,
    /// Until when its job file says `running`.
    pub(super) job_until: Time,
    /// When each task finishes.
    tasks: BTreeMap<String, Time>,
    /// The calls that wait on a question, by the question's id. Every server counts from 0.
    questions: BTreeMap<u64, Value>,
    asked: u64,
    pub(super) listens: Vec<Value>,
    /// Until when it reads nothing, as a call blocks it.
    pub(super) hung_until: Time,
    late_tool_at: Option<Time>,
    awaits_roots: bool,
}

impl Server {
    pub(super) fn new(code: Code) -> Self {
        let (tasks, questions, listens) = Default::default();
        Self {
            code,
            era: None,
            job_until: 0,
            tasks,
            questions,
            asked: 0,
            listens,
            hung_until: 0,
            late_tool_at: None,
            awaits_roots: false,
        }
    }

    pub(super) fn receive(&mut self, now: Time, message: &Value) -> Vec<Effect> {
        let (id, params) = (&message["id"], &message["params"]);
        if let Some(batch) = message.as_array() {
            let effects = batch.iter().flat_map(|message| self.receive(now, message));
            let in_batch = |effect| match effect {
                Effect::Say { after, message } => Effect::Say {
                    after,
                    message: json!([message]),
                },
                effect => effect,
            };
            return effects.map(in_batch).collect();
        }
        let Some(method) = message["method"].as_str() else {
            if id == "roots" {
                self.awaits_roots = false;
                return Vec::new();
            }
            let call = self
                .questions
                .remove(&id.as_u64().unwrap())
                .expect("an answer to no question of this child's");
            assert_eq!(
                message["result"]["for"], call,
                "the answer to another child's question"
            );
            return vec![self.done(&call, 0)];
        };
        if id.is_null() {
            if method == "notifications/cancelled" {
                self.listens.retain(|listen| *listen != params["requestId"]);
            }
            if method == "notifications/initialized" && self.code.asks_for_roots {
                self.awaits_roots = true;
                let message = json!({"id": "roots", "method": "roots/list"});
                return vec![Effect::Say { after: 0, message }];
            }
            return Vec::new();
        }
        let is_modern = params["_meta"]["io.modelcontextprotocol/protocolVersion"].is_string();
        let era = if is_modern { Era::Modern } else { Era::Legacy };
        match method {
            "server/discover" if self.code.dies_on_probe => return vec![Effect::Exit],
            "initialize" | "server/discover" => return vec![self.handshake(id, era)],
            _ => assert_eq!(
                self.era,
                Some(era),
                "{method} came without the handshake of its era"
            ),
        }
        let reply = match method {
            "tools/call" => return self.call(now, id, params),
            "tools/list" => return self.list_tools(now, id),
            "subscriptions/listen" => {
                assert!(!self.listens.contains(id), "a listen was sent twice");
                self.listens.push(id.clone());
                let params = json!({"_meta": {SUBSCRIPTION_ID: id}, "notifications": {}});
                let method = "notifications/subscriptions/acknowledged";
                Effect::Say {
                    after: 1,
                    message: json!({"method": method, "params": params}),
                }
            }
            "tasks/get" | "tasks/result" => {
                self.task(now, id, method, params["taskId"].as_str().unwrap())
            }
            "ping" => answer(id, json!({}), 0),
            _ => answer(id, json!({}), 1),
        };
        vec![reply]
    }

    /// Ends every listen, as a server that sheds its subscribers does.
    pub(super) fn end_listens(&mut self) -> Vec<Effect> {
        self.listens
            .drain(..)
            .map(|id| answer(&id, json!({}), 2))
            .collect()
    }

    fn list_tools(&mut self, now: Time, id: &Value) -> Vec<Effect> {
        let mut names = vec!["work".to_owned(), format!("only_in_{}", self.code.version)];
        let mut effects = Vec::new();
        match self.late_tool_at {
            Some(at) if at <= now => names.push("late".to_owned()),
            None if self.code.adds_tool_late => {
                self.late_tool_at = Some(now + 300);
                let message = json!({"method": "notifications/tools/list_changed"});
                effects.push(Effect::Say {
                    after: 300,
                    message,
                });
            }
            _ => {}
        }
        let tools: Value = names.iter().map(|name| json!({ "name": name })).collect();
        effects.push(answer(id, json!({ "tools": tools }), 1));
        effects
    }

    fn handshake(&mut self, id: &Value, era: Era) -> Effect {
        if self.code.bug == Some(Bug::Refuses) {
            return refusal(id, -32603);
        }
        if self.era.is_some_and(|locked| locked != era) {
            return refusal(id, -32022);
        }
        assert!(self.era != Some(Era::Legacy), "initialize was sent twice");
        self.era = Some(era);
        answer(
            id,
            json!({"capabilities": {"tools": {}}, "protocolVersion": "2025-03-26"}),
            0,
        )
    }

    fn call(&mut self, now: Time, id: &Value, params: &Value) -> Vec<Effect> {
        let time = params["arguments"]["time"].as_u64().unwrap_or_default();
        let effect = match params["name"].as_str().unwrap() {
            "crash" => Effect::Exit,
            "hang" => {
                self.hung_until = now + time;
                self.done(id, time)
            }
            "job" => {
                self.job_until = self.job_until.max(now + time);
                self.done(id, 1)
            }
            "ask" if self.era == Some(Era::Legacy) => {
                self.questions.insert(self.asked, id.clone());
                let message = json!({"id": self.asked, "method": "elicitation/create", "params": {"for": id}});
                self.asked += 1;
                Effect::Say { after: 1, message }
            }
            "ask" if params["requestState"].is_null() => answer(
                id,
                json!({"resultType": "input_required", "requestState": id.to_string()}),
                1,
            ),
            "task" => {
                self.tasks.insert(id.to_string(), now + time);
                let task =
                    json!({"resultType": "task", "taskId": id.to_string(), "status": "working"});
                answer(
                    id,
                    if self.era == Some(Era::Modern) {
                        task
                    } else {
                        json!({ "task": task })
                    },
                    1,
                )
            }
            _ => self.done(id, time),
        };
        vec![Effect::Run(id.clone()), effect]
    }

    fn task(&self, now: Time, id: &Value, method: &str, task: &str) -> Effect {
        let Some(&finishes) = self.tasks.get(task) else {
            return refusal(id, -32602);
        };
        let view = match (method, self.era) {
            ("tasks/result", _) => {
                return answer(id, json!({"collected": task}), finishes.saturating_sub(now));
            }
            _ if now < finishes => json!({"status": "working"}),
            (_, Some(Era::Modern)) => {
                json!({"status": "completed", "result": {}, "collected": task})
            }
            _ => json!({"status": "completed"}),
        };
        answer(id, view, 1)
    }

    fn done(&self, id: &Value, after: Time) -> Effect {
        answer(
            id,
            json!({"content": [{"type": "text", "text": "done"}], "version": self.code.version, "awaitsRoots": self.awaits_roots}),
            after,
        )
    }
}

fn answer(id: &Value, result: Value, after: Time) -> Effect {
    Effect::Say {
        after,
        message: json!({"id": id, "result": result}),
    }
}

fn refusal(id: &Value, code: i64) -> Effect {
    Effect::Say {
        after: 0,
        message: json!({"id": id, "error": {"code": code, "message": "no"}}),
    }
}
