//! Reads the commands of JavaScript runtimes and package managers.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Reader;
use crate::command_line::{Args, launchers, workspace};
use crate::text_file::json;
use crate::watch::kinds;
use crate::watch::project;
use crate::words::Words;

pub(super) fn node(reader: &mut Reader, mut args: Args<'_>) {
    args.take_if("watch");
    reader.change_folder(args.value("--cwd --dir"));
    match args.value("--run").and_then(OsStr::to_str) {
        Some(name) => drop(package_script(reader, name, &[])),
        None => module_operand(reader, args),
    }
}

pub(super) fn bun(reader: &mut Reader, mut args: Args<'_>) {
    if args.take_if("x") {
        return package_runner(reader, args);
    }
    if args.take_if("build") {
        return super::compiled::compiler(reader, args);
    }
    args.take_if("run");
    reader.change_folder(args.value("--cwd"));
    enter_workspace(reader, args.value(workspace::FLAGS));
    if !package_script(reader, args.peek(), args.rest.get(1..).unwrap_or_default()) {
        module_operand(reader, args);
    }
}

pub(super) fn deno(reader: &mut Reader, mut args: Args<'_>) {
    reader.launch.writes_lock_file = true;
    if args.take_if("compile bundle") {
        return super::compiled::compiler(reader, args);
    }
    if args.take_if("task") {
        let config = args.value("-c --config").map(|config| reader.path(config));
        reader.change_folder(
            config
                .as_deref()
                .and_then(Path::parent)
                .map(Path::as_os_str),
        );
        reader.change_folder(args.value("--cwd"));
        reader.in_project();
        package_script(reader, args.peek(), args.rest.get(1..).unwrap_or_default());
        return;
    }
    args.take_if("run serve");
    let is_remote = ["npm:", "jsr:", "http:", "https:"]
        .iter()
        .any(|s| args.peek().starts_with(s));
    if !is_remote {
        module_operand(reader, args);
    }
}

pub(super) fn package_manager(reader: &mut Reader, mut args: Args<'_>) {
    if args.take_if("dlx x")
        || (args.peek() == "exec" && reader.program == "npm" && args.take_if("exec"))
    {
        return package_runner(reader, args);
    }
    let member = args.take_if("workspace").then(|| args.take()).flatten();
    args.take_if("run run-script exec");
    let command = args.rest;
    let name = args.take().and_then(OsStr::to_str).unwrap_or("");
    reader.change_folder(args.value("--prefix -C --dir --cwd"));
    enter_workspace(reader, member.or(args.value(workspace::FLAGS)));
    reader.in_project();
    if package_script(reader, name, args.rest) {
        return;
    }
    if name == "start" {
        reader.script(reader.path("server.js"));
    } else if launchers::find(name).is_some() {
        reader.command(command);
    }
}

/// `npx` and its kind, which run local code only through a launcher or a local package.
pub(super) fn package_runner(reader: &mut Reader, args: Args<'_>) {
    if let Some(line) = args.value("-c --call").and_then(OsStr::to_str) {
        return super::shell::shell_line(reader, line);
    }
    let package = args.peek();
    let name = package
        .rsplit_once('@')
        .filter(|(name, _)| !name.is_empty())
        .map_or(package, |(name, _)| name);
    let is_path = name.starts_with('.') || Path::new(name).is_absolute();
    // A scoped package called `@acme/mcp` is not the `mcp` launcher.
    let is_launcher = name == "@dotenvx/dotenvx" || !name.contains('/');
    if is_launcher && launchers::find(name).is_some() {
        let words = [name.into()]
            .into_iter()
            .chain(args.rest[1..].iter().cloned());
        return reader.command(&words.collect::<Vec<OsString>>());
    }
    reader.change_folder(args.value("--prefix"));
    if is_path && reader.path(name).is_file() {
        return reader.script(reader.path(name));
    }
    let folder = if is_path {
        Some(project::real(&reader.path(name)))
    } else {
        project::nearest(&reader.cwd)
    };
    let Some(folder) = folder else { return };
    let manifest = json(&folder.join("package.json"));
    let is_own = is_path || manifest["name"] == name;
    let bin = match &manifest["bin"] {
        Value::Object(bins) if is_own => bins.get(name).or(bins.values().next()),
        Value::Object(bins) => bins.get(name),
        only => is_own.then_some(only),
    };
    let linked = folder.join("node_modules/.bin").join(name);
    match bin.and_then(Value::as_str) {
        Some(bin) => reader.script(reader.path(folder.join(bin))),
        None if !is_path && linked.is_symlink() => reader.script(linked),
        None => {}
    }
}

