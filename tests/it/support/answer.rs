//! A JSON-RPC response, and the ways in which tests read one.

use serde_json::Value;

#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) message: Value,
    /// The bytes as they came, without the newline.
    pub(crate) line: String,
}

impl Answer {
    #[track_caller]
    pub(crate) fn result(&self) -> &Value {
        assert!(self.message["error"].is_null(), "an error: {}", self.line);
        &self.message["result"]
    }

    /// The code and message of a JSON-RPC error.
    #[track_caller]
    pub(crate) fn error(&self) -> (i64, &str) {
        let error = &self.message["error"];
        assert!(error.is_object(), "not an error: {:.1000}", self.line);
        (
            error["code"].as_i64().unwrap(),
            error["message"].as_str().unwrap(),
        )
    }

    /// The message of the error that a call gets when its server went away.
    #[track_caller]
    pub(crate) fn restarted(&self) -> &str {
        let (code, message) = self.error();
        assert!(message.starts_with("logMcpRestarted: "), "{message}");
        assert_eq!(code, -32603);
        message
    }

    /// Whether this is a JSON-RPC error or a tool result with `isError`.
    pub(crate) fn failed(&self) -> bool {
        self.message["error"].is_object() || self.message["result"]["isError"] == true
    }

    /// All that a model would read: an error's message, or a tool result's blocks.
    pub(crate) fn text(&self) -> String {
        match self.message["error"]["message"].as_str() {
            Some(message) => message.to_owned(),
            None => self.blocks().join("\n"),
        }
    }

    /// The JSON in a tool result's first block.
    #[track_caller]
    pub(crate) fn facts(&self) -> Value {
        let first = self.result()["content"][0]["text"]
            .as_str()
            .unwrap_or_default();
        let facts = serde_json::from_str(first);
        assert!(facts.is_ok(), "no JSON in {}", self.line);
        facts.unwrap()
    }

    #[track_caller]
    pub(crate) fn version(&self) -> String {
        self.facts()["version"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn pid(&self) -> u32 {
        serde_json::from_value(self.facts()["pid"].take()).unwrap()
    }

    /// The pid of the process that the `spawn` tool started.
    #[track_caller]
    pub(crate) fn helper(&self) -> u32 {
        serde_json::from_value(self.facts()["helper"].take()).unwrap()
    }

    /// What the proxy put after the fixture server's one block; empty if nothing.
    #[track_caller]
    pub(crate) fn notice(&self) -> String {
        self.result();
        self.blocks()[1..].join("\n")
    }

    fn blocks(&self) -> Vec<&str> {
        let blocks = self.message["result"]["content"]
            .as_array()
            .into_iter()
            .flatten();
        blocks
            .filter_map(|block| {
                block["text"]
                    .as_str()
                    .or(block["resource"]["text"].as_str())
            })
            .collect()
    }
}
