//! Decides what each entry needs, and makes that change.

use std::ffi::OsString;

use anyhow::Result;

use super::command_entry::{self, Proxied, watch_flags};
use super::document::quote;
use super::scopes::{self, ConfigScope, Place};
use super::servers::{Entry, Launch, Server};
use super::undo::{self, Part};
use super::undo_record::UndoRecord;
use super::{Run, build, sources, url_entry, warnings};
use crate::launch;
use crate::process::program_exists;
use crate::project::{Scope, WatchOptions};

/// With one of these, the user has already said how the server is built and watched.
const CHOICES: [&str; 2] = ["--build", "--watch"];
/// The starts of the variables that Claude Code fills in only for a plugin that is installed.
const PLUGIN_VARIABLES: [&str; 2] = ["${CLAUDE_PLUGIN_", "${user_config."];

/// Why `server` is left as it is. One that the user has named needs no local code.
pub(super) fn obstacle(
    run: &Run,
    place: &Place,
    server: &Server,
    is_named: bool,
) -> Result<Option<String>> {
    let mut config = place.config.document.clone();
    let needs_plugin = PLUGIN_VARIABLES.iter().any(|it| config.text.contains(it));
    Ok(match &server.launch {
        _ if place.scope == ConfigScope::Plugin && !run.options.local => Some(
            "it is shipped with a Claude Code plugin, whose users may not have mcp-reload"
                .to_owned(),
        ),
        _ if place.scope == ConfigScope::Plugin && needs_plugin => {
            Some("it has a variable that only an installed plugin gets".to_owned())
        }
        Launch::Stdio(words) if is_a_whole_line(&words[0]) => {
            Some(r#"its "command" holds arguments too; move them to "args""#.to_owned())
        }
        Launch::Stdio(words) if is_named || run.program.is_run_by(words) => None,
        Launch::Stdio(_) => {
            let has_code = scope(run, server).is_ok_and(|scope| scope.has_local_code());
            (!has_code).then(|| "its command names no local code".to_owned())
        }
        Launch::Url(url) if let Some(variable) = run.client.unset_variable(url, &run.root) => Some(
            format!("its URL cannot be checked, as {variable} is not set here"),
        ),
        Launch::Url(url) => {
            let table = run.entry(&mut config, &server.name).table()?;
            let how = || {
                format!(
                    "it is reached by URL, so it is wrapped only by name: `{} NAME`",
                    run.init_command()
                )
            };
            url_entry::obstacle(&table, &run.expand(url)).or((!is_named).then(how))
        }
        Launch::Other => {
            Some(r#"it has no URL, and no "command" with the type "stdio""#.to_owned())
        }
    })
}

/// Cursor splits such a command into words, and the proxy does not.
fn is_a_whole_line(command: &str) -> bool {
    let first = command.split_once(' ').map(|(first, _)| first);
    first.is_some_and(|first| program_exists(first.as_ref())) && !program_exists(command.as_ref())
}

/// `needs_name` says that the proxy's default name would also be another entry's.
pub(super) fn put_in(
    run: &mut Run,
    place: &mut Place,
    server: &Server,
    needs_name: bool,
) -> Result<()> {
    let (name, is_copy) = (&server.name, place.is_copy());
    let starts_anywhere = place.scope == ConfigScope::User;
    undo::apply(
        run,
        &mut place.config,
        Part::Server(name),
        |run, config, record| {
            let mut entry = run.entry(config, name);
            let env = entry.get("env")?;
            let variables = env.iter().flat_map(|env| env.members());
            let program = run
                .program
                .command_with(variables.map(|it| it.key.as_str()));
            match &server.launch {
                Launch::Stdio(words) if run.program.supersedes(&words[0]) => {
                    entry.replace("command", "command", &quote(program))?;
                }
                Launch::Stdio(words) if run.program.is_run_by(words) => {}
                Launch::Stdio(_) => command_entry::wrap(&mut entry, program)?,
                Launch::Url(_) | Launch::Other => {
                    url_entry::wrap(&mut entry, program)?;
                    run.report.note(format!(
                    "you still start and restart {name:?} yourself. To have the proxy do it, add \"--\" and the \
                     server's command to its args."
                ));
                }
            }
            if is_copy {
                record.copied = Some(scopes::env_hash(&entry)?);
            }
            let mut setup = Setup { run, entry, server };
            setup.complete(needs_name, starts_anywhere, record)
        },
    )
}

pub(super) fn take_out(run: &mut Run, place: &mut Place, server: &Server) -> Result<()> {
    let (name, proxied) = (&server.name, Proxied::of(server.launch.words()));
    if run.is_proxied(server) && proxied.has("--url") && !proxied.command.is_empty() {
        let why = "the proxy starts this HTTP server, which the client cannot do without it";
        run.report.skipped(name, why);
        return Ok(());
    }
    let env = (place.scope == ConfigScope::Local)
        .then(|| scopes::env_hash(&run.entry(&mut place.config.document, name)))
        .transpose()?;
    let record = undo::revert(run, &mut place.config, Part::Server(name))?;
    if run.is_proxied(server) && env.is_some() && record.copied == env {
        place.remove_entry();
    }
    Ok(())
}

/// What the proxy would watch for `server`, given no flags.
pub(super) fn scope(run: &Run, server: &Server) -> Result<Scope> {
    let command = match &server.launch {
        Launch::Stdio(words) if run.program.is_run_by(words) => Proxied::of(words).command,
        Launch::Stdio(words) => words,
        Launch::Url(_) | Launch::Other => &[],
    };
    let cwd = run.expand(server.cwd.as_deref().unwrap_or("."));
    let (command, options) = (expanded(run, command), WatchOptions::default());
    Ok(Scope::infer(&command, &run.root.join(cwd), &options)?)
}

fn expanded(run: &Run, command: &[String]) -> Vec<OsString> {
    command.iter().map(|word| run.expand(word).into()).collect()
}

/// An entry that runs the proxy, while it is given what it lacks.
struct Setup<'a> {
    run: &'a mut Run,
    entry: Entry<'a>,
    server: &'a Server,
}

impl Setup<'_> {
    fn complete(
        &mut self,
        needs_name: bool,
        starts_anywhere: bool,
        record: &mut UndoRecord,
    ) -> Result<()> {
        let (words, name) = (self.words()?, self.entry.name);
        let proxied = Proxied::of(&words);
        for (index, _) in watch_flags(proxied.command)
            .into_iter()
            .rev()
            .filter(|_| !proxied.has("--child"))
        {
            self.entry.remove_arg(proxied.separator() + 1 + index)?;
        }
        if needs_name && !proxied.has("--name") {
            match name.starts_with('-') {
                true => self.add_flags(&[&format!("--name={name}")])?,
                false => self.add_flags(&["--name", name])?,
            }
        }
        if proxied.command.is_empty() || proxied.has("--child") {
            return Ok(());
        }
        self.consider_sources(starts_anywhere, record)?;

        let (words, (launch, scope)) = (self.words()?, self.read()?);
        let is_chosen = CHOICES.iter().any(|flag| Proxied::of(&words).has(flag));
        for warning in warnings::of(&self.entry, &launch, &scope, is_chosen)? {
            self.run.report.note(warning);
        }
        if is_chosen {
            Ok(())
        } else {
            self.add_build(Proxied::of(&words).command, &scope)
        }
    }

    /// Under `--sources`, swaps a build's output for its source. Otherwise names that choice.
    fn consider_sources(&mut self, starts_anywhere: bool, record: &mut UndoRecord) -> Result<()> {
        let (words, (launch, scope), name) = (self.words()?, self.read()?, self.entry.name);
        let (proxied, built) = (Proxied::of(&words), scope.built_elsewhere());
        let Some(built) = built
            .iter()
            .find(|it| it.package == scope.project_root && it.is_javascript)
        else {
            return Ok(());
        };
        let found = sources::find(proxied.command, &launch, built, starts_anywhere);
        let note = match (found, self.run.options.sources) {
            (Err(_), false) => return Ok(()),
            (Err(reason), true) => format!("{name:?} cannot run from its sources: {reason}."),
            (Ok(_), false) => format!(
                "each reload of {name:?} waits for its build. `{} --sources` runs its TypeScript directly, which \
                 is quicker.",
                self.run.init_command()
            ),
            (Ok(found), true) => {
                for (index, replacement) in found.replacements.iter().rev() {
                    self.entry
                        .replace_arg(proxied.separator() + 1 + index, &replacement.new)?;
                }
                for index in proxied.positions("--build").into_iter().rev() {
                    self.entry.remove_arg(index)?;
                }
                record.replaced = found.replacements.map(|(_, it)| it).into();
                let tsx = match found.fetches_tsx {
                    true => " npx fetches tsx, which is not installed where the server starts.",
                    false => "",
                };
                format!(
                    "{name:?} now runs without its build, so types are not checked, and files that the build \
                     copies or generates are not made.{tsx}"
                )
            }
        };
        self.run.report.note(note);
        Ok(())
    }

    fn add_build(&mut self, command: &[String], scope: &Scope) -> Result<()> {
        let (run, name, built) = (&mut *self.run, self.entry.name, scope.built_elsewhere());
        if built.is_empty() {
            let mut paths = command
                .iter()
                .filter(|word| word.contains('/') && !word.contains("://"));
            if let Some(variable) =
                paths.find_map(|word| run.client.unset_variable(word, &run.root))
            {
                run.report.note(format!(
                    "{variable} is not set here, so it is not known whether {name:?} runs a build's output and \
                     needs \"--build\"."
                ));
            }
        } else if let Some(line) = build::command(&scope.project_root, &built) {
            return self.add_flags(&["--build", &line]);
        } else {
            run.report.note(format!(
                "{name:?} runs a build's output, and no build command was found. Put \"--build\" and that command \
                 before the \"--\" in its args, or an edit to a source reloads nothing."
            ));
        }
        Ok(())
    }

    fn add_flags(&mut self, flags: &[&str]) -> Result<()> {
        let flags = Vec::from_iter(flags.iter().map(|flag| quote(flag)));
        let end = Proxied::of(&self.words()?).separator();
        self.entry.insert_args(end, &flags)
    }

    fn words(&self) -> Result<Vec<String>> {
        Ok(self.entry.launch()?.words().to_vec())
    }

    /// What the server's command runs and what the proxy would watch, as the entry now stands.
    fn read(&self) -> Result<(launch::Launch, Scope)> {
        let launch = self.entry.launch()?;
        let command = expanded(self.run, Proxied::of(launch.words()).command);
        let scope = scope(
            self.run,
            &Server {
                launch,
                ..self.server.clone()
            },
        )?;
        Ok((launch::read(&command, &scope.cwd), scope))
    }
}
