//! What is watched for each kind of command, on real folders.

use std::fs;
use std::path::Path;

use super::scratch::Scratch;
use super::*;
use crate::preload::Runtime;

/// The scope in one line: its roots and files, `=` an output that runs, `-` one that is left out.
fn summary(scratch: &Scratch, scope: &Scope) -> String {
    let short = |path: &Path| match path.strip_prefix(&scratch.root) {
        Ok(path) if path == Path::new("") => ".".to_owned(),
        Ok(path) => path.display().to_string().replace('\\', "/"),
        Err(_) => path.display().to_string(),
    };
    let roots = scope
        .roots
        .iter()
        .filter(|root| root.kind != RootKind::Output);
    let mut words: Vec<_> = roots.map(|root| short(&root.path) + "/").collect();
    words.extend(scope.files.iter().map(|file| short(file)));
    match &scope.build {
        Build::None => {}
        Build::OnStart => words.push("builds".to_owned()),
        Build::Elsewhere { output, .. } => words.push(format!("={}", short(output))),
    }
    let excluded = scope
        .excluded
        .iter()
        .map(|path| format!("-{}", short(path)));
    words.extend(excluded.collect::<std::collections::BTreeSet<_>>());
    words.join(" ")
}

/// Each case is a cwd, a command and the summary of its scope. `TOP` is the scratch folder.
#[track_caller]
fn assert_scopes(scratch: &Scratch, options: &WatchOptions, cases: &[(&str, &str, &str)]) {
    let top = scratch.root.display().to_string().replace('\\', "/");
    let wrong: Vec<_> = cases
        .iter()
        .filter_map(|(cwd, command, expected)| {
            let scope = scratch.infer(cwd, &command.replace("TOP", &top), options);
            let found = summary(scratch, &scope.unwrap());
            (found != *expected).then(|| format!("{command}: {found:?}, not {expected:?}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn plain() -> WatchOptions {
    WatchOptions::default()
}

fn building(command: &str) -> WatchOptions {
    let build = Some(command.to_owned());
    WatchOptions { build, ..plain() }
}

fn node_project() -> Scratch {
    let scratch =
        Scratch::with("app/src/index.ts app/server.js app/dist/index.js app/hook.js else/x");
    scratch.write(
        "app/package.json",
        r#"{"name": "app", "main": "server.js", "bin": {"app-mcp": "dist/index.js"}, "scripts": {
            "dev": "cross-env DEBUG=1 tsx watch src/index.ts", "start": "node dist/index.js",
            "build": "tsc", "fresh": "npm run build&&npm start", "loop": "npm run loop && npm run loop",
            "preserve": "tsc", "serve": "node dist/index.js", "any": "node"}}"#,
    );
    scratch
}

#[test]
#[rustfmt::skip]
fn javascript_runtimes() {
    assert_scopes(&node_project(), &plain(), &[
        ("else", "node TOP/app/server.js", "app/ app/server.js"),
        ("app", "/opt/node/bin/node --title x --unlisted y server.js ../else", "app/ app/server.js"),
        ("app", "node server", "app/ app/server.js"),
        ("app", "node .", "app/ app/server.js"),
        ("app", "node not-yet.js", "app/ app/not-yet.js"),
        ("app", "node --import tsx src/index.ts", "app/ app/src/index.ts"),
        ("app", "node -r ./hook.js --env-file=../vars server.js", "app/ app/hook.js app/server.js vars"),
        ("app", "node node_modules/tsx/dist/cli.mjs src/index.ts", "app/ app/src/index.ts"),
        ("app", "node dist/index.js", "app/ app/dist/index.js =app/dist"),
        ("app", "node build/index", "app/ app/build/index.js =app/build"),
        ("app", "npx -y tsx@4 --tsconfig tsconfig.json src/index.ts", "app/ app/src/index.ts"),
        ("app", "npx -p typescript ts-node -P x.json src/index.ts", "app/ app/src/index.ts"),
        ("app", "pnpm exec tsx src/index.ts", "app/ app/src/index.ts"),
        ("app", "pnpm dlx tsx src/index.ts", "app/ app/src/index.ts"),
        ("app", "yarn tsx src/index.ts", "app/ app/src/index.ts"),
        ("app", "bun src/index.ts", "app/ app/src/index.ts"),
        ("else", "bun run --cwd ../app dev", "app/ app/src/index.ts"),
        ("app", "deno run -A --config deno.json src/index.ts", "app/ app/src/index.ts"),
    ]);
}

#[test]
#[rustfmt::skip]
fn package_scripts() {
    assert_scopes(&node_project(), &plain(), &[
        ("app/src", "npm run dev", "app/ app/src/index.ts"),
        ("app", "npm start", "app/ app/dist/index.js =app/dist"),
        ("app", "node --run start", "app/ app/dist/index.js =app/dist"),
        ("app", "npm run --silent fresh", "app/ builds -app/dist"),
        ("app", "yarn serve", "app/ builds -app/dist"),
        ("app", "npm run any -- server.js", "app/ app/server.js"),
        ("app", "npm run loop", "app/"),
        ("else", "npm --prefix ../app run dev", "app/ app/src/index.ts"),
        ("else", "npm run dev --prefix=../app", "app/ app/src/index.ts"),
        ("else", "pnpm -C ../app dev", "app/ app/src/index.ts"),
        ("app", "npx app-mcp", "app/ app/dist/index.js =app/dist"),
        ("else", "npx -y TOP/app", "app/ app/dist/index.js =app/dist"),
    ]);
}

#[test]
#[rustfmt::skip]
fn workspaces_and_tasks() {
    let scratch = Scratch::with("libs/mcp/main.js deno/main.ts");
    scratch.write("package.json", r#"{"workspaces": ["libs/*"]}"#);
    scratch.write("libs/mcp/package.json", r#"{"name": "@a/mcp", "scripts": {"start": "node main.js"}}"#);
    scratch.write("deno/deno.jsonc", r#"{"tasks": {"mcp": "deno run -A main.ts"}}"#);
    assert_scopes(&scratch, &plain(), &[
        (".", "npm start -w libs/mcp", "libs/mcp/ libs/mcp/main.js package.json"),
        (".", "pnpm --filter @a/mcp start", "libs/mcp/ libs/mcp/main.js package.json"),
        (".", "yarn workspace @a/mcp start", "libs/mcp/ libs/mcp/main.js package.json"),
        ("deno", "deno task mcp", "deno/ deno/main.ts"),
    ]);
}

#[test]
#[rustfmt::skip]
fn commands_with_no_local_code_watch_nothing() {
    let scratch = node_project();
    scratch.write("app/node_modules/pkg/index.js", "");
    assert_scopes(&scratch, &plain(), &[
        ("app", "npx -y @modelcontextprotocol/server-filesystem TOP/app", ""),
        ("app", "npx @playwright/mcp@latest run server.js", ""),
        ("app", "node node_modules/pkg/index.js server.js", ""),
        ("app", "node -e 'require(1)'", ""),
        ("app", "uvx mcp-server-git --repository .", ""),
        ("app", "uv run --with mcp-server-time mcp-server-time", ""),
        ("app", "python -m mcp_server_time", ""),
        ("app", "deno run -A jsr:@a/server/main.ts", ""),
        ("app", "go run example.com/server@latest", ""),
        ("app", "docker run -i -v .:/app image node server.js", ""),
        ("app", "no-such-program", ""),
        ("app", "", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn python_commands() {
    let scratch = Scratch::with(
        "py/pyproject.toml py/server.py py/src/pkg/__main__.py py/src/pkg/cli.py py/.venv/pyvenv.cfg \
         bare/tools/main.py env/pyvenv.cfg else/x",
    );
    scratch.write("py/pyproject.toml", "[project.scripts]\nserve = 'pkg.cli:main'");
    let console_script = "#!/x/python\nimport sys\nfrom pkg.cli import main\nsys.exit(main())\n";
    scratch.write("py/.venv/bin/serve", console_script);
    scratch.write("env/bin/serve", console_script);
    scratch.write("env/bin/other", "#!/x/python\nfrom installed import main\n");
    scratch.write("env/lib/python3.12/site-packages/_pkg.pth", scratch.path("py/src").to_str().unwrap());
    assert_scopes(&scratch, &plain(), &[
        ("else", "python3.12 -u -X utf8 TOP/py/server.py", "py/ py/server.py"),
        ("else", "python ../bare/tools/main.py", "bare/tools/ bare/tools/main.py"),
        ("bare", "python -m tools.main", "bare/ bare/tools/main.py"),
        ("py", "python -m pkg", "py/ py/src/pkg/__main__.py"),
        ("else", "env PYTHONPATH=../py/src python -m pkg.cli", "py/ py/src/pkg/cli.py"),
        ("else", "TOP/py/.venv/bin/python -m pkg", "py/ py/src/pkg/__main__.py"),
        ("else", "TOP/py/.venv/bin/serve", "py/ py/src/pkg/cli.py"),
        ("else", "TOP/env/bin/serve", "py/ py/src/pkg/cli.py"),
        ("else", "TOP/env/bin/other", ""),
        ("py", "../shims/serve", "py/"),
        ("py", "../shims/other", ""),
        ("py", "uv run server.py", "py/ py/server.py"),
        ("else", "uv --directory ../py run serve", "py/"),
        ("else", "uv run --project ../py python -m pkg", "py/ py/src/pkg/__main__.py"),
        ("py", "uv run -m pkg", "py/ py/src/pkg/__main__.py"),
        ("else", "uv run --with mcp[cli] mcp run ../py/server.py:app", "py/ py/server.py"),
        ("py", "uv run --env-file .env fastmcp run -t stdio server.py", "py/ py/.env py/server.py"),
        ("py", "uvx --from . serve", "py/ builds"),
        ("else", "poetry -C ../py run serve", "py/"),
        ("py", "pipenv run python server.py", "py/ py/server.py"),
    ]);
}

#[test]
#[rustfmt::skip]
fn compiled_languages() {
    let scratch = Scratch::with(
        "rs/member/Cargo.toml rs/target/debug/server lib/Cargo.toml go/go.mod go/cmd/s/main.go go/server \
         jvm/pom.xml jvm/target/s.jar net/S.csproj loose/server else/x",
    );
    #[cfg(unix)]
    fs::set_permissions(scratch.path("loose/server"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    scratch.write("rs/Cargo.toml", "[workspace]\n[dependencies]\nlib = { path = \"../lib\" }");
    assert_scopes(&scratch, &plain(), &[
        ("rs", "cargo +stable run -q -p member -- --stdio", "rs/ lib/ builds"),
        ("else", "cargo run --release --manifest-path ../rs/member/Cargo.toml", "rs/member/ rs/ lib/ builds"),
        ("else", "TOP/rs/target/debug/server", "rs/ lib/ rs/target/debug/server =rs/target/debug/server"),
        ("go", "go run -tags x ./cmd/s", "go/"),
        ("else", "go -C ../go run cmd/s/main.go", "go/ go/cmd/s/main.go"),
        ("go", "./time", "go/ go/time =go/time"),
        ("go", "./server", "go/ go/server =go/server"),
        ("jvm", "java -Xmx1g -jar target/s.jar", "jvm/ jvm/target/s.jar =jvm/target/s.jar"),
        ("else", "dotnet run --project ../net/S.csproj", "net/ builds"),
        ("else", "../loose/server TOP/go", "loose/server"),
        #[cfg(unix)]
        ("else", "env PATH=../loose server", "loose/server"),
    ]);
}

#[test]
#[rustfmt::skip]
fn shells_and_wrappers() {
    let scratch = node_project();
    scratch.write("app/run.sh", "#!/bin/sh\nset -e\ncd \"$(dirname \"$0\")\"\nexec node dist/index.js \"$@\"\n");
    scratch.write("app/whole.sh", "#!/bin/sh\nwhile read line; do echo; done\n");
    scratch.write("app/cli.js", "#!/usr/bin/env node\nimport './dist/index.js'\n");
    assert_scopes(&scratch, &plain(), &[
        ("app", "env -u X A=b nice -n 5 timeout 1h node server.js", "app/ app/server.js"),
        ("else", "sh -c 'cd ../app && A=b exec node server.js 2>/dev/null'", "app/ app/server.js"),
        ("app", "bash -lc 'cat | node server.js | tee log; echo done'", "app/ app/server.js"),
        ("app", "sh -c 'npx tsc >&2 && node dist/index.js'", "app/ builds -app/dist"),
        ("app", "cmd /c npx tsx src/index.ts", "app/ app/src/index.ts"),
        ("app", "secrets run -- node server.js -- x", "app/ app/server.js"),
        ("app", "some-interpreter --fast server.js", "app/ app/server.js"),
        ("else", "../app/run.sh", "app/ app/dist/index.js app/run.sh =app/dist"),
        ("else", "sh ../app/whole.sh", "app/ app/whole.sh"),
        ("app", "sh -c '. ./vars.sh; node server.js < hook.js'", "app/ app/hook.js app/server.js app/vars.sh"),
        ("app", "sh -c 'node hook.js & exec node server.js'", "app/ app/hook.js app/server.js"),
        ("app", "./cli.js", "app/ app/cli.js =app/dist"),
    ]);
}

#[test]
#[rustfmt::skip]
fn batch_files() {
    let scratch = node_project();
    scratch.write("app/run.cmd", "@echo off\r\nrem It's short.\r\n\"node.exe\" \"%~dp0dist\\index.js\" %*\r\nexit /b %errorlevel%\r\n");
    scratch.write("app/START.BAT", "@SET MODE=dev\r\n@CD /D \"%~dp0\"\r\n@CALL npm run dev\r\n");
    scratch.write("app/whole.cmd", "for %%f in (*.js) do type %%f\r\n");
    assert_scopes(&scratch, &plain(), &[
        ("else", "../app/run.cmd", "app/ app/dist/index.js app/run.cmd =app/dist"),
        ("else", "cmd /c ../app/START.BAT", "app/ app/START.BAT app/src/index.ts"),
        ("else", "../app/whole.cmd", "app/ app/whole.cmd"),
        #[cfg(windows)]
        ("else", "env PATH=../app whole", "app/ app/whole.cmd"),
        #[cfg(windows)]
        ("app", "cmd /c run", "app/ app/dist/index.js app/run.cmd =app/dist"),
    ]);
}

#[test]
#[cfg(windows)]
#[rustfmt::skip]
fn a_backslash_in_a_script_or_a_build_is_part_of_a_path() {
    let scratch = Scratch::with("dist/s.js gen/s.js");
    scratch.write("package.json", r#"{"scripts": {"start": "set A=b&& node .\\dist\\s.js"}}"#);
    assert_scopes(&scratch, &plain(), &[(".", "npm start", "./ dist/s.js =dist")]);
    assert_scopes(&scratch, &building(r"esbuild src\s.ts --outfile=gen\s.js"), &[
        (".", "node gen/s.js", "./ builds -gen/s.js"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_builds_output_is_left_out() {
    let scratch = node_project();
    scratch.write("app/bundle.js", "");
    scratch.write("ts/package.json", "");
    scratch.write("ts/tsconfig.json", r#"{"compilerOptions": {/* "outDir": "no", */ "outDir": "./js",}}"#);
    scratch.write("c/main.c", "");
    assert_scopes(&scratch, &building("true"), &[
        ("app", "node dist/index.js", "app/ builds -app/dist"),
        ("app", "node lib/later.js", "app/ builds -app/lib"),
        ("app", "node server.js", "app/ builds"),
        ("ts", "node js/main.js", "ts/ builds -ts/js"),
        ("c", "bin/server", "c/ builds -c/bin/server"),
        ("app", "docker run -i image", "app/ builds"),
    ]);
    assert_scopes(&scratch, &building("npx esbuild src/index.ts --outfile=bundle.js"), &[
        ("app", "node bundle.js", "app/ builds -app/bundle.js"),
    ]);
    assert_scopes(&scratch, &building("cat src/*.js > bundle.js"), &[
        ("app", "node bundle.js", "app/ builds -app/bundle.js"),
    ]);
}

#[test]
#[cfg(unix)]
fn a_linked_script_belongs_to_the_project_it_points_into() {
    let scratch = node_project();
    scratch.link("else/link.js", "../app/server.js");
    assert_scopes(
        &scratch,
        &plain(),
        &[("else", "node link.js", "app/ else/link.js")],
    );
}

#[test]
fn a_folder_shared_with_everything_else_is_not_watched_in_depth() {
    let scratch = Scratch::with("");
    let script = std::env::temp_dir().join("server.py");
    let command = ["python".into(), script.into_os_string()];
    let scope = Scope::infer(&command, &scratch.root, &plain()).unwrap();
    let kinds: Vec<_> = scope.roots.iter().map(|root| root.kind).collect();
    assert_eq!(kinds, [RootKind::Shallow]);
}

#[test]
fn watch_replaces_the_inferred_roots_but_not_the_project() {
    let scratch = node_project();
    let watch = vec!["../else".into(), "hook.js".into()];
    let options = WatchOptions { watch, ..plain() };
    let scope = scratch
        .infer("app", "node dist/index.js", &options)
        .unwrap();
    assert_eq!(summary(&scratch, &scope), "else/ app/hook.js");
    assert_eq!(scope.project_root, scratch.path("app"));
}

#[test]
#[rustfmt::skip]
fn bad_options_are_refused_by_name() {
    let cases = [
        (WatchOptions { watch: vec!["src/*.ts".into()], ..plain() }, "cannot watch src/*.ts"),
        (WatchOptions { ignore: vec!["data[".into()], ..plain() }, "data["),
        (WatchOptions { ignore: vec!["*.{js,ts".into()], ..plain() }, "malformed"),
        (WatchOptions { ext: vec!["src/md".into()], ..plain() }, "\"src/md\" is not a file extension"),
    ];
    for (options, expected) in cases {
        let error = node_project().infer("app", "node server.js", &options).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_stored_scope_tells_when_its_code_last_changed() {
    let scratch = node_project();
    let scope = scratch.infer("app", "node server.js", &plain()).unwrap();
    let stored: Scope = serde_json::from_str(&serde_json::to_string(&scope).unwrap()).unwrap();
    scratch.write("app/src/new.ts", "");
    let written = fs::metadata(scratch.path("app/src/new.ts")).unwrap();
    assert_eq!(newest_change(&stored), written.modified().ok());
    let remote = scratch.infer("app", "uvx server", &plain()).unwrap();
    assert_eq!(newest_change(&remote), None);
}

#[test]
#[rustfmt::skip]
fn the_packages_that_a_member_depends_on() {
    let scratch = Scratch::with("js/pnpm-lock.yaml js/app/s.js py/apps/app/s.py go/work/app/go.mod go/work/go.work go/far/go.mod net/Core/Core.csproj");
    scratch.write("js/pnpm-workspace.yaml", "packages:\n  - 'app'\n  - \"libs/**\"\n");
    scratch.write("js/app/package.json", r#"{"dependencies": {"@a/one": "workspace:*", "zod": "4"}}"#);
    scratch.write("js/libs/one/package.json", r#"{"name": "@a/one", "dependencies": {"two": "workspace:^"}}"#);
    scratch.write("js/libs/deep/two/package.json", r#"{"name": "two"}"#);
    scratch.write("js/libs/unused/package.json", r#"{"name": "unused"}"#);
    scratch.write("py/pyproject.toml", "[tool.uv.workspace]\nmembers = ['apps/*', 'libs/*']");
    scratch.write("py/apps/app/pyproject.toml", "[project]\ndependencies = ['My_Lib[x]>=1']");
    scratch.write("py/libs/a/pyproject.toml", "[project]\nname = 'my-lib'");
    scratch.write("py/libs/b/pyproject.toml", "[project]\nname = 'unused'");
    scratch.write("go/work/go.work", "use (\n./app\n../far\n)");
    scratch.write("net/App/App.csproj", r#"<Project><ItemGroup><ProjectReference Include="..\Core\Core.csproj" /></ItemGroup></Project>"#);
    assert_scopes(&scratch, &plain(), &[
        ("js", "node app/s.js", "js/app/ js/libs/one/ js/libs/deep/two/ js/app/s.js js/pnpm-lock.yaml js/pnpm-workspace.yaml"),
        ("py", "python apps/app/s.py", "py/apps/app/ py/libs/a/ py/apps/app/s.py py/pyproject.toml"),
        ("go/work/app", "go run .", "go/work/app/ go/work/ go/far/"),
        ("net/App", "dotnet run", "net/App/ net/Core/ builds"),
    ]);
}

#[test]
fn only_a_runtime_that_will_load_the_preload_is_given_it() {
    use Runtime::{Bun, Node, Python};
    let scratch = node_project();
    scratch.write("app/tool", "#!/usr/bin/env python3\n");
    let cases: [(&str, &[Runtime]); 15] = [
        ("node server.js", &[Node]),
        ("npm run dev", &[Node]),
        ("sh -c 'node server.js | cat'", &[Node]),
        ("bun server.js", &[Bun]),
        ("uv run s.py", &[Python]),
        ("./tool", &[Python]),
        ("make run", &[Node, Bun, Python]),
        ("node --permission server.js", &[]),
        ("uv run python -uS s.py", &[]),
        ("deno run server.js", &[]),
        ("npx published-server", &[Node, Bun]),
        ("python -m installed_runner app", &[Python]),
        ("uvicorn app:app", &[Node, Bun, Python]),
        ("docker run -i image", &[]),
        ("target/debug/server", &[]),
    ];
    for (command, runtimes) in cases {
        let scope = scratch.infer("app", command, &plain()).unwrap();
        assert_eq!(scope.start.runtimes, runtimes, "{command}");
    }
}

#[test]
fn the_report_outranks_the_command() {
    let scratch = node_project();
    scratch.write(
        "app/bin/run.sh",
        "TOP=$(dirname $(pwd))\nexec node $TOP/dist/index.js\n",
    );
    for (command, loaded, expected) in [
        (
            "installed-runner app",
            "server.js hook.js",
            "app/ app/server.js",
        ),
        (
            "sh bin/run.sh",
            "dist/index.js",
            "app/ app/bin/run.sh app/dist/index.js =app/dist",
        ),
        (
            "node hook.js",
            "hook.js dist/index.js",
            "app/ app/dist/index.js app/hook.js =app/dist",
        ),
        (
            "node hook.js",
            "hook.js server.js dist/index.js",
            "app/ app/hook.js",
        ),
    ] {
        let scope = scratch.infer("app", command, &plain()).unwrap();
        let loaded = Vec::from_iter(loaded.split(' ').map(|it| scratch.path("app").join(it)));
        let adopted = scope.read_again(scope.entry_among(&loaded).map(|it| &**it));
        assert_eq!(
            summary(&scratch, &adopted.unwrap_or(scope)),
            expected,
            "{command}"
        );
    }
}

#[test]
fn a_flag_names_an_output_only_by_its_last_word() {
    let scratch = Scratch::with("server a b c d");
    let command = "./server --db-config a --state-file b --out_path=c d";
    let scope = scratch.infer("", command, &plain()).unwrap();
    assert_eq!(scope.arguments, ["a", "d"].map(|it| scratch.path(it)));
}
