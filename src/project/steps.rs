//! Reads the steps of a command into a [`Target`].

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::folders::nearest;
use super::kinds::{self, OUTPUT_FOLDERS};
use super::python;
use super::target::{EntryPoint, Target};
use crate::files::paths::{self, in_real_folder, real};
use crate::files::text_file;
use crate::launch::{self, Kind, Launch, Script, Step, launchers};
use crate::preload::Runtime;
use crate::text::Words;

/// As the last word of a flag's name, these say that the server writes the file that follows.
const OUTPUT_WORDS: Words =
    Words("o out output log logfile db database state cache memory store pid trace");
const COMPILER_OUTPUT_FLAGS: &str =
    "-o -d --outDir --outFile --outfile --outdir --out-dir --output --output-path --file --dir";

impl Target {
    /// The server is the last step that runs local code.
    pub(super) fn of(launch: &Launch) -> Self {
        let mut target = Self::default();
        target.files.clone_from(&launch.files_read);
        let mut server = None;
        for step in &launch.steps {
            let entry = target.read(step, launch);
            let is_installed = |entry: &EntryPoint| paths::is_installed(&real(entry.path()));
            let Some(entry) = entry.filter(|entry| !is_installed(entry)) else {
                continue;
            };
            let is_aside = launch.above(step).any(|outer| match &outer.script {
                Some(Script::Package(name)) => is_build_script(name),
                // A wrapper may spell the path with a variable.
                Some(Script::File(_)) => !entry.path().exists(),
                None => false,
            });
            let is_better = match (&entry, &target.entry) {
                (EntryPoint::Wrapper(_), Some(_)) => false,
                // As in `node server.js | some-filter`.
                (EntryPoint::Binary(_), Some(EntryPoint::Script(_))) => target.builds,
                _ => true,
            };
            if is_better && !is_aside {
                server = (!matches!(entry, EntryPoint::Wrapper(_))).then_some(step);
                if let Some(EntryPoint::Script(earlier)) = target.entry.replace(entry) {
                    target.files.push(earlier);
                }
            }
        }
        if target.entry.is_none() && target.project.is_none() {
            // As in `./time` or `target/debug/docker`: a server that shares a launcher's name.
            server = launch.steps.iter().find(|step| is_made_here(step));
            target.entry = server.map(|step| EntryPoint::Binary(step.path(&step.program)));
        }
        let last = launch.leaves().last();
        // An unknown program at the end of a line may be one such as `tee`.
        let reader = server.or(last.filter(|step| step.kind.is_some()));
        let given = launch.steps.iter().filter(|step| step.position.is_some());
        target.arguments = given.chain(reader).flat_map(arguments).collect();
        if let Some(step) = server.or(last) {
            let is_binary = matches!(target.entry, Some(EntryPoint::Binary(_)));
            if !(is_binary && step.is_path()) {
                target.runtimes = runtimes(step, launch);
            }
            // The user's variables win over the preload.
            if target.runtimes.iter().any(|it| launch.sets(it.variable())) {
                target.runtimes.clear();
            }
            let prefix = step.variable("PYTHONPYCACHEPREFIX");
            target.bytecode_prefix = prefix.map(|folder| step.path(folder));
            if let Some(EntryPoint::Script(_) | EntryPoint::Binary(_)) = target.entry {
                let named = step.cwd.join(&step.program);
                let links = named.parent().into_iter().flat_map(paths::links);
                target.files.extend(links);
            }
        }
        target
    }

