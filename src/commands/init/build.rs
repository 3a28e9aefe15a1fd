//! Finds the command by which a project builds the output that its server runs.
//!
//! A command that succeeds and leaves the output as it was would pass old code off as new. So the
//! kind of output picks the tool, and in doubt there is no command.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files::paths::find_upward;
use crate::files::text_file;
use crate::launch::workspace::package_manager;
use crate::launch::{self, Step};
use crate::project::Built;

const USUAL_SCRIPTS: [&str; 2] = ["build", "compile"];

/// One shell line, to be run in `root`, that builds all of `packages` in their order.
pub(super) fn command(root: &Path, packages: &[Built]) -> Option<String> {
    let steps = packages.iter().map(|built| {
        if built.package != root {
            sibling_build(root, &built.package)
        } else if built.is_javascript {
            javascript_build(root, &built.output)
        } else {
            native_build(root, &built.output)
        }
    });
    Some(steps.collect::<Option<Vec<_>>>()?.join(" && "))
}

fn javascript_build(package: &Path, output: &Path) -> Option<String> {
    // As in `mcp/dist`, in a package whose own `build` may be for a web site.
    let part = output.parent().filter(|folder| *folder != package);
    let part_build = part.and_then(|folder| {
        let name = folder.file_name()?.to_str()?;
        let scripts = [format!("build:{name}"), format!("{name}:build")];
        run_script(package, &scripts).or_else(|| tsc(package, folder))
    });
    part_build
        .or_else(|| run_script(package, &USUAL_SCRIPTS))
        .or_else(|| make(package))
        .or_else(|| tsc(package, package))
}

fn native_build(package: &Path, output: &Path) -> Option<String> {
    let has = |file: &str| package.join(file).is_file();
    let is_in = |folder: &str| output.ancestors().any(|it| it.ends_with(folder));
    let configuration = if is_in("Release") { "Release" } else { "Debug" };
    if has("Cargo.toml") {
        is_in("target").then(|| cargo_build(package, output))?
    } else if has("go.mod") {
        make(package).or_else(|| go_build(package, output))
    } else if has("pom.xml") {
        let maven = wrapper(package, "mvnw").unwrap_or("mvn".to_owned());
        Some(format!("{maven} -q package -DskipTests"))
    } else if has("build.gradle") || has("build.gradle.kts") {
        let gradle = wrapper(package, "gradlew").unwrap_or("gradle".to_owned());
        let task = if is_in("install") {
            "installDist"
        } else {
            "assemble"
        };
        Some(format!("{gradle} -q {task}"))
    } else if is_in(&format!("bin/{configuration}")) {
        let verb = if is_in("publish") { "publish" } else { "build" };
        Some(format!("dotnet {verb} -c {configuration}"))
    } else {
        make(package).or_else(|| run_script(package, &USUAL_SCRIPTS))
    }
}

/// Another package of the workspace, whose output the server imports.
fn sibling_build(root: &Path, package: &Path) -> Option<String> {
    let Some(script) = build_script(package, &USUAL_SCRIPTS) else {
        return tsc(root, package);
    };
    let folder = word(&relative(root, package)?)?;
    Some(match package_manager(root) {
        "npm" => format!("npm --prefix {folder} run {script}"),
        "pnpm" => format!("pnpm -C {folder} run {script}"),
        "bun" => format!("bun run --cwd {folder} {script}"),
        manager => format!("{manager} --cwd {folder} run {script}"),
    })
}

fn run_script(package: &Path, names: &[impl AsRef<str>]) -> Option<String> {
    let script = build_script(package, names)?;
    Some(format!("{} run {script}", package_manager(package)))
}

/// The first of `names` that the package has. A script that goes on watching would never end.
fn build_script(package: &Path, names: &[impl AsRef<str>]) -> Option<String> {
    let scripts = &text_file::json(&package.join("package.json"))["scripts"];
    let ends = |name: &&str| {
        let launch = scripts[name]
            .as_str()
            .map(|it| launch::read_line(it, package));
        launch.is_some_and(|launch| !launch.steps.iter().any(watches))
    };
    word(names.iter().map(AsRef::as_ref).find(ends)?.as_ref())
}

fn watches(step: &Step) -> bool {
    let is_watch = |word: &str| word.ends_with("watch") || (word == "-w" && step.name() != "npm");
    let words = step.args[..step.own_args].iter();
    is_watch(&step.name()) || words.filter_map(|it| it.to_str()).any(is_watch)
}

