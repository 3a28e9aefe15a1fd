//! Reads a command the way its launchers would, down to the code that it runs. Runs nothing.

mod compiled;
mod javascript;
mod python;
mod shell;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::kinds;
use super::project::{self, in_real_folder, real};
use crate::command_line::launchers::{self, Kind};
use crate::command_line::shell::assignment;
use crate::command_line::{Args, MOST_COMMANDS};
use crate::preload::Runtime;
use crate::text_file;
use crate::words::Words;

/// In a flag's name, these say that the server writes the file that follows.
const OUTPUT_WORDS: Words =
    Words("o out output log logfile db database state cache memory store pid trace");
const NODE_SANDBOX_FLAGS: &str = "--permission --experimental-permission";

/// What a command turned out to run.
#[derive(Debug, Default)]
pub(super) struct Launch {
    pub(super) entry: Option<Entry>,
    /// The project that a launcher works in, such as `npm`'s or `uv`'s.
    pub(super) project: Option<PathBuf>,
    /// Other files that the command names, such as an `--env-file`.
    pub(super) files: Vec<PathBuf>,
    /// The command builds the code before running it.
    pub(super) builds: bool,
    /// Where that build says that it writes.
    pub(super) outputs: Vec<PathBuf>,
    pub(super) writes_lock_file: bool,
    /// It runs a copy of the project that it made once and keeps, as `uvx --from .` does.
    pub(super) runs_cached_copy: bool,
    /// The existing files that its arguments name.
    pub(super) arguments: Vec<PathBuf>,
    /// The virtual environment that it runs in.
    pub(super) environment: Option<PathBuf>,
    pub(super) bytecode_prefix: Option<PathBuf>,
    runner: Runner,
}

/// What runs the project's code, as far as the preload cares.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Runner {
    #[default]
    Unknown,
    Reporting(Runtime),
    /// A runtime that has no preload, or whose flags rule it out.
    Silent,
}

impl Launch {
    /// The runtimes to give the preload to. One that never loads it would leave it in the server's
    /// environment, so this is as few as the command allows.
    pub(super) fn runtimes(&self) -> Vec<Runtime> {
        match (&self.entry, self.runner) {
            (Some(Entry::Binary(_)), _) | (_, Runner::Silent) => Vec::new(),
            (None, _) if self.project.is_none() => Vec::new(),
            (_, Runner::Reporting(runtime)) => vec![runtime],
            (_, Runner::Unknown) => Runtime::ALL.into(),
        }
    }
}

#[derive(Debug)]
pub(super) enum Entry {
    Script(PathBuf),
    Binary(PathBuf),
}

impl Entry {
    pub(super) fn path(&self) -> &Path {
        let (Self::Script(path) | Self::Binary(path)) = self;
        path
    }
}

pub(super) fn read(command: &[OsString], cwd: &Path) -> Launch {
    let mut reader = Reader::new(cwd);
    reader.command(command);
    reader.add_arguments(command);
    let prefix = reader.variable("PYTHONPYCACHEPREFIX");
    reader.launch.bytecode_prefix = prefix.map(|folder| reader.path(folder));
    reader.launch
}

/// The files and folders that a build's shell command says it writes.
pub(super) fn outputs_of(build: &str, cwd: &Path) -> Vec<PathBuf> {
    let mut reader = Reader::new(cwd);
    reader.shell_line(build);
    reader.launch.outputs
}

struct Reader {
    cwd: PathBuf,
    /// The variables that the command sets on its way.
    env: HashMap<String, OsString>,
    /// The program of the command being read, as it was written.
    program: OsString,
    /// Every program so far, which is no argument of the wrapper before it.
    programs: Vec<OsString>,
    commands_read: usize,
    launch: Launch,
}

impl Reader {
    fn new(cwd: &Path) -> Self {
        Self {
            cwd: cwd.to_owned(),
            env: HashMap::new(),
            program: OsString::new(),
            programs: Vec::new(),
            commands_read: 0,
            launch: Launch::default(),
        }
    }