    /// Takes in what one step does, and returns the code that it runs, if any.
    fn read(&mut self, step: &Step, launch: &Launch) -> Option<EntryPoint> {
        self.outputs.extend(step.outputs.iter().cloned());
        match &step.script {
            Some(Script::File(wrapper)) => return Some(EntryPoint::Wrapper(wrapper.clone())),
            Some(Script::Package(name)) => {
                self.project = Some(step.cwd.clone());
                self.builds |= is_build_script(name);
            }
            None => {}
        }
        let Some(kind) = step.kind else {
            return self
                .unknown_program(step)
                .filter(|_| step.own_args == step.args.len());
        };
        let mut args = step.parse();
        let here = |flags| real(&step.path(step.parse().whole().value(flags).unwrap_or_default()));
        match kind {
            Kind::Script => return script(step.path(&step.program), launch.above(step).next()),
            Kind::Package => return package_program(step).map(EntryPoint::Script),
            Kind::PackageManager if step.script.is_none() => self.project = nearest(&step.cwd),
            Kind::Deno => self.writes_lock_file = true,
            Kind::Cargo => {
                let manifest = args.whole().value("--manifest-path");
                self.project = nearest(&real(&here("-C").join(manifest.unwrap_or_default())));
                (self.builds, self.writes_lock_file) = (true, true);
                let flag = step
                    .parse()
                    .whole()
                    .value("--target-dir")
                    .map(OsStr::to_owned);
                let folder = flag.or_else(|| step.variable("CARGO_TARGET_DIR"));
                self.outputs.extend(folder.map(|it| step.path(it)));
            }
            Kind::Go if args.take_if("run") => {
                let path = real(&here("-C").join(args.peek()));
                if paths::extension(&path) == "go" {
                    return Some(EntryPoint::Script(path));
                } else if path.is_dir() {
                    self.project = nearest(&path).or(Some(path));
                } else if !args.peek().contains('@') {
                    self.project = nearest(&here("-C"));
                }
            }
            Kind::Java => return java(step),
            Kind::Dotnet if args.take_if("run watch") => {
                (self.project, self.builds) = (nearest(&here("--project")), true);
                return args
                    .peek()
                    .ends_with(".cs")
                    .then(|| EntryPoint::Script(step.path(args.peek())));
            }
            Kind::Dotnet if args.take_if("exec") || args.peek().ends_with(".dll") => {
                return Some(EntryPoint::Binary(step.path(args.peek())));
            }
            Kind::Compiler | Kind::Go | Kind::Dotnet => {
                self.builds = true;
                let args = args.whole();
                let outputs = args
                    .values(COMPILER_OUTPUT_FLAGS)
                    .filter(|it| !it.is_empty());
                self.outputs.extend(outputs.map(|it| step.path(it)));
            }
            // `make run` and its kind build the project, and then run something in it.
            Kind::BuildTool => {
                let folder = here("-C --directory --project-dir --package-path");
                (self.project, self.builds) = (nearest(&folder).or(Some(folder)), true);
            }
            Kind::Copy => self.outputs.extend(copies(step)),
            Kind::McpCli if !args.take_if("run dev") => return self.unknown_program(step),
            _ => return python::read(self, step, kind).map(EntryPoint::Script),
        }
        None
    }

    fn unknown_program(&mut self, step: &Step) -> Option<EntryPoint> {
        let mut binary = None;
        if let Some(path) = step.locate() {
            if python::is_console_script(&path) {
                return python::console_script(self, step, &path).map(EntryPoint::Script);
            } else if !launch::is_foreign(&path) {
                if shebang(&path).is_some() || kinds::is_code(paths::extension(&path)) {
                    return Some(EntryPoint::Script(path));
                }
                binary = Some(path);
            }
        }
        // Given a source file, it is most likely an interpreter that the table lacks.
        let mut files = step.args.iter().map(|word| step.path(word));
        match files.find(|it| kinds::is_code(paths::extension(it)) && it.is_file()) {
            Some(script) => {
                self.files.extend(binary);
                Some(EntryPoint::Script(script))
            }
            None => binary.map(EntryPoint::Binary),
        }
    }
}

fn is_build_script(name: &str) -> bool {
    name.starts_with("build") || name.starts_with("compile")
}

fn is_made_here(step: &Step) -> bool {
    let mut folders = Path::new(&step.program).ancestors().skip(1).take(3);
    step.kind
        .is_some_and(|kind| !matches!(kind, Kind::Script | Kind::Package))
        && folders.any(|it| it == Path::new(".") || OUTPUT_FOLDERS.has(paths::name(it)))
}

/// The files that a step's arguments name, as `FILE` or as `--flag=FILE`, and that it may read.
fn arguments(step: &Step) -> Vec<PathBuf> {
    let (mut files, mut flag) = (Vec::new(), "");
    for word in &step.args[..step.own_args] {
        let text = word.to_str().unwrap_or_default();
        let (name, value) = match text.split_once('=') {
            Some((name, value)) if name.starts_with('-') => (name, OsStr::new(value)),
            _ => (flag, word.as_os_str()),
        };
        flag = if text.starts_with('-') && value == word {
            text
        } else {
            ""
        };
        let last = name
            .rsplit(['-', '_'])
            .find(|it| !matches!(*it, "file" | "path"));
        if !last.is_some_and(|it| OUTPUT_WORDS.has(it)) && step.cwd.join(value).is_file() {
            files.push(step.path(value));
        }
    }
    files.retain(|file| {
        let is_database = text_file::start(file, 13) == "SQLite format";
        !is_database && !kinds::is_log_or_database(file) && !paths::is_installed(file)
    });
    files
}

