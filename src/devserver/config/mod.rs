//! Finds and reads `rewatch.config.json`, or else what the project offers. Files are read again for
//! every call.

mod launch_json;
mod node;
mod parse;
mod procfile;
mod project;
mod spec;

use std::path::Path;

pub(super) use node::url_path;
use spec::Entries;
pub(super) use spec::ProcessSpec;
#[cfg(test)]
pub(super) use spec::Ready;

use crate::files::paths::find_upward;

const FILE_NAME: &str = "rewatch.config.json";

pub(super) struct Config {
    pub(super) processes: Entries,
}

impl Config {
    /// Reads the file that the user named, else the nearest one, else what the project offers.
    /// The error is a message for the caller of a tool.
    pub(super) fn load(named: Option<&Path>) -> Result<Self, String> {
        let cwd = std::env::current_dir()
            .map_err(|error| format!("Cannot find the working directory: {error}"))?;
        let processes = match (named.map(|it| cwd.join(it)), find_upward(&cwd, FILE_NAME)) {
            (Some(path), _) => parse::parse(&path, &project::read(&path)?)?,
            (None, Some(path)) => parse::parse(&path, &project::read_if_trusted(&path)?)?,
            (None, None) => project::discover(&cwd).ok_or_else(|| {
                format!(
                    "No {FILE_NAME} in {} or above it, and no Procfile, .claude/launch.json or \
                 package.json with a dev script. Create the file, for example: {}",
                    cwd.display(),
                    project::example(&cwd)
                )
            })?,
        };
        Ok(Self { processes })
    }

    /// The settings of `name`, or the mistake in them. The outer error is that there is no such name.
    pub(super) fn find(&self, name: &str) -> Result<&Result<ProcessSpec, String>, String> {
        let found = self.processes.iter().find(|(known, _)| known == name);
        found.map(|(_, settings)| settings).ok_or_else(|| {
            let names = Vec::from_iter(self.processes.iter().map(|(name, _)| &**name)).join(", ");
            format!("Process '{name}' not found. Available processes: {names}")
        })
    }

    /// All that `name` depends on, directly or not, each after its own dependencies. The error is
    /// the first mistake in any of them, or in `name` itself.
    pub(super) fn start_order<'a>(&'a self, name: &'a str) -> Result<Vec<&'a str>, String> {
        let mut order = Vec::new();
        // The way from `name` to the process being visited, with the dependencies that each has left.
        let mut path = vec![(name, self.find(name)?.as_ref()?.depends_on.iter())];
        while let Some((name, remaining)) = path.last_mut() {
            let Some((next, place)) = remaining.next() else {
                order.push(*name);
                path.pop();
                continue;
            };
            if let Some(start) = path.iter().position(|(name, _)| name == next) {
                let cycle = Vec::from_iter(path[start..].iter().map(|it| it.0)).join(" -> ");
                return Err(format!(
                    "{place}: this makes a cycle, {cycle} -> {next}. Remove one of these dependencies"
                ));
            }
            if !order.contains(&next.as_str()) {
                let found = self.find(next).map_err(|it| format!("{place}: {it}"))?;
                path.push((next, found.as_ref()?.depends_on.iter()));
            }
        }
        order.pop();
        Ok(order)
    }
}
