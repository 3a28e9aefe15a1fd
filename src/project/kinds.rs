//! What a file or folder is, going by its name alone.

use std::path::Path;

use crate::files::paths::{extension, is_installed, name};
use crate::text::Words;

/// The files that make their folder a project.
pub(crate) const MANIFESTS: Words = Words(
    "package.json pyproject.toml Cargo.toml go.mod deno.json deno.jsonc setup.py requirements.txt \
     Pipfile Gemfile composer.json pom.xml build.gradle build.gradle.kts mix.exs Package.swift \
     pubspec.yaml build.zig",
);

pub(crate) const LOCK_FILES: Words = Words(
    "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb deno.lock \
     uv.lock poetry.lock pdm.lock pixi.lock Pipfile.lock Cargo.lock go.sum Gemfile.lock \
     composer.lock mix.lock Package.resolved pubspec.lock",
);

const SETTINGS: Words = Words(
    "jsconfig.json bunfig.toml pnpm-workspace.yaml setup.cfg fastmcp.json pixi.toml go.work \
     uv.toml Makefile CMakeLists.txt Dockerfile",
);

/// Settings by which a launcher picks the runtime or its options.
const LAUNCHER_SETTINGS: Words =
    Words(".npmrc .yarnrc.yml .nvmrc .node-version .python-version .tool-versions");

/// The settings that only a build reads.
const BUILD_SETTINGS: Words = Words("Makefile CMakeLists.txt Dockerfile");

const DATA_EXTENSIONS: Words =
    Words("json jsonc json5 yaml yml toml ini cfg conf config env properties xml csv tsv txt sql");

const RUNNING_EXTENSIONS: Words =
    Words("log out err db db3 sqlite sqlite3 duckdb wal pid sock rdb aof");

/// The usual names of a build's output folder.
pub(crate) const OUTPUT_FOLDERS: Words = Words("dist build out target _build zig-out");

/// Below these, data files are part of the program.
pub(crate) const ASSET_FOLDERS: Words = Words("src prompts templates");

/// At the top of a project, these hold code that the server is not built from.
pub(crate) const SIDE_FOLDERS: Words = Words("scripts benches benchmarks docs");

pub(crate) const TEST_FOLDERS: Words = Words("test tests __tests__ __mocks__ testdata");

const DEPENDENCY_FOLDERS: Words = Words(
    "node_modules bower_components site-packages dist-packages __pycache__ __pypackages__ vendor \
     htmlcov lcov-report",
);

/// Files by which a virtual environment, a cache or a database declares itself, whatever its folder is called.
pub(crate) const FOREIGN_MARKERS: Words = Words("pyvenv.cfg CACHEDIR.TAG PG_VERSION");

#[rustfmt::skip]
pub(crate) fn is_code(extension: &str) -> bool {
    matches!(
        extension,
        "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "vue" | "svelte" | "py"
        | "pyw" | "pyx" | "rs" | "go" | "rb" | "php" | "java" | "kt" | "kts" | "scala" | "groovy"
        | "clj" | "cljc" | "cljs" | "cs" | "fs" | "fsx" | "vb" | "swift" | "c" | "h" | "cc" | "cpp"
        | "cxx" | "hpp" | "m" | "mm" | "zig" | "nim" | "dart" | "ex" | "exs" | "erl" | "gleam"
        | "hs" | "ml" | "lua" | "pl" | "pm" | "r" | "R" | "jl" | "sh" | "bash" | "zsh" | "ps1"
    ) || is_template(extension)
}

/// Code that is run, and not read as text.
pub(crate) fn is_program(extension: &str) -> bool {
    is_code(extension) && !is_template(extension)
}

/// Code that a program reads as text, and may read again for each use.
fn is_template(extension: &str) -> bool {
    matches!(
        extension,
        "html" | "htm" | "css" | "scss" | "proto" | "graphql" | "j2" | "jinja" | "hbs" | "ejs"
    )
}

pub(crate) fn is_asset(extension: &str) -> bool {
    matches!(extension, "md" | "mdx" | "json" | "yaml" | "yml" | "sql")
}

/// What a build leaves for a runtime to load, scripts aside.
pub(crate) fn is_compiled(extension: &str) -> bool {
    matches!(extension, "wasm" | "node" | "jar" | "class" | "dll")
}

