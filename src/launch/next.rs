//! What each kind of launcher goes on to run.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::launchers::{self, Kind, SHELLS};
use super::program::bare_name;
use super::workspace::PackageScript;
use super::{Launch, ParsedArgs, Step, batch, is_foreign, workspace};
use crate::files::paths::{self, real};
use crate::files::text_file;

/// The flags by which a shell is given a line to run.
const LINE_FLAGS: &str = "-c -lc -ec -ic -xc -euc -ilc -lic";

pub(super) enum Next<'a> {
    Nothing,
    /// The step's last words are another step, of this kind.
    Words(Option<Kind>, &'a [OsString]),
    /// A shell line.
    Line(String),
    /// Shell lines that run side by side.
    Lines(Vec<String>),
    /// A package's script, with the words that are added to it.
    Script(PackageScript, &'a [OsString]),
    /// A shell script or a batch file.
    File(PathBuf),
}

/// Reads a launcher's `args`. That may move `step` to another folder, and adds to `launch`'s facts.
pub(super) fn after<'a>(
    step: &mut Step,
    mut args: ParsedArgs<'a>,
    launch: &mut Launch,
) -> Next<'a> {
    let Some(kind) = step.kind else {
        return unknown(step, args.all);
    };
    match kind {
        Kind::Node | Kind::Bun | Kind::Deno => javascript(kind, step, args, launch),
        Kind::PackageManager => package_manager(step, args, launch),
        Kind::PackageRunner => package_runner(step, args),
        Kind::Concurrently | Kind::RunAll => runner(kind, step, args, launch),
        Kind::Python if args.has("-c") => Next::Nothing,
        Kind::Python if args.has("-m -um -Bm -Im") => module(step, args.rest),
        Kind::Python | Kind::Interpreter => script(step, args.rest),
        Kind::Uv | Kind::PythonTool | Kind::PythonProject => python_tool(kind, step, args, launch),
        Kind::Shell if args.has(LINE_FLAGS) => Next::Line(args.peek().to_owned()),
        Kind::Shell => args
            .take()
            .map_or(Next::Nothing, |it| Next::File(step.path(it))),
        Kind::Cmd => {
            while args.take_if("/c /C /d /D /s /S") {}
            match args.rest {
                [_] => Next::Line(args.peek().replace('\\', "/")),
                words => command(words),
            }
        }
        Kind::Cd => {
            enter(step, args.take().filter(|it| step.cwd.join(it).is_dir()));
            Next::Nothing
        }
        Kind::Env => {
            enter(step, args.value("-C --chdir"));
            match args.value("-S --split-string").and_then(OsStr::to_str) {
                Some(line) => Next::Line(with_words(line, args.rest)),
                None => command(args.rest),
            }
        }
        Kind::Dotenv => {
            args.take_if("run");
            reads(step, &args, "-e -f --file --env-file", launch);
            command(args.rest)
        }
        Kind::Source | Kind::Filter => {
            let files = args.rest.iter().map(|word| step.path(word));
            let is_read =
                |file: &PathBuf| kind == Kind::Source || file.is_file() || has_variable(file);
            launch.files_read.extend(files.filter(is_read));
            Next::Nothing
        }
        Kind::Wrapper => command(args.rest),
        Kind::WrapperWithOperand => {
            args.take();
            command(args.rest)
        }
        _ => Next::Nothing,
    }
}

pub(super) fn has_variable(path: &Path) -> bool {
    path.iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"$"))
}

/// `line` with `words` added to its last command.
pub(super) fn with_words(line: &str, words: &[OsString]) -> String {
    let quoted = words
        .iter()
        .filter_map(|word| shlex::try_quote(word.to_str()?).ok());
    quoted.fold(line.to_owned(), |line, word| format!("{line} {word}"))
}

fn command(words: &[OsString]) -> Next<'_> {
    Next::Words(None, words)
}

fn unknown<'a>(step: &Step, args: &'a [OsString]) -> Next<'a> {
    // As in `op run -- node server.js`.
    let wraps = |pair: &[OsString]| pair[0] == "--" && launchers::kind(&pair[1]).is_some();
    if let Some(dashes) = args.windows(2).position(wraps) {
        return command(&args[dashes + 1..]);
    }
    let is_shell_script = |path: &PathBuf| {
        let start = text_file::start(path, 256);
        let shebang = start.lines().next().filter(|line| line.starts_with("#!"));
        let mut words = shebang.unwrap_or_default().split([' ', '/']);
        words.any(|word| SHELLS.has(word)) || batch::is_batch_file(path)
    };
    let local = step.locate().filter(|path| !is_foreign(path));
    local
        .filter(is_shell_script)
        .map_or(Next::Nothing, Next::File)
}

