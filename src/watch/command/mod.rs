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
use crate::text_file;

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
    commands_read: usize,
    launch: Launch,
}

impl Reader {
    fn new(cwd: &Path) -> Self {
        Self {
            cwd: cwd.to_owned(),
            env: HashMap::new(),
            program: OsString::new(),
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

    fn launcher(&mut self, kind: Kind, mut args: Args<'_>) {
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
            Some(_) => self.script(path),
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