pub(crate) fn is_dotnet_project(extension: &str) -> bool {
    matches!(extension, "csproj" | "fsproj" | "vbproj")
}

/// A manifest, a lock file, an `.env` file or a toolchain's settings.
pub(crate) fn is_project_file(file: &Path) -> bool {
    let (name, extension) = (name(file), extension(file));
    // Most of a large tree is data, which should not cost a search of the lists.
    let listed = matches!(
        extension,
        "" | "json" | "jsonc" | "toml" | "yaml" | "txt" | "lock" | "lockb" | "mod" | "sum"
    ) || matches!(extension, "work" | "cfg" | "xml" | "gradle" | "resolved");
    is_dotnet_project(extension)
        || is_hidden_setting(name)
        || (extension == "json" && name.starts_with("tsconfig"))
        || (extension == "txt" && name.starts_with("requirements"))
        || (listed && (MANIFESTS.has(name) || LOCK_FILES.has(name) || SETTINGS.has(name)))
}

pub(crate) fn is_env_file(name: &str) -> bool {
    let samples = Words("example sample template dist schema tpl tmpl");
    name.starts_with(".env") && !name.split(['.', '-', '_']).any(|part| samples.has(part))
}

fn is_hidden_setting(name: &str) -> bool {
    name.starts_with('.') && (is_env_file(name) || LAUNCHER_SETTINGS.has(name))
}

/// Whether a runtime or a launcher may read `file` itself, unseen by the preload.
pub(crate) fn configures_runtime(file: &Path) -> bool {
    is_project_file(file) && !BUILD_SETTINGS.has(name(file))
}

/// Whether `file` may be configuration or data, and is no documentation.
pub(crate) fn may_be_data(file: &Path) -> bool {
    let documents = Words("readme license licence changelog changes notice authors todo notes");
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let is_document = extension(file) == "txt" && documents.has(&stem.to_lowercase());
    let mut folders = file.ancestors().skip(1).take(2);
    DATA_EXTENSIONS.has(extension(file))
        && !is_document
        && !folders.any(|folder| matches!(name(folder), "docs" | "doc"))
}

/// Whether `file` is of a kind that programs write as they run.
pub(crate) fn is_log_or_database(file: &Path) -> bool {
    let kind = extension(file).split('-').next().unwrap_or_default();
    RUNNING_EXTENSIONS.has(kind) || name(file).contains(".log.")
}

/// Whether `path` is what editors and programs leave behind, which nobody means as a change.
pub(crate) fn is_leftover(path: &Path) -> bool {
    is_dropping(name(path)) || is_log_or_database(path) || name(path) == "__pycache__"
}

pub(crate) fn is_test_file(name: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    stem.ends_with(".test")
        || (stem.ends_with(".spec") && is_code(extension))
        || (stem.ends_with("_test") && matches!(extension, "py" | "go" | "ts" | "rb" | "exs"))
        || (extension == "py" && (stem.starts_with("test_") || stem == "conftest"))
        || (extension == "rb" && stem.ends_with("_spec"))
}

/// What editors, merges and bundlers leave beside the real file.
pub(crate) fn is_dropping(name: &str) -> bool {
    let ends = ["~", ".swp", ".swo", ".swx", ".tmp", ".bak", ".orig", "___"];
    let infixes = [".tmp.", ".timestamp-", ".bundled_"];
    (name.starts_with('.') && !is_hidden_setting(name))
        || ends.iter().any(|end| name.ends_with(end))
        || infixes.iter().any(|infix| name.contains(infix))
}

/// Whether a launcher that brings the packages up to date may write `path`.
pub(crate) fn is_part_of_install(path: &Path) -> bool {
    is_installed(path) || LOCK_FILES.has(name(path))
}

/// Whether `entry`, in a folder of installed packages, is made anew whenever its package is installed.
pub(crate) fn stands_for_package(entry: &Path) -> bool {
    let is_nodes = entry
        .parent()
        .is_some_and(|it| it.ends_with("node_modules"));
    (is_nodes && !name(entry).starts_with('.'))
        || matches!(
            extension(entry),
            "dist-info" | "egg-info" | "egg-link" | "pth"
        )
}

pub(crate) fn is_dependency_folder(name: &str) -> bool {
    DEPENDENCY_FOLDERS.has(name) || name.ends_with(".egg-info")
}
