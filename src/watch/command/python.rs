//! Reads the commands of Python and its project tools.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::Reader;
use crate::command_line::{Args, launchers};
use crate::text_file;
use crate::watch::kinds;
use crate::watch::project::{self, real};

impl Reader {
    pub(super) fn python(&mut self, args: Args<'_>) {
        if args.has("-c") {
            return;
        }
        let interpreter = self.locate(&self.program);
        let environment = interpreter.as_deref().and_then(environment_of);
        self.launch.environment = environment.map(Path::to_owned);
        if !args.has("-m -um -Bm -Im") {
            let main = self.path(args.peek()).join("__main__.py");
            return if main.is_file() {
                self.script(main)
            } else {
                self.script_operand(args)
            };
        }
        if !self.module(args.peek(), environment) && launchers::find(args.peek()).is_some() {
            self.command(args.rest);
        }
    }

    pub(super) fn uv(&mut self, mut args: Args<'_>) {
        if args.take_if("tool") {
            return self.python_tool(args);
        }
        if !args.take_if("run") {
            return;
        }
        self.change_folder(args.value("--directory"));
        self.add_env_files(&args, "--env-file");
        self.launch.writes_lock_file = true;
        let named = args
            .value("--project --with-editable")
            .map(|folder| real(&self.path(folder)));
        if !args.has("--no-project") {
            self.launch.project = python_project(named.as_ref().unwrap_or(&self.cwd));
        }
        if args.has("-m --module") {
            self.module(args.peek(), None);
        } else {
            self.in_environment(args);
        }
    }

    /// `uvx` and `pipx run`, which run local code only when pointed at a folder.
    pub(super) fn python_tool(&mut self, mut args: Args<'_>) {
        args.take_if("run");
        self.change_folder(args.value("--directory"));
        let source = args
            .value("--from --spec --with-editable")
            .and_then(OsStr::to_str)
            .unwrap_or(args.peek());
        // As in `.[cli]`.
        let source = source
            .split('[')
            .next()
            .unwrap_or(source)
            .trim_start_matches("file://");
        if source.starts_with('.') || Path::new(source).is_absolute() {
            let folder = real(&self.path(source));
            self.launch.project = project::has_manifest(&folder).then_some(folder);
            // setuptools copies the package into `build/` on the way.
            self.launch.builds = self.launch.project.is_some();
            self.launch.runs_cached_copy =
                self.launch.builds && !args.has("--with-editable --editable --no-cache -n");
        }
        if launchers::find(args.peek()).is_some() {
            self.command(args.rest);
        }
    }

    /// `poetry run` and its kind.
    pub(super) fn python_project(&mut self, mut args: Args<'_>) {
        if args.take_if("run") {
            self.change_folder(args.value("-C --directory"));
            let named = args
                .value("-P -p --project")
                .map(|folder| real(&self.path(folder)));
            self.launch.project = python_project(named.as_ref().unwrap_or(&self.cwd));
            self.in_environment(args);
        }
    }

    /// `mcp run server.py:app` and `fastmcp run`.
    pub(super) fn mcp_cli(&mut self, mut args: Args<'_>) {
        if !args.take_if("run dev") {
            // A server of the user's own that happens to have this name.
            return self.unknown_program(&self.program.clone(), args.rest);
        }
        match args.peek().split_once(".py:") {
            _ if args.peek().contains("://") => {}
            _ if args.has("-m --module") => drop(self.module(args.peek(), None)),
            Some((stem, _)) => self.script(self.path(format!("{stem}.py"))),
            None if args.rest.is_empty() => self.in_project(),
            None => self.script_operand(args),
        }
    }

    /// A command run in a project's environment, where a bare name is one of its console scripts.
    fn in_environment(&mut self, args: Args<'_>) {
        let program = Path::new(args.peek());
        if launchers::find(program).is_some() {
            self.command(args.rest);
        } else if kinds::extension(program) == "py" || self.path(program).is_file() {
            self.script_operand(args);
        }
    }

