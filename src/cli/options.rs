//! Turns the command line into the proxy's options.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, iter};

use anyhow::Context;

use super::args::Serve;
use crate::launch::{self, OwnWatcher};
use crate::preload::Cold;
use crate::project::{self, Scope, WatchOptions};
use crate::proxy::{self, ANY_PORT, Commands, Endpoint, header_variable};
use crate::reload::{self, Connection, KeepSpares};
use crate::secret::{CommandName, Redactor, Secret};
use crate::state::{reload_state_file, trace};
use crate::text::Hinted;
use crate::{process, router};

const START_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn of_proxy(mut args: Serve) -> anyhow::Result<proxy::ProxyOptions> {
    args.header = header_variable::expand_headers(&args.header);
    args.url = args
        .url
        .as_deref()
        .map(header_variable::expand_url)
        .transpose()?;
    let endpoint = args
        .url
        .as_deref()
        .map(|url| Endpoint::parse(url, &args.header))
        .transpose()?;
    let connection = connection(&args, endpoint.as_ref())?;
    let scope = scope(&args, &watch_options(&args))?;
    if let Some(path) = &args.trace {
        start_trace(path)?;
    }
    let is_built_in = args.command.is_empty() && endpoint.is_none();
    let words = if is_built_in {
        built_in_command(&args)?
    } else {
        args.command.clone()
    };
    let command = match &endpoint {
        Some(endpoint) if words.is_empty() => CommandName::of(&[endpoint.origin()]),
        _ => CommandName::of(&words),
    };
    let own_watcher = OwnWatcher::of(&launch::read(&args.command, &env::current_dir()?));
    let warm_obstacle = if args.no_preload {
        Some(Cold::NoPreload)
    } else if own_watcher.is_some() {
        Some(Cold::OwnWatcher)
    } else {
        scope.warm_obstacle()
    };
    let settings = reload::Settings {
        router: router::RouterSettings {
            name: name(&args, &scope),
            id_prefix: format!("mcp-reload-{}", std::process::id()),
            own_tools: !args.no_tools,
            tool_rules: super::tool_rules::read(&env::current_dir()?),
            notices: !args.no_notices,
            max_message: args.max_message,
            is_built_in,
            is_http: endpoint.is_some(),
            is_outside: connection == Connection::Attached,
            redactor: redactor(&args).with_env_folders(env_folders(&args, &scope)),
        },
        connection,
        command,
        build: args.build.as_deref().map(CommandName::of_line),
        own_watcher,
        preload: scope.has_preload(),
        keep_spares: match (args.warm, args.no_warm) {
            (true, _) => KeepSpares::Always,
            (_, true) => KeepSpares::Never,
            _ => KeepSpares::WhileEditing,
        },
        warm_obstacle,
        stop_first: args.stop_first,
        stateless: args.stateless || is_built_in,
        start_timeout: args.start_timeout.unwrap_or(START_TIMEOUT),
        first_start_timeout: args
            .start_timeout
            .unwrap_or(args.build_timeout.max(START_TIMEOUT)),
        build_timeout: args.build_timeout,
        hold: args.hold,
    };
    let mut words = words.into_iter();
    let commands = Commands {
        program: words.next(),
        arguments: Secret::new(words.collect()),
        endpoint,
        cwd: env::current_dir()?,
        build: Secret::new(args.build.unwrap_or_default()),
        project_root: scope.project_root.clone(),
        stop_timeout: args.stop_timeout,
        relocation: None,
    };
    Ok(proxy::ProxyOptions {
        commands,
        scope,
        settings,
        early_input: Vec::new(),
    })
}

fn connection(args: &Serve, endpoint: Option<&Endpoint>) -> Result<Connection, Hinted> {
    const HINT: &str = "name the server's command after `--`, so that mcp-reload runs it";
    match (endpoint.map(Endpoint::fixed_port), args.command.is_empty()) {
        (None, _) => Ok(Connection::Stdio),
        (Some(None), false) => Ok(Connection::AnyPort),
        (Some(Some(_)), false) => Ok(Connection::FixedPort),
        (Some(None), true) => Err(Hinted::new(
            format!("--url has {ANY_PORT}, but there is no command to give a port to"),
            HINT,
        )),
        (Some(Some(_)), true) if args.build.is_some() => Err(Hinted::new(
            "--build does nothing for a server that something else runs",
            HINT,
        )),
        (Some(Some(_)), true) => Ok(Connection::Attached),
    }
}

fn built_in_command(args: &Serve) -> anyhow::Result<Vec<OsString>> {
    let config = args
        .config
        .iter()
        .flat_map(|file| ["--config".into(), file.into()]);
    let program = iter::once(process::own_executable()?.into());
    Ok(program.chain(["--child".into()]).chain(config).collect())
}

fn redactor(args: &Serve) -> Redactor {
    let words = args.command.iter().skip(1).map(OsString::as_os_str);
    let lines = args.build.iter().chain(&args.url).map(OsStr::new);
    // The last word of a header is its value, after any scheme such as `Bearer`.
    let values = args
        .header
        .iter()
        .filter_map(|header| header.rsplit([':', ' ']).next());
    let headers = values.map(|value| ("token".into(), value.into()));
    Redactor::new(words.chain(lines), env::vars_os().chain(headers))
}

/// The project, the working folder, and the folder of each path in the command, `--env-file` included.
fn env_folders(args: &Serve, scope: &Scope) -> BTreeSet<PathBuf> {
    let words = args.command.iter().skip(1).filter_map(|word| word.to_str());
    let paths = words.filter_map(|word| word.rsplit('=').next());
    let paths = paths.chain(["."]).flat_map(dunce::canonicalize);
    let folders = paths.filter_map(|path| match path.is_dir() {
        true => Some(path),
        false => path.parent().map(Path::to_owned),
    });
    folders.chain([scope.project_root.clone()]).collect()
}

pub(super) fn watch_options(args: &Serve) -> WatchOptions {
    WatchOptions {
        watch: args.watch.clone(),
        watch_also: args.watch_also.clone(),
        no_preload: args.no_preload,
        ignore: args.ignore.clone(),
        ext: args.ext.clone(),
        poll: args.poll,
        build: args.build.clone(),
        own_files: args
            .trace
            .iter()
            .cloned()
            .chain(reload_state_file(None))
            .collect(),
    }
}

pub(super) fn scope(args: &Serve, options: &WatchOptions) -> anyhow::Result<Scope> {
    let cwd = env::current_dir().context("cannot read the current folder")?;
    let mut options = options.clone();
    if args.command.is_empty() && args.url.is_none() {
        return Ok(Scope::of_executable(
            &process::own_executable()?,
            &cwd,
            &options,
        )?);
    } else if args.command.is_empty() && options.watch.is_empty() && !project::is_shared(&cwd) {
        // No command shows where an outside server's code is. A desktop client's cwd is shared.
        options.watch.push(cwd.clone());
    }
    Ok(Scope::infer(&args.command, &cwd, &options)?)
}

pub(super) fn name(args: &Serve, scope: &Scope) -> String {
    let folder = || {
        scope
            .project_root
            .file_name()
            .unwrap_or(OsStr::new("server"))
            .to_string_lossy()
            .into_owned()
    };
    args.name.clone().unwrap_or_else(folder)
}

fn start_trace(path: &Path) -> Result<(), Hinted> {
    trace::start(path).map_err(|error| {
        Hinted::new(
            format!("cannot open --trace {}: {error}", path.display()),
            "name a file in a folder that you can write to",
        )
    })
}
