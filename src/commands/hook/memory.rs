//! What the hook has told of one server, so that each agent hears each thing once.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::state::write_atomically;

const MOST_SUBAGENTS: usize = 32;

/// What one agent last heard on each topic.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Told(BTreeMap<String, Value>);

impl Told {
    /// Remembers `state` for `topic`, and returns whether the agent had heard otherwise, or nothing.
    pub(super) fn is_news(&mut self, topic: &str, state: impl Into<Value>) -> bool {
        let state = state.into();
        self.0.insert(topic.to_owned(), state.clone()) != Some(state)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    #[serde(flatten)]
    main: Told,
    /// The latest first.
    subagents: Vec<(String, Told)>,
}

/// Whose context the hook's words go to.
#[derive(Clone, Copy)]
pub(super) struct Hearer<'a> {
    /// A subagent's context is not the main agent's.
    pub(super) subagent: Option<&'a str>,
    /// In a new context, it has heard nothing.
    pub(super) is_new: bool,
}

impl Hearer<'_> {
    /// Gives `news` what this agent has been told by the memory in `file`, and stores what that adds.
    pub(super) fn tell<T>(self, file: Option<&Path>, news: impl FnOnce(&mut Told) -> T) -> T {
        let stored = file.and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        let before: Memory = stored.unwrap_or_default();
        let mut memory = before.clone();
        let Memory { main, subagents } = &mut memory;
        if let Some(id) = self.subagent
            && subagents.iter().all(|it| it.0 != id)
        {
            // What the main agent has heard happened before this one began.
            subagents.insert(0, (id.to_owned(), main.clone()));
            subagents.truncate(MOST_SUBAGENTS);
        }
        let own = subagents
            .iter_mut()
            .find(|it| Some(&*it.0) == self.subagent);
        let told = own.map_or(main, |it| &mut it.1);
        if self.is_new {
            told.0.clear();
        }
        let news = news(told);
        if let Some(file) = file.filter(|_| memory != before) {
            let _ = write_atomically(file, &memory);
        }
        news
    }
}
