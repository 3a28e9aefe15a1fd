//! What a file or folder is, going by its name alone.

use std::path::Path;

use crate::words::Words;

/// The files that make their folder a project.
pub(super) const MANIFESTS: Words = Words(
    "package.json pyproject.toml Cargo.toml go.mod deno.json deno.jsonc setup.py requirements.txt \
     Pipfile Gemfile composer.json pom.xml build.gradle build.gradle.kts mix.exs Package.swift \
     pubspec.yaml build.zig",
);

pub(super) const LOCK_FILES: Words = Words(
    "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb deno.lock \
     uv.lock poetry.lock pdm.lock pixi.lock Pipfile.lock Cargo.lock go.sum Gemfile.lock \
     composer.lock mix.lock Package.resolved pubspec.lock",
);

const SETTINGS: Words = Words(
    "jsconfig.json bunfig.toml pnpm-workspace.yaml setup.cfg fastmcp.json pixi.toml go.work \
     Makefile CMakeLists.txt Dockerfile",
);

/// Settings by which a launcher picks the runtime or its options.
pub(super) const LAUNCHER_SETTINGS: Words =
    Words(".npmrc .yarnrc.yml .nvmrc .node-version .python-version .tool-versions uv.toml");

/// The settings that only a build reads.
const BUILD_SETTINGS: Words = Words("Makefile CMakeLists.txt Dockerfile");

const DATA_EXTENSIONS: Words =
    Words("json jsonc json5 yaml yml toml ini cfg conf config properties xml csv tsv txt sql");

const RUNNING_EXTENSIONS: Words = Words("log out err db db3 sqlite sqlite3 duckdb wal pid sock");

/// The usual names of a build's output folder.
pub(super) const OUTPUT_FOLDERS: Words = Words("dist build out target _build zig-out");

/// Below these, data files are part of the program.
pub(super) const ASSET_FOLDERS: Words = Words("src prompts templates");

/// At the top of a project, these hold code that the server is not built from.
pub(super) const SIDE_FOLDERS: Words = Words("scripts benches benchmarks docs");

pub(super) const TEST_FOLDERS: Words = Words("test tests __tests__ __mocks__ testdata");

const DEPENDENCY_FOLDERS: Words = Words(
    "node_modules bower_components site-packages dist-packages __pycache__ __pypackages__ vendor \
     htmlcov lcov-report",
);

/// Files by which a virtual environment or a cache declares itself, whatever its folder is called.
pub(super) const FOREIGN_MARKERS: Words = Words("pyvenv.cfg CACHEDIR.TAG");

pub(crate) fn name(path: &Path) -> &str {
    path.file_name().and_then(|s| s.to_str()).unwrap_or("")
}

pub(crate) fn extension(path: &Path) -> &str {
    path.extension().and_then(|s| s.to_str()).unwrap_or("")
}

#[rustfmt::skip]
pub(crate) fn is_code(extension: &str) -> bool {
    matches!(
        extension,
        "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "vue" | "svelte" | "py"
        | "pyw" | "pyx" | "rs" | "go" | "rb" | "php" | "java" | "kt" | "kts" | "scala" | "groovy"
        | "clj" | "cljc" | "cljs" | "cs" | "fs" | "fsx" | "vb" | "swift" | "c" | "h" | "cc" | "cpp"
        | "cxx" | "hpp" | "m" | "mm" | "zig" | "nim" | "dart" | "ex" | "exs" | "erl" | "gleam"
        | "hs" | "ml" | "lua" | "pl" | "pm" | "r" | "R" | "jl" | "sh" | "bash" | "zsh" | "ps1"
        | "html" | "htm" | "css" | "scss" | "proto" | "graphql" | "j2" | "jinja" | "hbs" | "ejs"
    )
}

pub(super) fn is_asset(extension: &str) -> bool {
    matches!(extension, "md" | "mdx" | "json" | "yaml" | "yml" | "sql")
}

