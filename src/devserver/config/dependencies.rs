//! Puts the processes that one depends on in the order in which to start them.

use super::{Config, ProcessSpec};

/// One name in `dependsOn`.
#[derive(Clone, Debug)]
pub(crate) struct Dependency {
    pub(super) name: String,
    /// Its file, line and key, for an error to name.
    pub(super) place: String,
}

/// All that `name` depends on, directly or not, each after its own dependencies.
pub(crate) fn start_order<'a>(
    config: &'a Config,
    name: &'a str,
    process: &'a ProcessSpec,
) -> Result<Vec<(&'a str, &'a ProcessSpec)>, String> {
    let mut order = Vec::new();
    // The way from `name` to the process being visited, with the dependencies that each has left.
    let mut path = vec![(name, process, process.depends_on.iter())];
    while let Some((name, process, remaining)) = path.last_mut() {
        let Some(Dependency { name: next, place }) = remaining.next() else {
            order.push((*name, *process));
            path.pop();
            continue;
        };
        if let Some(start) = path.iter().position(|(name, ..)| name == next) {
            let cycle = Vec::from_iter(path[start..].iter().map(|(name, ..)| *name)).join(" -> ");
            return Err(format!(
                "{place}: this makes a cycle, {cycle} -> {next}. Remove one of these dependencies"
            ));
        }
        if !order.iter().any(|(name, _)| name == next) {
            let found = config
                .find(next)
                .map_err(|error| format!("{place}: {error}"))?;
            let process = found.as_ref().map_err(String::clone)?;
            path.push((next, process, process.depends_on.iter()));
        }
    }
    order.pop();
    Ok(order)
}