/// A runtime that never loads the preload leaves it in the server's environment, so these are as
/// few as the command allows.
fn runtimes(step: &Step, launch: &Launch) -> Vec<Runtime> {
    let runner = match step.kind {
        Some(Kind::Script | Kind::Module | Kind::Package | Kind::ConsoleScript) => {
            launch.above(step).next().unwrap_or(step)
        }
        _ => step,
    };
    let kind = runner.kind.or_else(|| {
        let line = shebang(&runner.locate()?)?;
        let mut kinds = line.split(' ').filter_map(launchers::kind);
        kinds.find(|kind| *kind != Kind::Env)
    });
    let args = runner.parse();
    match kind {
        Some(Kind::Node) if args.has("--permission --experimental-permission") => Vec::new(),
        Some(Kind::Python) if runner.kind.is_some() && python::skips_site(&args) => Vec::new(),
        Some(Kind::Node) => vec![Runtime::Node],
        Some(Kind::Bun) => vec![Runtime::Bun],
        Some(Kind::PackageManager | Kind::PackageRunner) => vec![Runtime::Node, Runtime::Bun],
        Some(kind) if kind == Kind::Python || kind.is_python_tool() => vec![Runtime::Python],
        Some(Kind::Deno | Kind::Cargo | Kind::Go | Kind::Java | Kind::Dotnet) => Vec::new(),
        Some(Kind::Interpreter | Kind::Remote) => Vec::new(),
        _ => Runtime::ALL.into(),
    }
}

fn shebang(program: &Path) -> Option<String> {
    let start = text_file::start(program, 256);
    Some(start.lines().next()?.strip_prefix("#!")?.to_owned())
}

/// The file that an interpreter loads for `path`, which may be a package or lack its extension.
fn script(path: PathBuf, interpreter: Option<&Step>) -> Option<EntryPoint> {
    if path.is_file() || kinds::is_code(paths::extension(&path)) {
        return Some(EntryPoint::Script(path));
    }
    if interpreter.is_some_and(|it| it.kind == Some(Kind::Python)) {
        return Some(path.join("__main__.py"))
            .filter(|it| it.is_file())
            .map(EntryPoint::Script);
    }
    if let Some(main) = text_file::json(&path.join("package.json"))["main"].as_str() {
        return Some(EntryPoint::Script(in_real_folder(&path.join(main))));
    }
    let stems = [path.clone(), path.join("index")];
    let mut files = stems
        .iter()
        .flat_map(|stem| ["js", "ts"].map(|end| stem.with_added_extension(end)));
    // An output that is yet to be built is known by its folder's name.
    let height = path
        .ancestors()
        .take(2)
        .position(|it| OUTPUT_FOLDERS.has(paths::name(it)));
    let unbuilt = height.map(|height| stems[1 - height].with_added_extension("js"));
    files
        .find(|file| file.is_file())
        .or(unbuilt)
        .map(EntryPoint::Script)
}

/// The local script behind `npx NAME`, where NAME is a path, the cwd's package or one of its programs.
fn package_program(step: &Step) -> Option<PathBuf> {
    let package = step.program.to_str()?;
    let versioned = package
        .rsplit_once('@')
        .filter(|(name, _)| !name.is_empty());
    let name = versioned.map_or(package, |(name, _)| name);
    let is_path = name.starts_with('.') || Path::new(name).is_absolute();
    if is_path && step.path(name).is_file() {
        return Some(step.path(name));
    }
    let folder = if is_path {
        real(&step.path(name))
    } else {
        nearest(&step.cwd)?
    };
    let manifest = text_file::json(&folder.join("package.json"));
    let is_own = is_path || manifest["name"] == name;
    let bin = match &manifest["bin"] {
        Value::Object(bins) if is_own => bins.get(name).or(bins.values().next()),
        Value::Object(bins) => bins.get(name),
        only => is_own.then_some(only),
    };
    let linked = folder.join("node_modules/.bin").join(name);
    match bin.and_then(Value::as_str) {
        Some(bin) => Some(step.path(folder.join(bin))),
        None => (!is_path && linked.is_symlink()).then_some(linked),
    }
}

fn java(step: &Step) -> Option<EntryPoint> {
    let args = step.parse();
    if let Some(jar) = args.value("-jar") {
        return Some(EntryPoint::Binary(step.path(jar)));
    } else if args.peek().ends_with(".java") {
        return Some(EntryPoint::Script(step.path(args.peek())));
    }
    let class_path = args.value("-cp -classpath --class-path")?;
    let first = step.path(std::env::split_paths(class_path).next()?);
    Some(match paths::extension(&first) {
        "jar" => EntryPoint::Binary(first),
        _ => EntryPoint::Script(first.join(args.peek().replace('.', "/") + ".class")),
    })
}

/// Only the copies are output: the folder that they go into may hold sources too.
fn copies(step: &Step) -> Vec<PathBuf> {
    match step.parse().rest {
        [sources @ .., folder] if step.path(folder).is_dir() => {
            let names = sources.iter().filter_map(|it| Path::new(it).file_name());
            names.map(|name| step.path(folder).join(name)).collect()
        }
        words => Vec::from_iter(words.last().map(|copy| step.path(copy))),
    }
}
