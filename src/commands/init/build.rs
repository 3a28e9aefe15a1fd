//! Finds the command by which a project builds the output that its server runs.

use std::path::Path;

use crate::command_line::workspace::package_manager;
use crate::command_line::{program_name, shell};
use crate::text_file;
use crate::watch::Built;

/// One shell line, to be run in `root`, that builds all of `packages` in their order.
pub(super) fn command(root: &Path, packages: &[Built]) -> Option<String> {
    let steps = packages.iter().map(|built| {
        if built.package == root {
            own_build(built)
        } else {
            sibling_build(root, built)
        }
    });
    Some(steps.collect::<Option<Vec<_>>>()?.join(" && "))
}

fn own_build(built: &Built) -> Option<String> {
    let Built { package, output } = built;
    let has = |file: &str| package.join(file).is_file();
    let extension = output.extension().unwrap_or_default();
    let is_javascript =
        output.is_dir() || !output.exists() || extension.to_string_lossy().ends_with("js");
    let is_in = |folder: &str| output.ancestors().any(|it| it.ends_with(folder));

    if has("Cargo.toml") && is_in("target") {
        return cargo_build(output);
    }
    let manager = package_manager(package);
    if let Some(script) = build_script(package).filter(|_| is_javascript || !has("go.mod")) {
        return Some(format!("{manager} run {script}"));
    }
    let makefile = text_file::lossy(&package.join("Makefile"));
    let line = if makefile.lines().any(|line| line.starts_with("build:")) {
        "make build"
    } else if has("go.mod") {
        return go_build(built);
    } else if has("tsconfig.json") && is_javascript {
        if manager == "yarn" {
            "yarn tsc"
        } else {
            "npx tsc"
        }
    } else if has("pom.xml") {
        if has("mvnw") && cfg!(unix) {
            "./mvnw -q package -DskipTests"
        } else {
            "mvn -q package -DskipTests"
        }
    } else if has("build.gradle") || has("build.gradle.kts") {
        let gradle = if has("gradlew") && cfg!(unix) {
            "./gradlew"
        } else {
            "gradle"
        };
        let task = if is_in("install") {
            "installDist"
        } else {
            "assemble"
        };
        return Some(format!("{gradle} -q {task}"));
    } else if is_in("bin/Release") {
        "dotnet build -c Release"
    } else if is_in("bin/Debug") {
        "dotnet build"
    } else {
        return None;
    };
    Some(line.to_owned())
}

/// Another package of the workspace, whose output the server imports.
fn sibling_build(root: &Path, built: &Built) -> Option<String> {
    let script = build_script(&built.package)?;
    let shared = root
        .ancestors()
        .position(|it| built.package.starts_with(it))?;
    let down = built
        .package
        .strip_prefix(root.ancestors().nth(shared)?)
        .ok()?;
    let folder = word(&Path::new(&"../".repeat(shared)).join(down))?;
    Some(match package_manager(root) {
        "npm" => format!("npm --prefix {folder} run {script}"),
        "pnpm" => format!("pnpm -C {folder} run {script}"),
        "bun" => format!("bun run --cwd {folder} {script}"),
        manager => format!("{manager} --cwd {folder} run {script}"),
    })
}

/// The script that builds a package. One that goes on watching would never end.
fn build_script(package: &Path) -> Option<&'static str> {
    let scripts = &text_file::json(&package.join("package.json"))["scripts"];
    let watches = |words: &[String]| {
        let is_npm = words.first().is_some_and(|it| program_name(it) == "npm");
        let is_watch = |word: &String| word == "--watch" || (word == "-w" && !is_npm);
        words.iter().any(is_watch)
    };
    ["build", "compile"].into_iter().find(|name| {
        let commands = scripts[name].as_str().map(shell::split);
        commands.is_some_and(|commands| !commands.iter().any(|it| watches(&it.words)))
    })
}

/// The output is `target/[TRIPLE/]PROFILE/[examples/]NAME`.
fn cargo_build(output: &Path) -> Option<String> {
    let mut line = "cargo build".to_owned();
    let mut folder = output.parent()?;
    if folder.ends_with("examples") {
        line += &format!(" --example {}", word(output.file_stem()?.as_ref())?);
        folder = folder.parent()?;
    }
    match word(folder.file_name()?.as_ref())?.as_str() {
        "debug" => {}
        "release" => line += " --release",
        profile => line += &format!(" --profile {profile}"),
    }
    let above = folder.parent()?;
    if !above.ends_with("target") {
        line += &format!(" --target {}", word(above.file_name()?.as_ref())?);
    }
    Some(line)
}

fn go_build(Built { package, output }: &Built) -> Option<String> {
    let named = Path::new("./cmd").join(output.file_stem()?);
    let commands = package
        .join("cmd")
        .read_dir()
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
    let output = word(output.strip_prefix(package).ok()?)?;
    Some(format!("go build -o {output} {}", word(main)?))
}

/// `path` as one word that `sh` and `cmd.exe` read alike, since a config is shared.
fn word(path: &Path) -> Option<String> {
    let parts = path.iter().map(|part| part.to_str());
    let text = parts.collect::<Option<Vec<_>>>()?.join("/");
    let is_plain = |c: char| c.is_alphanumeric() || "._-+@/ ".contains(c);
    match text {
        _ if !text.chars().all(is_plain) => None,
        _ if text.contains(' ') => Some(format!("\"{text}\"")),
        _ => Some(text),
    }
}