/// Takes the first operand that can be a script: earlier ones are values of unlisted flags.
fn script<'a>(step: &Step, words: &'a [OsString]) -> Next<'a> {
    let is_script = |word: &OsString| {
        let (text, path) = (word.to_string_lossy(), step.cwd.join(word));
        let has_extension = paths::extension(&path).starts_with(char::is_alphabetic);
        !text.starts_with('-') && (has_extension || text.contains('/') || path.exists())
    };
    let words = &words[words.iter().position(is_script).unwrap_or(0)..];
    // As in `node node_modules/.bin/tsx server.ts`.
    let installed = words.first().filter(|it| paths::is_installed(it.as_ref()));
    let launcher = installed.and_then(|it| launchers::kind(bare_name(it)));
    Next::Words(launcher.or(Some(Kind::Script)), words)
}

/// What `npx`, `uvx` and their like run: a launcher, or else a program of this kind.
fn program(kind: Kind, words: &[OsString]) -> Next<'_> {
    let name = words.first().and_then(|it| it.to_str()).unwrap_or("");
    // A scoped package called `@acme/mcp` is not the `mcp` launcher.
    let is_scoped = name.starts_with('@') && !name.starts_with("@dotenvx/");
    let launcher = launchers::kind(name).filter(|_| !is_scoped);
    Next::Words(launcher.or(Some(kind)), words)
}

fn javascript<'a>(
    kind: Kind,
    step: &mut Step,
    mut args: ParsedArgs<'a>,
    launch: &mut Launch,
) -> Next<'a> {
    if kind == Kind::Bun && args.take_if("x") {
        return package_runner(step, args);
    }
    if (kind == Kind::Bun && args.take_if("build"))
        || (kind == Kind::Deno && args.take_if("compile bundle"))
    {
        step.kind = Some(Kind::Compiler);
        return Next::Nothing;
    }
    let is_task = kind == Kind::Deno && args.take_if("task");
    args.take_if(match kind {
        Kind::Node => "watch",
        Kind::Deno => "run serve",
        _ => "run",
    });
    let config = args.value("-c --config").filter(|_| is_task);
    let folder = config.and_then(|config| Path::new(config).parent());
    enter(step, folder.map(Path::as_os_str));
    enter(step, args.value("--cwd --dir"));
    if let Some(name) = args.value("--run").and_then(OsStr::to_str) {
        return package_script(step, name, &[]).unwrap_or(Next::Nothing);
    }
    if kind == Kind::Bun && !enter_member(step, args.value(workspace::FLAGS), launch) {
        return Next::Nothing;
    }
    let extra = args.rest.get(1..).unwrap_or_default();
    if (kind == Kind::Bun || is_task)
        && let Some(script) = package_script(step, args.peek(), extra)
    {
        return script;
    }
    reads(step, &args, "--env-file --env-file-if-exists", launch);
    let imports = args.values("-r --require --import --preload --loader");
    let is_local = |path: &PathBuf| path.is_file() && !paths::is_installed(path);
    let imports = imports.map(|it| step.path(it)).filter(is_local);
    launch.files_read.extend(imports);
    let schemes = ["npm:", "jsr:", "http:", "https:"];
    if args.has("-e --eval") || schemes.iter().any(|it| args.peek().starts_with(it)) {
        return Next::Nothing;
    }
    script(step, args.rest)
}

fn package_manager<'a>(step: &mut Step, mut args: ParsedArgs<'a>, launch: &mut Launch) -> Next<'a> {
    if args.take_if("dlx x") || (step.name() == "npm" && args.take_if("exec")) {
        step.kind = Some(Kind::PackageRunner);
        return package_runner(step, args);
    }
    let member = args.take_if("workspace").then(|| args.take()).flatten();
    args.take_if("run run-script exec");
    let (name, words) = (args.peek(), args.rest);
    // npm reads its own flags after the script's name too, and the others pass them on.
    args.take();
    let is_npm = step.name() == "npm";
    let extra = if is_npm {
        args.rest
    } else {
        words.get(1..).unwrap_or_default()
    };
    enter(step, args.value("--prefix -C --dir --cwd"));
    if args.has("--workspaces -r --recursive --parallel") || name == "workspaces" {
        launch.has_runner = true;
        return Next::Nothing;
    }
    if !enter_member(step, member.or(args.value(workspace::FLAGS)), launch) {
        return Next::Nothing;
    }
    match package_script(step, name, extra) {
        Some(script) => script,
        None if name == "start" => Next::Line("node server.js".to_owned()),
        None => program(Kind::Package, words),
    }
}