/// Reads a script of the cwd's package, if it has one by that name.
fn package_script(reader: &mut Reader, name: &str, extra: &[OsString]) -> bool {
    let Some(folder) = project::nearest(&reader.cwd) else {
        return false;
    };
    let [package, deno, commented] =
        ["package.json", "deno.json", "deno.jsonc"].map(|file| json(&folder.join(file)));
    let deno = if deno.is_null() { commented } else { deno };
    let (scripts, task) = (&package["scripts"], &deno["tasks"][name]);
    let Some(line) = [&scripts[name], task, &task["command"]]
        .into_iter()
        .find_map(Value::as_str)
    else {
        return false;
    };
    reader.cwd.clone_from(&folder);
    reader.launch.project = Some(folder.clone());
    if let Some(before) = scripts[format!("pre{name}")].as_str() {
        super::shell::shell_line(reader, before);
        reader.launch.has_other_steps = true;
        reader.cwd.clone_from(&folder);
    }
    let extra = extra
        .iter()
        .filter_map(|word| shlex::try_quote(word.to_str()?).ok());
    super::shell::shell_line(
        reader,
        &extra.fold(line.to_owned(), |line, word| format!("{line} {word}")),
    );
    reader.cwd = folder;
    if name.starts_with("build") || name.starts_with("compile") {
        reader.launch.builds = true;
        reader.launch.entry = None;
    }
    true
}

/// Moves to a workspace member, given by its path or its package name.
fn enter_workspace(reader: &mut Reader, member: Option<&OsStr>) {
    let name = member
        .and_then(OsStr::to_str)
        .filter(|name| !name.is_empty());
    let found = name.and_then(|name| workspace::member(&reader.cwd, name));
    reader.change_folder(found.as_deref().map(Path::as_os_str));
}

fn module_operand(reader: &mut Reader, mut args: Args<'_>) {
    reader.add_env_files(&args, "--env-file --env-file-if-exists");
    for preload in args.values("-r --require --import --preload --loader") {
        let path = reader.path(preload);
        if path.is_file() && !kinds::is_installed(&path) {
            reader.launch.files.push(path);
        }
    }
    if args.has("-e --eval") {
        return;
    }
    while let Some(operand) = args.take() {
        let Some(module) = resolve(reader.path(operand)) else {
            continue;
        };
        // `node node_modules/.bin/tsx server.ts` runs the next operand; other packages do not.
        let mut parts = module.iter().filter_map(OsStr::to_str);
        if !(kinds::is_installed(&module) && parts.any(|part| Words("tsx ts-node").has(part))) {
            return reader.script(module);
        }
    }
}

/// The file that a runtime loads for `path`, which may be a package or lack its extension.
fn resolve(path: PathBuf) -> Option<PathBuf> {
    if path.is_file() || kinds::is_code(kinds::extension(&path)) {
        return Some(path);
    }
    if let Some(main) = json(&path.join("package.json"))["main"].as_str() {
        return Some(project::in_real_folder(&path.join(main)));
    }
    let stems = [path.clone(), path.join("index")];
    let mut files = stems
        .iter()
        .flat_map(|stem| ["js", "ts"].map(|end| stem.with_added_extension(end)));
    let is_unbuilt = path
        .ancestors()
        .take(2)
        .any(|part| kinds::OUTPUT_FOLDERS.has(kinds::name(part)));
    files.find(|file| file.is_file()).or_else(|| {
        let is_folder = kinds::OUTPUT_FOLDERS.has(kinds::name(&path));
        is_unbuilt.then(|| stems[usize::from(is_folder)].with_added_extension("js"))
    })
}
