//! Reads the commands of Python and its project tools.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::Reader;
use crate::command_line::{Args, launchers};
use crate::text_file;
use crate::watch::kinds;
use crate::watch::project::{self, real};

pub(super) fn python(reader: &mut Reader, args: Args<'_>) {
    if args.has("-c") {
        return;
    }
    let interpreter = reader.locate(&reader.program);
    let environment = interpreter.as_deref().and_then(environment_of);
    reader.launch.environment = environment.map(Path::to_owned);
    if !args.has("-m -um -Bm -Im") {
        let main = reader.path(args.peek()).join("__main__.py");
        return if main.is_file() {
            reader.script(main)
        } else {
            reader.script_operand(args)
        };
    }
    if !find_module(reader, args.peek(), environment) && launchers::find(args.peek()).is_some() {
        reader.command(args.rest);
    }
}

pub(super) fn uv(reader: &mut Reader, mut args: Args<'_>) {
    if args.take_if("tool") {
        return python_tool(reader, args);
    }
    if !args.take_if("run") {
        return;
    }
    reader.change_folder(args.value("--directory"));
    reader.add_env_files(&args, "--env-file");
    reader.launch.writes_lock_file = true;
    let named = args
        .value("--project --with-editable")
        .map(|folder| real(&reader.path(folder)));
    if !args.has("--no-project") {
        reader.launch.project = python_project(named.as_ref().unwrap_or(&reader.cwd));
    }
    if args.has("-m --module") {
        find_module(reader, args.peek(), None);
    } else {
        in_environment(reader, args);
    }
}

/// `uvx` and `pipx run`, which run local code only when pointed at a folder.
pub(super) fn python_tool(reader: &mut Reader, mut args: Args<'_>) {
    args.take_if("run");
    reader.change_folder(args.value("--directory"));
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
        let folder = real(&reader.path(source));
        reader.launch.project = project::has_manifest(&folder).then_some(folder);
        // setuptools copies the package into `build/` on the way.
        reader.launch.builds = reader.launch.project.is_some();
        reader.launch.runs_cached_copy =
            reader.launch.builds && !args.has("--with-editable --editable --no-cache -n");
    }
    if launchers::find(args.peek()).is_some() {
        reader.command(args.rest);
    }
}

/// `poetry run` and its kind.
pub(super) fn project_tool(reader: &mut Reader, mut args: Args<'_>) {
    if args.take_if("run") {
        reader.change_folder(args.value("-C --directory"));
        let named = args
            .value("-P -p --project")
            .map(|folder| real(&reader.path(folder)));
        reader.launch.project = python_project(named.as_ref().unwrap_or(&reader.cwd));
        in_environment(reader, args);
    }
}

/// `mcp run server.py:app` and `fastmcp run`.
pub(super) fn mcp_cli(reader: &mut Reader, mut args: Args<'_>) {
    if !args.take_if("run dev") {
        // A server of the user's own that happens to have this name.
        return reader.unknown_program(&reader.program.clone(), args.rest);
    }
    match args.peek().split_once(".py:") {
        _ if args.peek().contains("://") => {}
        _ if args.has("-m --module") => drop(find_module(reader, args.peek(), None)),
        Some((stem, _)) => reader.script(reader.path(format!("{stem}.py"))),
        None if args.rest.is_empty() => reader.in_project(),
        None => reader.script_operand(args),
    }
}

/// A command run in a project's environment, where a bare name is one of its console scripts.
fn in_environment(reader: &mut Reader, args: Args<'_>) {
    let program = Path::new(args.peek());
    if launchers::find(program).is_some() {
        reader.command(args.rest);
    } else if kinds::extension(program) == "py" || reader.path(program).is_file() {
        reader.script_operand(args);
    }
}

/// Reads `path` if an installer wrote it to call a package's function, and says whether so.
pub(super) fn console_script(reader: &mut Reader, path: &Path, shebang: Option<&str>) -> bool {
    let environment = environment_of(path);
    let is_python = shebang.is_some_and(|line| line.contains("python"));
    if environment.is_none() && !is_python {
        return false;
    }
    let text = text_file::start(path, 1024);
    if environment.is_none() && !(text.len() < 1024 && text.contains("sys.argv[0] =")) {
        return false;
    }
    reader.launch.environment = environment.map(Path::to_owned);
    let mut imports = text
        .lines()
        .filter_map(|line| line.strip_prefix("from ")?.split(' ').next());
    match imports.next_back() {
        Some(module) => drop(find_module(reader, module, environment)),
        // Not installed yet, or a Windows launcher, whose script cannot be read.
        None => reader.launch.project = environment.and_then(python_project),
    }
    true
}

/// A stand-in from pyenv or the like, which is local only if the cwd's project declares it.
pub(super) fn shim(reader: &mut Reader, name: &str) {
    reader.launch.project = python_project(&reader.cwd).filter(|folder| {
        let manifest = text_file::lossy(&folder.join("pyproject.toml"));
        let mut keys = manifest.lines().filter_map(|line| line.split_once('='));
        keys.any(|(key, value)| key.trim().trim_matches('"') == name && value.contains(':'))
    });
}

/// Finds the source of a module, and says whether it is local.
fn find_module(reader: &mut Reader, module: &str, environment: Option<&Path>) -> bool {
    if module.is_empty() {
        return false;
    }
    let mut folders = vec![reader.cwd.clone()];
    folders.extend(
        reader
            .variable("PYTHONPATH")
            .iter()
            .flat_map(std::env::split_paths),
    );
    folders.extend(environment.into_iter().flat_map(editable_installs));
    let projects = [
        reader.launch.project.clone(),
        environment.and_then(python_project),
        python_project(&reader.cwd),
    ];
    folders.extend(projects.into_iter().flatten());
    let relative = module.replace('.', "/");
    let files = [".py", "/__main__.py", "/__init__.py"].map(|end| format!("{relative}{end}"));
    let found = folders
        .iter()
        .flat_map(|folder| [reader.cwd.join(folder), reader.cwd.join(folder).join("src")])
        .find_map(|folder| {
            files
                .iter()
                .find(|file| folder.join(file).is_file())
                .map(|file| (folder, file))
        });
    let Some((folder, file)) = found else {
        return false;
    };
    reader.script(reader.path(folder.join(file)));
    // With no manifest, the folder that it is imported from is the project.
    let folder = real(&folder);
    if reader.launch.project.is_none()
        && project::nearest(&folder).is_none()
        && !project::is_shared(&folder)
    {
        reader.launch.project = Some(folder);
    }
    true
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
