//! What every step of the state machine works with.

use std::collections::VecDeque;

use super::event::{Action, Settings};
use super::timers::Timers;
use crate::explain::{Advice, LogEntry};
use crate::router::{ClientSide, Output};

pub(super) struct Context {
    pub(super) settings: Settings,
    pub(super) client: ClientSide,
    pub(super) timers: Timers,
    pub(super) actions: VecDeque<Action>,
}

impl Context {
    /// Queues an action behind the lines that the router has decided on so far.
    pub(super) fn act(&mut self, action: Action) {
        while let Some(output) = self.client.out.pop() {
            self.actions.push_back(Action::Route(output));
        }
        self.actions.push_back(action);
    }

    /// Tells the log and the model, once each.
    pub(super) fn advise(&mut self, advice: Advice) {
        self.log(LogEntry::Advice(advice.clone()));
        self.client.notices.advise(advice);
    }

    pub(super) fn log(&mut self, entry: LogEntry) {
        self.act(Action::Route(Output::Log(Box::new(entry))));
    }
}
