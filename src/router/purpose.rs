//! What a request means to the proxy, which decides what is done with its answer.

use serde_json::{Value, json};

use crate::wire::{Request, json};

pub(super) enum Purpose {
    /// `initialize` or `server/discover`, kept whole so that it can go to another child.
    Handshake(Box<Request>),
    ToolCall {
        name: Option<String>,
    },
    Prompt,
    List {
        list: List,
        is_first_page: bool,
    },
    Read,
    Complete,
    SetLevel {
        params: String,
    },
    Subscribe {
        uri: String,
    },
    Unsubscribe {
        uri: String,
    },
    Task {
        verb: TaskVerb,
        task_id: String,
    },
    Ping,
    /// A request that stays open for good, and so cannot be waited for.
    Endless,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TaskVerb {
    Get,
    Result,
    Cancel,
}

impl Purpose {
    pub(super) fn of(request: &Request) -> Self {
        let param = |key| json::get::<String>(&request.line, &["params", key]);
        let task = |verb| param("taskId").map(|task_id| Self::Task { verb, task_id });
        let known = match request.method.as_str() {
            "tools/call" => Some(Self::ToolCall {
                name: request.name.clone(),
            }),
            "prompts/get" => Some(Self::Prompt),
            "initialize" | "server/discover" => Some(Self::Handshake(Box::new(request.clone()))),
            "completion/complete" => Some(Self::Complete),
            "resources/read" => Some(Self::Read),
            "logging/setLevel" => {
                json::find(&request.line, &["params"]).map(|params| Self::SetLevel {
                    params: params.to_owned(),
                })
            }
            "resources/subscribe" => param("uri").map(|uri| Self::Subscribe { uri }),
            "resources/unsubscribe" => param("uri").map(|uri| Self::Unsubscribe { uri }),
            "tasks/get" => task(TaskVerb::Get),
            "tasks/result" => task(TaskVerb::Result),
            "tasks/cancel" => task(TaskVerb::Cancel),
            "ping" => Some(Self::Ping),
            "events/stream" => Some(Self::Endless),
            method => List::named(method).map(|list| Self::List {
                list,
                is_first_page: param("cursor").is_none(),
            }),
        };
        known.unwrap_or(Self::Other)
    }

    /// Whether this is `server/discover`, by which clients find out whether a server is modern.
    pub(super) fn is_probe(&self) -> bool {
        matches!(self, Self::Handshake(request) if request.method != "initialize")
    }

    /// Whether the answer depends on the server's code, and so says when that is stale.
    pub(super) fn runs_code(&self) -> bool {
        matches!(
            self,
            Self::ToolCall { .. }
                | Self::Prompt
                | Self::Read
                | Self::Complete
                | Self::List { .. }
                | Self::Other
        )
    }

    pub(super) fn is_cacheable(&self) -> bool {
        matches!(self, Self::Handshake(_) | Self::List { .. } | Self::Read)
    }

    pub(super) fn blocks_reload(&self) -> bool {
        !matches!(self, Self::Ping | Self::Endless)
    }
}

/// The things that a server offers, and announces changes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offering {
    Tools,
    Prompts,
    Resources,
}

impl Offering {
    pub(super) const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// Its key in `capabilities`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
        }
    }

    /// Its key in the filter of a `subscriptions/listen`.
    pub(super) fn filter(self) -> String {
        format!("{}ListChanged", self.name())
    }

    pub(super) fn list_changed(self) -> String {
        format!("notifications/{}/list_changed", self.name())
    }
}

#[derive(Clone, Copy)]
pub(super) struct List {
    pub(super) kind: Offering,
    /// The member of the result that holds the items.
    key: &'static str,
}

impl List {
    pub(super) fn named(method: &str) -> Option<Self> {
        let (kind, key) = match method {
            "tools/list" => (Offering::Tools, "tools"),
            "prompts/list" => (Offering::Prompts, "prompts"),
            "resources/list" => (Offering::Resources, "resources"),
            "resources/templates/list" => (Offering::Resources, "resourceTemplates"),
            _ => return None,
        };
        Some(Self { kind, key })
    }

    pub(super) fn result(self, items: Vec<Value>) -> Value {
        json!({ self.key: items })
    }
}
