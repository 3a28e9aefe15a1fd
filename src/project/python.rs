//! Finds the code and the environment behind the steps of Python and its project tools.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::folders;
use super::target::Target;
use crate::files::paths::{self, real};
use crate::files::text_file;
use crate::launch::{Kind, ParsedArgs, Step, environment_of};
use crate::text::Words;

const MANIFESTS: Words = Words("pyproject.toml Pipfile setup.py requirements.txt pixi.toml");

/// Takes in a step if it is of one of Python's kinds, and returns the script that it runs.
pub(super) fn read(target: &mut Target, step: &Step, kind: Kind) -> Option<PathBuf> {
    let mut args = step.parse();
    let project = |named: Option<&OsStr>| project(&real(&step.path(named.unwrap_or_default())));
    match kind {
        Kind::Python => {
            let interpreter = step.locate()?;
            target.environment = environment_of(&interpreter).map(Path::to_owned);
        }
        Kind::Module => return find_module(target, step, step.program.to_str()?),
        Kind::Uv if args.take_if("run") => {
            target.writes_lock_file = true;
            if !args.has("--no-project") {
                target.project = project(args.value("--project --with-editable"));
            }
        }
        Kind::PythonProject if args.take_if("run") => {
            target.project = project(args.value("-P -p --project"));
        }
        // `uvx` and `pipx run` run local code only when pointed at a folder.
        Kind::PythonTool => {
            while args.take_if("tool run") {}
            let source = args
                .value("--from --spec --with-editable")
                .and_then(OsStr::to_str);
            // As in `.[cli]`.
            let source = source.unwrap_or(args.peek()).split('[').next()?;
            let source = source.trim_start_matches("file://");
            let folder = real(&step.path(source));
            let is_path = source.starts_with('.') || Path::new(source).is_absolute();
            if is_path && folders::has_manifest(&folder) {
                // setuptools copies the package into `build/` on the way.
                (target.project, target.builds) = (Some(folder), true);
                target.runs_cached_copy = !args.has("--with-editable --editable --no-cache -n");
            }
        }
        // As in `mcp run server.py:app`.
        Kind::McpCli if args.take_if("run dev") => match args.peek() {
            "" => target.project = folders::nearest(&step.cwd),
            url if url.contains("://") => {}
            module if args.has("-m --module") => return find_module(target, step, module),
            file => {
                let end = file.find(".py:").map_or(file.len(), |dot| dot + 3);
                let path = step.path(&file[..end]);
                return (path.is_file() || paths::extension(&path) == "py").then_some(path);
            }
        },
        _ => {}
    }
    None
}

/// Whether an installer wrote `program` to call a package's function, or pyenv or the like to
/// stand in for such a one.
pub(super) fn is_console_script(program: &Path) -> bool {
    let text = text_file::start(program, 1024);
    let is_python = text
        .lines()
        .next()
        .is_some_and(|line| line.contains("python"));
    is_shim(program)
        || environment_of(&real(program)).is_some()
        || (is_python && text.len() < 1024 && text.contains("sys.argv[0] ="))
}

/// The local module that a console script calls.
pub(super) fn console_script(target: &mut Target, step: &Step, program: &Path) -> Option<PathBuf> {
    if is_shim(program) {
        // It is local only if the cwd's project declares it.
        target.project = project(&step.cwd).filter(|folder| {
            let manifest = text_file::toml(&folder.join("pyproject.toml"));
            let tables = [&manifest["project"], &manifest["tool"]["poetry"]];
            tables
                .iter()
                .any(|it| it["scripts"][paths::name(program)].is_string())
        });
        return None;
    }
    target.environment = environment_of(&real(program)).map(Path::to_owned);
    let text = text_file::start(program, 1024);
    let mut imports = text
        .lines()
        .filter_map(|it| it.strip_prefix("from ")?.split(' ').next());
    let Some(module) = imports.next_back() else {
        // Not installed yet, or a Windows launcher, whose script cannot be read.
        target.project = target.environment.as_deref().and_then(project);
        return None;
    };
    find_module(target, step, module)
}

/// Whether Python's flags keep it from importing `sitecustomize` from `PYTHONPATH`.
pub(super) fn skips_site(args: &ParsedArgs<'_>) -> bool {
    let is_short = |flag: &&str| !["--", "-W", "-X"].iter().any(|it| flag.starts_with(it));
    let mut flags = args.flags().filter(is_short);
    flags.any(|flag| flag.contains(['S', 'I', 'E']))
}

/// The `site-packages` folders of a virtual environment.
pub(super) fn package_folders(environment: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let libraries = list(&environment.join("lib")).chain([environment.join("Lib")]);
    let folders = libraries.map(|library| library.join("site-packages"));
    folders.filter(|folder| folder.is_dir())
}

fn is_shim(program: &Path) -> bool {
    program.parent().is_some_and(|it| it.ends_with("shims"))
}

/// The source of a module, if it is local.
fn find_module(target: &mut Target, step: &Step, module: &str) -> Option<PathBuf> {
    let environment = target.environment.as_deref();
    let mut places = vec![step.cwd.clone()];
    places.extend(
        step.variable("PYTHONPATH")
            .iter()
            .flat_map(std::env::split_paths),
    );
    places.extend(environment.into_iter().flat_map(editable_installs));
    let projects = [environment.and_then(project), project(&step.cwd)];
    places.extend(
        target
            .project
            .iter()
            .cloned()
            .chain(projects.into_iter().flatten()),
    );
    let relative = module.replace('.', "/");
    let files = [".py", "/__main__.py", "/__init__.py"].map(|end| format!("{relative}{end}"));
    let (folder, file) = places
        .iter()
        .flat_map(|place| [step.cwd.join(place), step.cwd.join(place).join("src")])
        .find_map(|folder| {
            let file = files
                .iter()
                .map(|it| folder.join(it))
                .find(|it| it.is_file())?;
            Some((real(&folder), file))
        })?;
    // With no manifest, the folder that it is imported from is the project.
    let is_unmarked = || folders::nearest(&folder).is_none() && !folders::is_shared(&folder);
    if target.project.is_none() && is_unmarked() {
        target.project = Some(folder);
    }
    Some(step.path(file))
}

fn project(folder: &Path) -> Option<PathBuf> {
    let has_manifest = |folder: &&Path| MANIFESTS.iter().any(|it| folder.join(it).is_file());
    folders::ancestors(folder)
        .find(has_manifest)
        .map(Path::to_owned)
}

/// The folders that `pip install -e` has put on an environment's import path.
fn editable_installs(environment: &Path) -> Vec<PathBuf> {
    let files = package_folders(environment).flat_map(|folder| list(&folder));
    let files = files.filter(|file| paths::extension(file) == "pth");
    let texts = Vec::from_iter(files.map(|file| text_file::lossy(&file)));
    let lines = texts.iter().flat_map(|text| text.lines());
    lines
        .map(PathBuf::from)
        .filter(|it| it.is_absolute())
        .collect()
}

fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
