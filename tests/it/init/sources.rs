//! `--sources` runs a TypeScript server without its build.

use serde_json::{Value, json};

use super::{CONFIG, command_of, one_server, project_with, read};
use crate::support::{Project, assert_mentions};

const NODE: &str = "node dist/index.js";

/// A project with tsx installed, whose `src` is built into `dist`.
fn project_running(command: &str, dev: Option<&str>) -> Project {
    let words = Vec::from_iter(command.split(' '));
    let project = project_with(&one_server(
        json!({"command": words[0], "args": words[1..]}),
    ));
    let manifest =
        json!({"bin": {"weather": "dist/bundle.js"}, "scripts": {"build": "tsc", "dev": dev}});
    project.write("package.json", manifest.to_string());
    configure(&project, json!({"outDir": "dist"}));
    for file in [
        "src/index.ts",
        "src/web.ts",
        "node_modules/tsx/package.json",
    ] {
        project.write(file, "");
    }
    project
}

fn configure(project: &Project, options: Value) {
    project.write(
        "tsconfig.json",
        json!({"compilerOptions": options}).to_string(),
    );
}

/// What follows `mcp-reload` after `init --sources`, which `--undo` must then take back.
#[track_caller]
fn from_sources(project: &Project) -> String {
    let original = read(project, CONFIG);
    project.run(&["init", "--sources"]).success();
    let command = command_of(project, "weather")[1..].join(" ");
    project.run(&["init", "--undo"]).success();
    assert_eq!(read(project, CONFIG), original);
    command
}

#[test]
fn the_runner_is_the_dev_scripts_if_that_runs_the_same_source() {
    let tsx = "node --import tsx src/index.ts";
    for (command, dev, expected) in [
        (NODE, None, tsx),
        (NODE, Some("tsc --watch"), tsx),
        (NODE, Some("PORT=1 tsx watch src/index.ts --http"), tsx),
        (NODE, Some("nodemon --exec ts-node src/index.ts"), tsx),
        (NODE, Some("ts-node src/web.ts"), tsx),
        (
            NODE,
            Some("ts-node --esm src/index.ts"),
            "npx ts-node --esm src/index.ts",
        ),
        (NODE, Some("bun --watch src/index.ts"), "bun src/index.ts"),
        (
            NODE,
            Some("node --watch --experimental-strip-types src/index.ts"),
            "node --experimental-strip-types src/index.ts",
        ),
        ("node dist/bundle.js", Some("tsx watch src/index.ts"), tsx),
        ("bun run dist/index.js", None, "bun run src/index.ts"),
        (
            "env A=1 node --watch --no-warnings ./dist/index.js stdio",
            None,
            "env A=1 node --import tsx --no-warnings ./src/index.ts stdio",
        ),
        (
            "node ${HOME}/../weather/dist/index.js",
            None,
            "node --import tsx ${HOME}/../weather/src/index.ts",
        ),
        ("node dist/other.js", Some("tsx src/index.ts"), ""),
    ] {
        let expected = match expected {
            "" => format!("--build npm run build -- {command}"),
            _ => format!("-- {expected}"),
        };
        assert_eq!(from_sources(&project_running(command, dev)), expected);
    }
}

#[test]
fn the_source_is_found_by_tsconfig_and_tsx_is_told_of_one_in_another_folder() {
    let project = project_running("node mcp/out/esm/main.mjs", None);
    project.write("mcp/package.json", "{}");
    project.write(
        "mcp/tsconfig.json",
        "{\"compilerOptions\": {\"outDir\": \"out/esm\", /* a */ \"rootDir\": \"lib\",}}",
    );
    project.write("mcp/lib/main.mts", "");
    assert_eq!(
        from_sources(&project),
        "-- npx -y tsx --tsconfig mcp/tsconfig.json mcp/lib/main.mts"
    );
}

#[test]
fn plain_init_names_the_choice_and_its_build_gives_way() {
    let project = project_running(NODE, None);
    let original = read(&project, CONFIG);
    assert_mentions(
        &project.run(&["init"]).success(),
        &["--build", "init --sources"],
    );
    let shown = project.run(&["init", "--sources"]).success();
    assert_mentions(
        &shown,
        &[
            "+ weather: mcp-reload -- node --import tsx src/index.ts",
            "types are not checked",
            "copies",
        ],
    );
    for args in [&["init"][..], &["init", "--sources"]] {
        assert_mentions(&project.run(args).success(), &["Nothing to change"]);
    }
    project.run(&["init", "--undo"]).success();
    assert_eq!(read(&project, CONFIG), original);
}

#[test]
fn the_output_also_comes_back_in_an_entry_that_has_been_edited_since() {
    let project = project_running("node --watch dist/index.js", None);
    project.run(&["init", "--sources"]).success();
    project.write(
        CONFIG,
        read(&project, CONFIG).replace(".ts\"", ".ts\", \"-v\""),
    );
    project.run(&["init", "--undo"]).success();
    assert_eq!(
        command_of(&project, "weather").join(" "),
        "node --watch dist/index.js -v"
    );
}

#[test]
fn what_tsx_would_break_keeps_its_build() {
    let project = project_running(NODE, None);
    configure(&project, json!({"emitDecoratorMetadata": true}));
    let shown = project.run(&["init", "--sources"]).success();
    assert_mentions(
        &shown,
        &[
            "--build",
            "cannot run from its sources",
            "emitDecoratorMetadata",
        ],
    );
}
