//! Reads a command the way its launchers would, down to the code that it runs. Runs nothing.

mod compiled;
mod javascript;
mod launch;
mod python;
mod shell;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::kinds;
use super::project::{self, in_real_folder, real};
use crate::command_line::launchers::{self, Kind};
use crate::command_line::shell::assignment;
use crate::command_line::{Args, MOST_COMMANDS, batch};
use crate::preload::Runtime;
use crate::text_file;
use crate::words::Words;
use launch::Runner;
pub(super) use launch::{Entry, Launch};

/// In a flag's name, these say that the server writes the file that follows.
const OUTPUT_WORDS: Words =
    Words("o out output log logfile db database state cache memory store pid trace");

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
    shell::shell_line(&mut reader, build);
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
        self.launch.runner = self.launch.runner.after(kind, &args);
        match kind {
            Kind::Node => javascript::node(self, args),
            Kind::Bun => javascript::bun(self, args),
            Kind::Deno => javascript::deno(self, args),
            Kind::PackageManager => javascript::package_manager(self, args),
            Kind::PackageRunner => javascript::package_runner(self, args),
            Kind::Python => python::python(self, args),
            Kind::Uv => python::uv(self, args),
            Kind::PythonTool => python::python_tool(self, args),
            Kind::PythonProject => python::project_tool(self, args),
            Kind::McpCli => python::mcp_cli(self, args),
            Kind::Cargo => compiled::cargo(self, args),
            Kind::Go => compiled::go(self, args),
            Kind::Java => compiled::java(self, args),
            Kind::Dotnet => compiled::dotnet(self, args),
            Kind::BuildTool => compiled::build_tool(self, args),
            Kind::Compiler => compiled::compiler(self, args),
            Kind::Copy => compiled::copy(self, args),
            Kind::Shell => shell::shell(self, args),
            Kind::Cmd => shell::cmd(self, args),
            Kind::Cd => shell::cd(self, args),
            Kind::Env => shell::env(self, args),
            Kind::Dotenv => shell::dotenv(self, args),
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
            return python::shim(self, kinds::name(&path));
        }
        let start = text_file::start(&target, 256);
        let shebang = start.lines().next().filter(|line| line.starts_with("#!"));
        if python::console_script(self, &target, shebang) {
            self.launch.runner = Runner::Reporting(Runtime::Python);
            return;
        }
        match shebang {
            Some(line)
                if line
                    .split([' ', '/'])
                    .any(|word| launchers::SHELLS.has(word)) =>
            {
                shell::shell_script(self, path)
            }
            Some(line) => {
                self.launch.runner = Runner::of_shebang(line);
                self.script(path);
            }
            None if batch::is_batch_file(&path) => shell::shell_script(self, path),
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
            // Windows tries its extensions first, since npm puts a shell script beside each `.cmd`.
            let extensions = ["exe"].into_iter().chain(batch::EXTENSIONS.iter());
            let extensions = extensions.filter(|_| cfg!(windows));
            let suffixed = extensions.map(|it| path.with_added_extension(it));
            suffixed.chain([path.clone()]).find(|path| path.is_file())
        };
        if Path::new(program).components().count() > 1 {
            let path = self.path(program);
            return existing(path.clone()).or(Some(path));
        }
        let folders = self.variable("PATH")?;
        let found = std::env::split_paths(&folders)
            .chain(cfg!(windows).then(|| self.cwd.clone()))
            .find_map(|dir| existing(self.cwd.join(dir).join(program)));
        found.map(|path| in_real_folder(&path))
    }
}