    fn command(&mut self, words: &[OsString]) {
        let Some((program, rest)) = self.take_assignments(words).split_first() else {
            return;
        };
        self.commands_read += 1;
        if self.commands_read > MOST_COMMANDS {
            return;
        }
        self.program.clone_from(program);
        self.programs.push(program.clone());
        let Some(launcher) = launchers::find(program) else {
            return self.unknown_program(program, rest);
        };
        self.launcher(launcher.kind, launcher.args(rest));
        // As in `./time` or `target/debug/docker`: a server that shares a launcher's name.
        let path = Path::new(program);
        let is_made_here = path.parent() == Some(Path::new("."))
            || path
                .ancestors()
                .take(4)
                .skip(1)
                .any(|folder| kinds::OUTPUT_FOLDERS.has(kinds::name(folder)));
        if is_made_here && self.launch.entry.is_none() && self.launch.project.is_none() {
            self.executable(self.path(path));
        }
    }

    /// Notes the files that a server's arguments name, as `FILE` or as `--flag=FILE`.
    fn add_arguments(&mut self, words: &[OsString]) {
        let mut flag = "";
        for word in words.iter().skip(1) {
            let text = word.to_str().unwrap_or_default();
            let value = match text.split_once('=') {
                Some((name, value)) if name.starts_with('-') => {
                    flag = name;
                    OsStr::new(value)
                }
                _ => word,
            };
            let is_for_writing = flag.split(['-', '_']).any(|part| OUTPUT_WORDS.has(part));
            if !is_for_writing && !self.programs.contains(word) && self.cwd.join(value).is_file() {
                let path = self.path(value);
                let is_database = text_file::start(&path, 13) == "SQLite format";
                if !is_database && !kinds::is_log_or_database(&path) && !kinds::is_installed(&path)
                {
                    self.launch.arguments.push(path);
                }
            }
            flag = if value == word && text.starts_with('-') {
                text
            } else {
                ""
            };
        }
    }

    fn launcher(&mut self, kind: Kind, mut args: Args<'_>) {
        self.launch.runner = match kind {
            Kind::Node if args.has(NODE_SANDBOX_FLAGS) => Runner::Silent,
            Kind::Python if python::skips_site(&args) => Runner::Silent,
            Kind::Node => Runner::Reporting(Runtime::Node),
            Kind::Bun => Runner::Reporting(Runtime::Bun),
            Kind::Python | Kind::Uv | Kind::PythonTool | Kind::PythonProject | Kind::McpCli => {
                Runner::Reporting(Runtime::Python)
            }
            Kind::Deno
            | Kind::Cargo
            | Kind::Go
            | Kind::Java
            | Kind::Dotnet
            | Kind::Interpreter
            | Kind::Remote => Runner::Silent,
            Kind::PackageManager | Kind::PackageRunner | Kind::BuildTool | Kind::Compiler => {
                Runner::Unknown
            }
            _ => self.launch.runner,
        };
        match kind {
            Kind::Node => self.node(args),
            Kind::Bun => self.bun(args),
            Kind::Deno => self.deno(args),
            Kind::PackageManager => self.package_manager(args),
            Kind::PackageRunner => self.package_runner(args),
            Kind::Python => self.python(args),
            Kind::Uv => self.uv(args),
            Kind::PythonTool => self.python_tool(args),
            Kind::PythonProject => self.python_project(args),
            Kind::McpCli => self.mcp_cli(args),
            Kind::Cargo => self.cargo(args),
            Kind::Go => self.go(args),
            Kind::Java => self.java(args),
            Kind::Dotnet => self.dotnet(args),
            Kind::BuildTool => self.build_tool(args),
            Kind::Compiler => self.compiler(args),
            Kind::Copy => self.copy(args),
            Kind::Shell => self.shell(args),
            Kind::Cmd => self.cmd(args),
            Kind::Cd => self.cd(args),
            Kind::Env => self.env(args),
            Kind::Dotenv => self.dotenv(args),
            Kind::Interpreter => self.script_operand(args),
            Kind::Wrapper => self.command(args.rest),
            Kind::WrapperWithOperand => {
                args.take();
                self.command(args.rest);
            }
            Kind::Remote => {}
        }
    }