    /// Reads `path` if an installer wrote it to call a package's function, and says whether so.
    pub(super) fn console_script(&mut self, path: &Path, shebang: Option<&str>) -> bool {
        let environment = environment_of(path);
        let is_python = shebang.is_some_and(|line| line.contains("python"));
        if environment.is_none() && !is_python {
            return false;
        }
        let text = text_file::start(path, 1024);
        if environment.is_none() && !(text.len() < 1024 && text.contains("sys.argv[0] =")) {
            return false;
        }
        self.launch.environment = environment.map(Path::to_owned);
        let mut imports = text
            .lines()
            .filter_map(|line| line.strip_prefix("from ")?.split(' ').next());
        match imports.next_back() {
            Some(module) => drop(self.module(module, environment)),
            // Not installed yet, or a Windows launcher, whose script cannot be read.
            None => self.launch.project = environment.and_then(python_project),
        }
        true
    }

    /// A stand-in from pyenv or the like, which is local only if the cwd's project declares it.
    pub(super) fn shim(&mut self, name: &str) {
        self.launch.project = python_project(&self.cwd).filter(|folder| {
            let manifest = text_file::lossy(&folder.join("pyproject.toml"));
            let mut keys = manifest.lines().filter_map(|line| line.split_once('='));
            keys.any(|(key, value)| key.trim().trim_matches('"') == name && value.contains(':'))
        });
    }

    /// Finds the source of a module, and says whether it is local.
    fn module(&mut self, module: &str, environment: Option<&Path>) -> bool {
        let mut folders = vec![self.cwd.clone()];
        folders.extend(
            self.variable("PYTHONPATH")
                .iter()
                .flat_map(std::env::split_paths),
        );
        folders.extend(environment.into_iter().flat_map(editable_installs));
        let projects = [
            self.launch.project.clone(),
            environment.and_then(python_project),
            python_project(&self.cwd),
        ];
        folders.extend(projects.into_iter().flatten());
        let relative = module.replace('.', "/");
        let files = [".py", "/__main__.py", "/__init__.py"].map(|end| format!("{relative}{end}"));
        let found = folders
            .iter()
            .flat_map(|folder| [self.cwd.join(folder), self.cwd.join(folder).join("src")])
            .find_map(|folder| {
                files
                    .iter()
                    .find(|file| folder.join(file).is_file())
                    .map(|file| (folder, file))
            });
        let Some((folder, file)) = found.filter(|_| !module.is_empty()) else {
            return false;
        };
        self.script(self.path(folder.join(file)));
        // With no manifest, the folder that it is imported from is the project.
        let folder = real(&folder);
        if self.launch.project.is_none()
            && project::nearest(&folder).is_none()
            && !project::is_shared(&folder)
        {
            self.launch.project = Some(folder);
        }
        true
    }
}

/// Whether Python's flags keep it from importing `sitecustomize` from `PYTHONPATH`.
pub(super) fn skips_site(args: &Args<'_>) -> bool {
    let is_short =
        |flag: &&str| !flag.starts_with("--") && !flag.starts_with("-W") && !flag.starts_with("-X");
    args.flags()
        .filter(is_short)
        .any(|flag| flag.contains(['S', 'I', 'E']))
}

fn python_project(folder: &Path) -> Option<PathBuf> {
    let manifests = [
        "pyproject.toml",
        "Pipfile",
        "setup.py",
        "requirements.txt",
        "pixi.toml",
    ];
    let found = project::ancestors(folder)
        .find(|folder| manifests.iter().any(|name| folder.join(name).is_file()));
    found.map(Path::to_owned)
}

/// The virtual environment that `program` is in.
fn environment_of(program: &Path) -> Option<&Path> {
    program
        .ancestors()
        .nth(2)
        .filter(|folder| folder.join("pyvenv.cfg").is_file())
}

/// The folders that `pip install -e` has put on an environment's import path.
fn editable_installs(environment: &Path) -> Vec<PathBuf> {
    let list = |folder: PathBuf| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let libraries = list(environment.join("lib")).chain([environment.join("Lib")]);
    let files = libraries.flat_map(|library| list(library.join("site-packages")));
    let texts: Vec<_> = files
        .filter(|file| kinds::extension(file) == "pth")
        .map(|file| text_file::lossy(&file))
        .collect();
    let lines = texts.iter().flat_map(|text| text.lines());
    lines
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .collect()
}
