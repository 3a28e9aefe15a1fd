//! Picks the entries to work on, and explains when there are none.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use super::entry::ServerEntry;
use super::proxied::Proxied;
use super::scopes::{ConfigScope, Place};
use super::setup::Setup;
use super::url_entry;
use crate::process::program_exists;
use crate::text::Hinted;

/// The starts of the variables that Claude Code fills in only for a plugin that is installed.
const PLUGIN_VARIABLES: [&str; 2] = ["${CLAUDE_PLUGIN_", "${user_config."];

pub(super) struct Choice {
    /// The index of its place.
    pub(super) place: usize,
    pub(super) server: ServerEntry,
    /// The proxy's default name would also be another entry's.
    pub(super) needs_name: bool,
}

/// Checks the names that were given, and leaves out the user's servers of other projects.
pub(super) fn narrow(setup: &Setup, places: &mut Vec<Place>) -> Result<(), Hinted> {
    let names = &setup.options.servers;
    let known = BTreeSet::from_iter(places.iter().flat_map(|it| &it.servers).map(|it| &it.name));
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        let hint = match known.is_empty() {
            true => setup.options.client.how_to_add(),
            false => format!("its servers are {:?}", Vec::from_iter(known)),
        };
        let error = format!("this project has no server named {unknown:?}");
        return Err(Hinted::new(error, hint));
    }
    let is_meant = |server: &ServerEntry| {
        let scope = setup.scope(server).ok().filter(|it| it.has_local_code());
        let is_here =
            |code: PathBuf| setup.root.starts_with(&code) || code.starts_with(&setup.checkout);
        names.contains(&server.name) || scope.map(|it| it.project_root).is_some_and(is_here)
    };
    places.retain(|place| place.scope != ConfigScope::User || place.servers.iter().any(is_meant));
    Ok(())
}

/// The entries that the client uses and that can be wrapped. There is at least one.
pub(super) fn to_wrap(setup: &mut Setup, places: &[Place]) -> Result<Vec<Choice>, Hinted> {
    let are_named = !setup.options.servers.is_empty();
    let (mut fit, mut reasons, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    let mut hint = format!(
        "`{} NAME` wraps a stdio server wherever its code is",
        setup.init_command()
    );
    for (index, place) in places.iter().enumerate() {
        for server in place.servers.iter().filter(|it| seen.insert(&it.name)) {
            let (name, is_selected) = (&server.name, setup.is_selected(server));
            match obstacle(setup, place, server, are_named && is_selected) {
                None => fit.push((index, server, default_name(setup, server))),
                Some(_) if !is_selected => {}
                Some(reason) => {
                    if place.scope == ConfigScope::Plugin && !setup.options.local {
                        hint = "`mcp-reload init --local` wraps a copy for you alone".to_owned();
                    } else if are_named {
                        hint = "mcp-reload wraps a server that has a \"command\", or one on Streamable HTTP at a \
                                loopback URL with at most fixed headers".to_owned();
                    }
                    if are_named {
                        return Err(Hinted::new(format!("cannot wrap {name:?}: {reason}"), hint));
                    }
                    setup.report.skipped(name, &reason);
                    reasons.push(format!("{name:?}: {reason}"));
                }
            }
        }
    }
    let selected = fit.iter().filter(|it| setup.is_selected(it.1));
    let chosen = Vec::from_iter(selected.map(|(place, server, name)| Choice {
        place: *place,
        server: (*server).clone(),
        needs_name: name.is_some() && fit.iter().filter(|it| it.2 == *name).count() > 1,
    }));
    if !chosen.is_empty() {
        return Ok(chosen);
    }
    if !reasons.is_empty() {
        let error = format!("found no server to wrap ({})", reasons.join("; "));
        return Err(Hinted::new(error, hint));
    }
    let format = setup.options.client.format();
    let error = match setup.root.join(format.file).exists() {
        true => format!("{} has no servers under {:?}", format.file, format.servers),
        false => format!("there is no {} in {}", format.file, setup.root.display()),
    };
    Err(Hinted::new(error, setup.options.client.how_to_add()))
}

/// Why `server` is left as it is. One that the user has named needs no local code.
fn obstacle(setup: &Setup, place: &Place, server: &ServerEntry, is_named: bool) -> Option<String> {
    let (is_plugins, text) = (
        place.scope == ConfigScope::Plugin,
        &place.config.document.text,
    );
    let reason = if is_plugins && !setup.options.local {
        "it is shipped with a Claude Code plugin, whose users may not have mcp-reload"
    } else if is_plugins && PLUGIN_VARIABLES.iter().any(|it| text.contains(it)) {
        "it has a variable that only an installed plugin gets"
    } else if let Some(url) = &server.url {
        return url_entry::obstacle(setup, &server.table, url, is_named);
    } else if server.command.is_empty() {
        r#"it has no URL, and no "command" with the type "stdio""#
    } else if is_a_whole_line(&server.command[0]) {
        r#"its "command" holds arguments too; move them to "args""#
    } else if is_named
        || setup.program.is_run_by(&server.command)
        || setup.scope(server).is_ok_and(|it| it.has_local_code())
    {
        return None;
    } else {
        "its command names no local code"
    };
    Some(reason.to_owned())
}

/// Cursor splits such a command into words, and the proxy does not.
fn is_a_whole_line(command: &str) -> bool {
    let first = command.split_once(' ').map(|(first, _)| first);
    first.is_some_and(|first| program_exists(first.as_ref())) && !program_exists(command.as_ref())
}

/// What `status` and the hook call the entry's proxy without `--name`. `None` for the dev-process server.
fn default_name(setup: &Setup, server: &ServerEntry) -> Option<OsString> {
    let command = Proxied::of(&server.command, &setup.program);
    if !command.proxy.is_empty() && command.server.is_empty() && !command.has("--url") {
        return None;
    }
    let scope = setup.scope(server).ok()?;
    scope.project_root.file_name().map(ToOwned::to_owned)
}