    fn take_assignments<'a>(&mut self, mut words: &'a [OsString]) -> &'a [OsString] {
        while let Some((name, value)) = words.first().and_then(|word| assignment(word)) {
            self.env.insert(name.to_owned(), value.into());
            words = &words[1..];
        }
        words
    }

    fn unknown_program(&mut self, program: &OsStr, args: &[OsString]) {
        let found = self.locate(program);
        self.launch.runner = Runner::Unknown;
        // As in `op run -- node server.js`.
        let mut wrapped = args.split(|word| word == "--").skip(1);
        if let Some(words) = wrapped.find(|words| {
            words
                .first()
                .is_some_and(|first| launchers::find(first).is_some())
        }) {
            return self.command(words);
        }
        if let Some(path) = &found {
            self.executable(path.clone());
        }
        if matches!(self.launch.entry, Some(Entry::Script(_))) {
            return;
        }
        // Given a source file, it is most likely an interpreter that the table lacks.
        let mut paths = args.iter().map(|word| self.path(word));
        if let Some(script) =
            paths.find(|path| kinds::is_code(kinds::extension(path)) && path.is_file())
        {
            let interpreter = self.launch.entry.take();
            self.launch
                .files
                .extend(interpreter.map(|binary| binary.path().to_owned()));
            self.script(script);
        }
    }

    fn executable(&mut self, path: PathBuf) {
        let target = real(&path);
        let is_system = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"]
            .iter()
            .any(|dir| target.starts_with(dir));
        if is_system || kinds::is_installed(&target) {
            return;
        }
        if path.parent().map(kinds::name) == Some("shims") {
            return self.shim(kinds::name(&path));
        }
        let start = text_file::start(&target, 256);
        let shebang = start.lines().next().filter(|line| line.starts_with("#!"));
        if self.console_script(&target, shebang) {
            self.launch.runner = Runner::Reporting(Runtime::Python);
            return;
        }
        match shebang {
            Some(line)
                if line
                    .split([' ', '/'])
                    .any(|word| launchers::SHELLS.has(word)) =>
            {
                self.shell_script(path)
            }
            Some(line) => {
                self.launch.runner = runner_of(line);
                self.script(path);
            }
            None if matches!(kinds::extension(&path), "cmd" | "bat") => self.shell_script(path),
            None if kinds::is_code(kinds::extension(&path)) => self.script(path),
            None => self.launch.entry = Some(Entry::Binary(path)),
        }
    }

    fn script(&mut self, path: PathBuf) {
        if !kinds::is_installed(&real(&path)) {
            self.launch.entry = Some(Entry::Script(path));
        }
    }

    /// Takes the first operand that can be a script: earlier ones are values of unlisted flags.
    fn script_operand(&mut self, mut args: Args<'_>) {
        while let Some(path) = args.take().map(|operand| self.path(operand)) {
            if path.is_file() || kinds::is_code(kinds::extension(&path)) {
                return self.script(path);
            }
        }
    }

    /// Notes the project around the cwd as the one that the launcher works in.
    fn in_project(&mut self) {
        self.launch.project = project::nearest(&self.cwd);
    }

    fn change_folder(&mut self, folder: Option<&OsStr>) {
        if let Some(folder) = folder {
            self.cwd = real(&self.cwd.join(folder));
        }
    }

    fn add_env_files(&mut self, args: &Args<'_>, flags: &'static str) {
        for file in args.values(flags).filter(|file| !file.is_empty()) {
            self.launch.files.push(self.path(file));
        }
    }

    fn path(&self, word: impl AsRef<Path>) -> PathBuf {
        in_real_folder(&self.cwd.join(word))
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        self.env
            .get(name)
            .cloned()
            .or_else(|| std::env::var_os(name))
    }

    /// Where `program` is, or for a path that does not exist yet, where it will be.
    fn locate(&self, program: &OsStr) -> Option<PathBuf> {
        let existing = |path: PathBuf| {
            let suffixed = || path.with_added_extension(std::env::consts::EXE_EXTENSION);
            [path.clone(), suffixed()]
                .into_iter()
                .find(|path| path.is_file())
        };
        if Path::new(program).components().count() > 1 {
            let path = self.path(program);
            return existing(path.clone()).or(Some(path));
        }
        let folders = self.variable("PATH")?;
        let found = std::env::split_paths(&folders)
            .find_map(|dir| existing(self.cwd.join(dir).join(program)));
        found.map(|path| in_real_folder(&path))
    }
}

fn runner_of(shebang: &str) -> Runner {
    let mut kinds = shebang
        .split(' ')
        .filter_map(launchers::find)
        .map(|it| it.kind);
    match kinds.find(|kind| *kind != Kind::Env) {
        Some(Kind::Node) => Runner::Reporting(Runtime::Node),
        Some(Kind::Bun) => Runner::Reporting(Runtime::Bun),
        Some(Kind::Python | Kind::Uv) => Runner::Reporting(Runtime::Python),
        Some(Kind::Deno | Kind::Interpreter) => Runner::Silent,
        _ => Runner::Unknown,
    }
}