/// Compiles the TypeScript project in `folder`, if there is one that writes any output.
fn tsc(root: &Path, folder: &Path) -> Option<String> {
    let config = text_file::json(&folder.join("tsconfig.json"));
    if config.is_null() || config["compilerOptions"]["noEmit"] == true {
        return None;
    }
    let runner = package_runner(root);
    if folder == root {
        return Some(format!("{runner} tsc"));
    }
    let folder = word(&relative(root, folder)?)?;
    Some(format!("{runner} tsc -p {folder}"))
}

/// The command that runs a program which `package` has installed.
pub(super) fn package_runner(package: &Path) -> &'static str {
    match package_manager(package) {
        "yarn" => "yarn",
        _ => "npx",
    }
}

fn make(package: &Path) -> Option<String> {
    let makefile = text_file::lossy(&package.join("Makefile"));
    let has_target = makefile.lines().any(|line| line.starts_with("build:"));
    has_target.then(|| "make build".to_owned())
}

/// The project's own launcher of its build tool. `cmd.exe` could not run it by a path with slashes.
fn wrapper(package: &Path, name: &str) -> Option<String> {
    let path = find_upward(package, name).filter(|_| cfg!(unix))?;
    word(&Path::new(".").join(relative(package, &path)?))
}

/// The output is `target/[TRIPLE/]PROFILE/[examples/]NAME`.
fn cargo_build(package: &Path, output: &Path) -> Option<String> {
    let manifest = text_file::toml(&package.join("Cargo.toml"));
    let name = output.file_stem()?.to_str()?;
    let is_example = output.parent()?.ends_with("examples");
    let kind = if is_example { "example" } else { "bin" };
    let mut words = vec!["cargo", "build"];
    // A plain build of a workspace may leave the member out.
    let is_workspace = manifest["workspace"].is_object();
    if is_workspace {
        words.push("--workspace");
    }
    if is_workspace || is_example {
        words.extend([if is_example { "--example" } else { "--bin" }, name]);
    }
    let mut targets = manifest[kind].as_array().into_iter().flatten();
    let target = targets.find(|target| target["name"] == name);
    let features = target.and_then(|target| target["required-features"].as_array());
    for feature in features.into_iter().flatten() {
        words.extend(["--features", feature.as_str()?]);
    }

    let mut folders = output.iter().rev().skip(1 + usize::from(is_example));
    match folders.next()?.to_str()? {
        "debug" => {}
        "release" => words.push("--release"),
        profile => words.extend(["--profile", profile]),
    }
    match folders.next()?.to_str()? {
        "target" => {}
        triple => words.extend(["--target", triple]),
    }
    let words = words.iter().map(|it| word(it.as_ref()));
    Some(words.collect::<Option<Vec<_>>>()?.join(" "))
}

fn go_build(package: &Path, output: &Path) -> Option<String> {
    let named = Path::new("./cmd").join(output.file_stem()?);
    let commands = fs::read_dir(package.join("cmd"))
        .into_iter()
        .flatten()
        .flatten();
    let commands = Vec::from_iter(commands.map(|it| Path::new("./cmd").join(it.file_name())));
    let main = match &commands[..] {
        _ if commands.contains(&named) => &named,
        _ if package.join("main.go").is_file() => Path::new("."),
        [only] => only,
        _ => return None,
    };
    let output = word(&relative(package, output)?)?;
    Some(format!("go build -o {output} {}", word(main)?))
}

fn relative(from: &Path, to: &Path) -> Option<PathBuf> {
    from.ancestors().enumerate().find_map(|(height, base)| {
        let down = to.strip_prefix(base).ok()?;
        Some(Path::new(&"../".repeat(height)).join(down))
    })
}

/// `path` as one word that `sh` and `cmd.exe` read alike, since a config is shared.
fn word(path: &Path) -> Option<String> {
    let parts = path.iter().map(|part| part.to_str());
    let text = parts.collect::<Option<Vec<_>>>()?.join("/");
    let is_plain = |c: char| c.is_alphanumeric() || "._-+@/: ".contains(c);
    match text {
        _ if !text.chars().all(is_plain) => None,
        _ if text.contains(' ') => Some(format!("\"{text}\"")),
        _ => Some(text),
    }
}
