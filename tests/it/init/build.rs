//! A command that runs a build's output gets `--build`.

use serde_json::json;

use super::{CONFIG, command_of, forget_records, one_server, project_with, read};
use crate::support::{Project, assert_mentions};

const BUILDS: &str = r#"{"scripts": {"build": "tsc"}}"#;

fn project_running(command: &str, files: &[(&str, &str)]) -> Project {
    let words = Vec::from_iter(command.split(' '));
    let project = project_with(&one_server(
        json!({"command": words[0], "args": words[1..]}),
    ));
    std::fs::remove_file(project.dir.join("package.json")).unwrap();
    for (path, content) in files {
        project.write(path, content);
    }
    project
}

fn build_of(project: &Project) -> Option<String> {
    let words = command_of(project, "weather");
    (words[1] == "--build").then(|| words[2].clone())
}

#[test]
fn the_build_is_the_projects_own() {
    let node = "node dist/index.js";
    let cases: [(_, &[_], _); 21] = [
        (
            "node mcp/dist/s.js",
            &[("package.json", BUILDS), ("mcp/tsconfig.json", "{}")],
            "npx tsc -p mcp",
        ),
        (
            "node mcp/dist/s.js",
            &[(
                "package.json",
                r#"{"scripts": {"build": "next build", "build:mcp": "tsc"}}"#,
            )],
            "npm run build:mcp",
        ),
        (
            "bin/api",
            &[("go.mod", ""), ("main.go", ""), ("package.json", BUILDS)],
            "go build -o bin/api .",
        ),
        (
            "target/debug/s",
            &[("Cargo.toml", "[package]\n[workspace]")],
            "cargo build --workspace --bin s",
        ),
        (
            "target/debug/s",
            &[(
                "Cargo.toml",
                "[[bin]]\nname = 's'\nrequired-features = ['mcp']",
            )],
            "cargo build --features mcp",
        ),
        (
            "java -jar build/libs/s.jar",
            &[("build.gradle", ""), ("package.json", BUILDS)],
            "gradle -q assemble",
        ),
        (
            "dotnet bin/Debug/net8.0/publish/s.dll",
            &[("s.csproj", "")],
            "dotnet publish -c Debug",
        ),
        (node, &[("package.json", BUILDS)], "npm run build"),
        (
            node,
            &[("package.json", BUILDS), ("pnpm-lock.yaml", "")],
            "pnpm run build",
        ),
        (
            node,
            &[(
                "package.json",
                r#"{"packageManager": "yarn@4.1.0", "scripts": {"compile": "tsc"}}"#,
            )],
            "yarn run compile",
        ),
        (
            node,
            &[
                ("package.json", r#"{"scripts": {"build": "tsc -w"}}"#),
                ("tsconfig.json", "{}"),
            ],
            "npx tsc",
        ),
        (
            "node lib/s.js",
            &[
                ("package.json", BUILDS),
                ("tsconfig.json", r#"{"compilerOptions": {"outDir": "lib"}}"#),
            ],
            "npm run build",
        ),
        (
            "npm start",
            &[(
                "package.json",
                r#"{"scripts": {"build": "tsc", "start": "node build/s.js"}}"#,
            )],
            "npm run build",
        ),
        (
            "node server/dist/s.js",
            &[("server/package.json", BUILDS)],
            "npm run build",
        ),
        (
            "target/debug/weather",
            &[("Cargo.toml", ""), ("package.json", BUILDS)],
            "cargo build",
        ),
        (
            "target/x86_64-unknown-linux-musl/release/examples/demo",
            &[("Cargo.toml", "")],
            "cargo build --example demo --release --target x86_64-unknown-linux-musl",
        ),
        (
            "./weather",
            &[("go.mod", ""), ("main.go", "")],
            "go build -o weather .",
        ),
        (
            "bin/api",
            &[
                ("go.mod", ""),
                ("cmd/api/main.go", ""),
                ("cmd/cli/main.go", ""),
            ],
            "go build -o bin/api ./cmd/api",
        ),
        (
            "bin/api",
            &[("go.mod", ""), ("Makefile", "build: deps\n")],
            "make build",
        ),
        (
            "java -jar target/s.jar",
            &[("pom.xml", "")],
            "mvn -q package -DskipTests",
        ),
        (
            "dotnet bin/Release/net8.0/s.dll",
            &[("s.csproj", "")],
            "dotnet build -c Release",
        ),
    ];
    for (command, files, build) in cases {
        let project = project_running(command, files);
        let original = read(&project, CONFIG);
        let shown = project.run(&["init"]).success();
        assert_eq!(build_of(&project).as_deref(), Some(build), "{command}");
        assert_mentions(
            &shown,
            &[&format!(
                "+ weather: mcp-reload --build {build:?} -- {command}"
            )],
        );

        assert_mentions(&project.run(&["init"]).success(), &["Nothing to change"]);
        forget_records(&project);
        project.run(&["init", "--undo"]).success();
        assert_eq!(read(&project, CONFIG), original);
    }
}

#[test]
fn a_command_that_runs_sources_or_builds_them_itself_gets_none() {
    let scripts = r#"{"scripts": {"build": "tsc", "start": "tsc && node dist/s.js"}}"#;
    for command in ["node server.js", "npx tsx src/s.ts", "npm start"] {
        let project = project_running(command, &[("package.json", scripts), ("src/s.ts", "")]);
        assert!(!project.run(&["init"]).success().contains("--build"));
        assert_eq!(build_of(&project), None, "{command}");
    }
}

#[test]
fn with_no_build_command_to_be_found_it_says_what_to_add() {
    let project = project_running(
        "node dist/s.js",
        &[
            ("package.json", r#"{"scripts": {"build": "npm run watch"}}"#),
            ("tsconfig.json", r#"{"compilerOptions": {"noEmit": true}}"#),
        ],
    );
    assert_mentions(
        &project.run(&["init"]).success(),
        &["no build command", "--build"],
    );
    assert_eq!(build_of(&project), None);
}

#[test]
fn the_packages_of_a_workspace_are_built_in_their_order() {
    let package = |name: &str, dependency: &str| {
        let dependencies = json!({dependency: "workspace:*"});
        json!({"name": name, "main": "dist/index.js", "scripts": {"build": "tsc"}, "dependencies": dependencies}).to_string()
    };
    let files = [
        ("package.json", r#"{"workspaces": ["packages/*"]}"#),
        ("packages/server/package.json", &package("server", "tools")),
        ("packages/tools/package.json", &package("tools", "core")),
        ("packages/core/package.json", &package("core", "none")),
    ];
    let project = project_running("node packages/server/dist/index.js", &files);
    project.run(&["init"]).success();
    assert_eq!(
        build_of(&project).unwrap(),
        "npm --prefix ../core run build && npm --prefix ../tools run build && npm run build"
    );
}

#[test]
fn a_wrapped_entry_gets_the_build_that_it_lacks_unless_its_flags_say_otherwise() {
    let project = project_running(
        "mcp-reload --poll -- node dist/s.js",
        &[("package.json", BUILDS)],
    );
    project.run(&["init"]).success();
    assert_eq!(
        command_of(&project, "weather"),
        [
            "mcp-reload",
            "--poll",
            "--build",
            "npm run build",
            "--",
            "node",
            "dist/s.js"
        ]
    );
    for flags in ["--build=make", "--watch dist"] {
        let command = format!("mcp-reload {flags} -- node dist/s.js");
        let project = project_running(&command, &[("package.json", BUILDS)]);
        project.run(&["init"]).success();
        assert_eq!(command_of(&project, "weather").join(" "), command);
    }
}

#[test]
fn a_path_with_a_variable_that_is_not_set_here_gets_a_note() {
    let project = project_running("node ${SOURCES}/dist/s.js", &[("package.json", BUILDS)]);
    assert_mentions(
        &project.run(&["init", "weather"]).success(),
        &["SOURCES", "--build"],
    );
}
