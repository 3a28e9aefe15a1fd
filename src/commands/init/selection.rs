//! Picks the entries to work on, and explains when there are none.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::Result;

use super::command_entry::Proxied;
use super::scopes::{ConfigScope, Place};
use super::servers::Server;
use super::{Run, server_setup};
use crate::text::Hinted;

pub(super) struct Choice {
    /// The index of its place.
    pub(super) place: usize,
    pub(super) server: Server,
    /// The proxy's default name would also be another entry's.
    pub(super) needs_name: bool,
}

/// Checks the names that were given, and leaves out the user's servers of other projects.
pub(super) fn narrow(run: &Run, places: &mut Vec<Place>, others: &[String]) -> Result<()> {
    let names = &run.options.servers;
    let known = BTreeSet::from_iter(places.iter().flat_map(|it| &it.servers).map(|it| &it.name));
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        let hint = match known.is_empty() {
            true => run.client.how_to_add(),
            false => format!("its servers are {:?}", Vec::from_iter(known)),
        };
        let error = format!("this project has no server named {unknown:?}");
        return Err(refusal(error, hint, others));
    }
    let is_here = |server: &Server| {
        let scope = server_setup::scope(run, server).ok();
        let code = scope
            .filter(|it| it.has_local_code())
            .map(|it| it.project_root);
        code.is_some_and(|code| code.starts_with(&run.checkout) || run.root.starts_with(code))
    };
    let is_meant = |server: &Server| names.contains(&server.name) || is_here(server);
    places.retain(|place| place.scope != ConfigScope::User || place.servers.iter().any(is_meant));
    Ok(())
}

/// The entries that the client uses and that can be wrapped. There is at least one.
pub(super) fn to_wrap(run: &mut Run, places: &[Place], others: &[String]) -> Result<Vec<Choice>> {
    let are_named = !run.options.servers.is_empty();
    let (mut chosen, mut reasons, mut proxy_names) = (Vec::new(), Vec::new(), Vec::new());
    let mut seen = BTreeSet::new();
    let mut hint = format!(
        "`{} NAME` wraps a stdio server wherever its code is",
        run.init_command()
    );
    for (index, place) in places.iter().enumerate() {
        for server in place.servers.iter().filter(|it| seen.insert(&it.name)) {
            let (name, is_selected) = (&server.name, run.is_selected(server));
            let is_plugins = place.scope == ConfigScope::Plugin && !run.options.local;
            match server_setup::obstacle(run, place, server, are_named && is_selected)? {
                None => {
                    let default = default_name(run, server);
                    proxy_names.extend(default.clone());
                    chosen.extend(is_selected.then_some((index, server, default)));
                }
                Some(_) if !is_selected => {}
                Some(reason) => {
                    if is_plugins {
                        "`mcp-reload init --local` wraps a copy for you alone"
                            .clone_into(&mut hint);
                    } else if are_named {
                        "mcp-reload wraps a server that has a \"command\", or one on Streamable HTTP at a loopback \
                         URL with at most fixed headers".clone_into(&mut hint);
                    }
                    if are_named {
                        return Err(
                            Hinted::new(format!("cannot wrap {name:?}: {reason}"), hint).into()
                        );
                    }
                    run.report.skipped(name, &reason);
                    reasons.push(format!("{name:?}: {reason}"));
                }
            }
        }
    }
    if !chosen.is_empty() {
        let choice = |(place, server, default): (usize, &Server, Option<OsString>)| Choice {
            place,
            server: server.clone(),
            needs_name: proxy_names
                .iter()
                .filter(|it| Some(*it) == default.as_ref())
                .count()
                > 1,
        };
        return Ok(chosen.into_iter().map(choice).collect());
    }
    if !reasons.is_empty() {
        let error = format!("found no server to wrap ({})", reasons.join("; "));
        return Err(refusal(error, hint, others));
    }
    let format = run.client.format();
    let error = match run.root.join(format.file).exists() {
        true => format!("{} has no servers under {:?}", format.file, format.servers),
        false => format!("there is no {} in {}", format.file, run.root.display()),
    };
    Err(refusal(error, run.client.how_to_add(), others))
}

/// What `status` and the hook call the entry's proxy without `--name`. `None` for the dev-process server.
fn default_name(run: &Run, server: &Server) -> Option<OsString> {
    let proxied = Proxied::of(server.launch.words());
    if run.is_proxied(server) && proxied.command.is_empty() && !proxied.has("--url") {
        return None;
    }
    let scope = server_setup::scope(run, server).ok()?;
    scope.project_root.file_name().map(ToOwned::to_owned)
}

/// An error whose hint first names the other configs, as one of them may be what the user meant.
fn refusal(error: String, hint: String, others: &[String]) -> anyhow::Error {
    let hints = [others, &[hint]].concat();
    Hinted::new(error, hints.join("; or ")).into()
}