/// What a build leaves for a runtime to load, scripts aside.
pub(super) fn is_compiled(extension: &str) -> bool {
    matches!(extension, "wasm" | "node" | "jar" | "class" | "dll")
}

pub(super) fn is_dotnet_project(extension: &str) -> bool {
    matches!(extension, "csproj" | "fsproj" | "vbproj")
}

/// A manifest, a lock file or a toolchain's settings.
pub(super) fn is_project_file(name: &str, extension: &str) -> bool {
    // Most of a large tree is data, which should not cost a search of the lists.
    let listed = matches!(
        extension,
        "" | "json" | "jsonc" | "toml" | "yaml" | "txt" | "lock" | "lockb" | "mod" | "sum"
    ) || matches!(extension, "work" | "cfg" | "xml" | "gradle" | "resolved");
    is_dotnet_project(extension)
        || (extension == "json" && name.starts_with("tsconfig"))
        || (extension == "txt" && name.starts_with("requirements"))
        || (listed && (MANIFESTS.has(name) || LOCK_FILES.has(name) || SETTINGS.has(name)))
}

pub(super) fn is_env_file(name: &str) -> bool {
    let samples = Words("example sample template dist schema tpl tmpl");
    name.starts_with(".env") && !name.split(['.', '-', '_']).any(|part| samples.has(part))
}

/// Whether a runtime or a launcher may read `file` itself, unseen by the preload.
pub(crate) fn configures_runtime(file: &Path) -> bool {
    let name = name(file);
    is_env_file(name) || (is_project_file(name, extension(file)) && !BUILD_SETTINGS.has(name))
}

/// Whether `file` may be configuration or data, and is no test or documentation.
pub(super) fn may_be_data(file: &Path) -> bool {
    let documents = Words("readme license licence changelog changes notice authors todo notes");
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let is_document = extension(file) == "txt" && documents.has(&stem.to_lowercase());
    let mut folders = file.ancestors().skip(1).take(2);
    DATA_EXTENSIONS.has(extension(file))
        && !is_document
        && !is_dropping(name(file))
        && !is_test_file(name(file))
        && !folders.any(|folder| matches!(name(folder), "docs" | "doc"))
}

/// Whether `file` is of a kind that programs write as they run.
pub(super) fn is_log_or_database(file: &Path) -> bool {
    let kind = extension(file).split('-').next().unwrap_or_default();
    RUNNING_EXTENSIONS.has(kind) || name(file).contains(".log.")
}

/// Whether `path` is what editors and programs leave behind, which nobody means as a change.
pub(super) fn is_leftover(path: &Path) -> bool {
    is_dropping(name(path)) || is_log_or_database(path) || name(path) == "__pycache__"
}

pub(super) fn is_test_file(name: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    stem.ends_with(".test")
        || (stem.ends_with(".spec") && is_code(extension))
        || (stem.ends_with("_test") && matches!(extension, "py" | "go" | "ts" | "rb" | "exs"))
        || (extension == "py" && (stem.starts_with("test_") || stem == "conftest"))
        || (extension == "rb" && stem.ends_with("_spec"))
}

/// What editors, merges and bundlers leave beside the real file.
pub(super) fn is_dropping(name: &str) -> bool {
    let ends = ["~", ".swp", ".swo", ".swx", ".tmp", ".bak", ".orig", "___"];
    let infixes = [".tmp.", ".timestamp-", ".bundled_"];
    (name.starts_with('.') && !is_env_file(name))
        || ends.iter().any(|end| name.ends_with(end))
        || infixes.iter().any(|infix| name.contains(infix))
}

pub(crate) fn is_dependency_folder(name: &str) -> bool {
    DEPENDENCY_FOLDERS.has(name) || name.ends_with(".egg-info")
}

/// Whether a package manager put `path` there.
pub(crate) fn is_installed(path: &Path) -> bool {
    let homes = Words("node_modules site-packages dist-packages");
    path.ancestors().any(|folder| homes.has(name(folder)))
}