fn package_runner<'a>(step: &mut Step, args: ParsedArgs<'a>) -> Next<'a> {
    if let Some(line) = args.value("-c --call").and_then(OsStr::to_str) {
        return Next::Line(line.to_owned());
    }
    let next = program(Kind::Package, args.rest);
    if matches!(next, Next::Words(Some(Kind::Package), _)) {
        enter(step, args.value("--prefix"));
    }
    next
}

fn package_script<'a>(step: &mut Step, name: &str, extra: &'a [OsString]) -> Option<Next<'a>> {
    let script = PackageScript::find(&step.cwd, name)?;
    step.cwd.clone_from(&script.folder);
    let extra = extra.strip_prefix(&["--".into()]).unwrap_or(extra);
    Some(Next::Script(script, extra))
}

/// `concurrently` takes shell lines and `npm:NAME`; `npm-run-all` takes names.
fn runner<'a>(kind: Kind, step: &Step, mut args: ParsedArgs<'a>, launch: &mut Launch) -> Next<'a> {
    launch.has_runner = true;
    let mut lines = Vec::new();
    while let Some(word) = args.take().and_then(OsStr::to_str) {
        let pattern = match word.split_once(':') {
            _ if kind == Kind::RunAll => word,
            Some(("npm" | "pnpm" | "yarn" | "bun", pattern)) => pattern,
            _ => {
                lines.push(word.to_owned());
                continue;
            }
        };
        let names = workspace::scripts_matching(&step.cwd, pattern).into_iter();
        lines.extend(names.map(|name| with_words("npm run", &[name.into()])));
    }
    if kind == Kind::Concurrently || step.name() == "run-p" || args.has("-p --parallel") {
        Next::Lines(lines)
    } else {
        Next::Line(lines.join(" && "))
    }
}

/// `python -m NAME`, where the module may be a launcher, as in `python -m uv run`.
fn module<'a>(step: &Step, words: &'a [OsString]) -> Next<'a> {
    let name = words.first().and_then(|it| it.to_str()).unwrap_or("");
    let is_local = step.cwd.join(name).is_dir() || step.cwd.join(format!("{name}.py")).is_file();
    let launcher = launchers::kind(name).filter(|kind| kind.is_python_tool() && !is_local);
    Next::Words(launcher.or(Some(Kind::Module)), words)
}

/// `uv run`, `uvx`, `poetry run` and their like, where a bare name is a console script.
fn python_tool<'a>(
    kind: Kind,
    step: &mut Step,
    mut args: ParsedArgs<'a>,
    launch: &mut Launch,
) -> Next<'a> {
    if kind == Kind::Uv && args.take_if("tool") {
        step.kind = Some(Kind::PythonTool);
    }
    let is_tool = step.kind == Some(Kind::PythonTool);
    if !args.take_if("run") && !is_tool {
        return Next::Nothing;
    }
    enter(step, args.value("-C --directory"));
    reads(step, &args, "--env-file", launch);
    let operand = step.cwd.join(args.peek());
    match program(Kind::ConsoleScript, args.rest) {
        _ if args.has("-m --module") => module(step, args.rest),
        Next::Words(Some(Kind::ConsoleScript), words)
            if !is_tool && (paths::extension(&operand) == "py" || operand.is_file()) =>
        {
            Next::Words(Some(Kind::Script), words)
        }
        next => next,
    }
}

fn enter(step: &mut Step, folder: Option<&OsStr>) {
    if let Some(folder) = folder {
        step.cwd = real(&step.cwd.join(folder));
    }
}

/// Moves to the workspace member that a flag names, if any does. False if there is no such member.
fn enter_member(step: &mut Step, name: Option<&OsStr>, launch: &mut Launch) -> bool {
    let Some(name) = name.and_then(OsStr::to_str).filter(|it| !it.is_empty()) else {
        return true;
    };
    let folder = workspace::member(&step.cwd, name);
    // A filter can match several packages.
    launch.has_runner |= folder.is_none();
    enter(step, folder.as_deref().map(Path::as_os_str));
    folder.is_some()
}

fn reads(step: &Step, args: &ParsedArgs<'_>, flags: &'static str, launch: &mut Launch) {
    let files = args.values(flags).filter(|file| !file.is_empty());
    launch.files_read.extend(files.map(|it| step.path(it)));
}
