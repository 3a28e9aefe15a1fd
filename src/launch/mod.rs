//! Reads a command the way its launchers would, down to the programs that it runs. Runs nothing.
//!
//! `npm start` gives one [`Step`] for npm, one for each command of its script, and one for the file
//! that `node` is given there. Every question about a command is a function over those steps.

mod args;
pub(crate) mod batch;
pub(crate) mod launchers;
mod next;
mod own_watcher;
mod program;
mod reader;
pub(crate) mod shell;
mod step;
mod variables;
pub(crate) mod workspace;

pub(crate) use args::ParsedArgs;
pub(crate) use launchers::Kind;
pub(crate) use own_watcher::OwnWatcher;
pub(crate) use program::{environment_of, is_foreign, program_name};
pub(crate) use reader::{read, read_line};
pub(crate) use step::{Launch, Script, Step};

#[cfg(test)]
mod tests;
