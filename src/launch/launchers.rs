//! The table of programs that run, build or wrap other code.

use std::ffi::{OsStr, OsString};

use super::{ParsedArgs, program_name};
use crate::text::Words;

/// Programs of one kind take their arguments in the same way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Node,
    Bun,
    Deno,
    PackageManager,
    /// `npx` and its like.
    PackageRunner,
    Concurrently,
    /// `npm-run-all` and its like.
    RunAll,
    Python,
    Uv,
    /// `uvx` and `pipx`.
    PythonTool,
    /// `poetry` and its like.
    PythonProject,
    McpCli,
    Cargo,
    Go,
    Java,
    Dotnet,
    /// `make` and its like.
    BuildTool,
    Compiler,
    Copy,
    Interpreter,
    Shell,
    Cmd,
    Cd,
    /// `set` and its like, which bear only on the shell.
    Setting,
    Source,
    /// `cat` and its like, which read the files that they are given.
    Filter,
    Env,
    Dotenv,
    /// As in `nice COMMAND`.
    Wrapper,
    /// As in `timeout 60 COMMAND` and `conda run COMMAND`.
    WrapperWithOperand,
    /// What it runs is on another machine, or in a container.
    Remote,

    // These have no row in the table: they are what a launcher is told to run.
    Script,
    /// As in `python -m MODULE`.
    Module,
    /// A JavaScript package, or a program in one.
    Package,
    /// A program in a Python package.
    ConsoleScript,
}

impl Kind {
    /// Whether it runs source files in its own process.
    pub(crate) fn is_interpreter(self) -> bool {
        matches!(
            self,
            Self::Node | Self::Bun | Self::Deno | Self::Python | Self::Interpreter
        )
    }

    /// Whether it is a program that goes on to run Python.
    pub(crate) fn is_python_tool(self) -> bool {
        matches!(
            self,
            Self::Uv | Self::PythonTool | Self::PythonProject | Self::McpCli
        )
    }
}

struct Launcher {
    names: Words,
    kind: Kind,
    /// Its flags that take a value as a separate word.
    valued: Words,
}

const fn launcher(names: &'static str, kind: Kind, valued: &'static str) -> Launcher {
    Launcher {
        names: Words(names),
        kind,
        valued: Words(valued),
    }
}

pub(crate) const SHELLS: Words = Words("sh bash zsh dash ash ksh");

const UV_FLAGS: &str = "--directory --project --package --from --with -w --with-editable \
    --with-requirements --python -p --env-file --extra --group --no-group --only-group --no-extra \
    --index --default-index --index-url -i --extra-index-url --find-links -f --cache-dir \
    --config-file --color --link-mode --resolution --prerelease --exclude-newer --refresh-package \
    --reinstall-package --upgrade-package -P --python-preference --index-strategy --spec";

#[rustfmt::skip]
static LAUNCHERS: &[Launcher] = &[
    launcher("node nodejs tsx ts-node ts-node-esm ts-node-dev tsnd vite-node jiti esno babel-node nodemon",
        Kind::Node,
        "-r --require --import --loader --experimental-loader --env-file --env-file-if-exists -C \
         --conditions -e --eval --run --title --inspect-port --watch-path --disable-warning \
         --watch-kill-signal --tsconfig -P --project -O --compiler-options --cwd --dir --include \
         --exclude --ignore"),
    launcher("bun", Kind::Bun,
        "--cwd -r --preload --env-file -c --config -e --eval -d --define --filter -F --conditions \
         --tsconfig-override --outdir --outfile --target"),
    launcher("deno", Kind::Deno,
        "-c --config --import-map --cert --location --seed --ext -L --log-level --cwd -o --output"),
    launcher("npm", Kind::PackageManager,
        "--prefix -C -w --workspace --loglevel --registry --cache --userconfig --package -c --call"),
    launcher("pnpm yarn", Kind::PackageManager,
        "-C --dir --cwd --filter -F --loglevel --reporter --package"),
    launcher("npx bunx pnpx", Kind::PackageRunner,
        "-p --package -c --call --prefix -w --workspace --loglevel --registry --cache"),
    launcher("concurrently conc", Kind::Concurrently,
        "-n --names -c --prefix-colors -p --prefix -s --success -m --max-processes -t \
         --timestamp-format -l --prefix-length --restart-tries --restart-after --hide \
         --kill-signal --default-input-target --name-separator --teardown"),
    launcher("npm-run-all run-p run-s", Kind::RunAll, "--max-parallel"),
    launcher("tsc tsgo", Kind::Compiler, "--outDir --outFile"),
    launcher("tsup tsdown esbuild rollup webpack vite swc babel ncc rolldown unbuild",
        Kind::Compiler,
        "--outDir --outfile --outdir --out-dir -d -o --file --dir --output-path"),

    launcher("python pythonw py pypy", Kind::Python, "-W -X -c --check-hash-based-pycs"),
    launcher("uv", Kind::Uv, UV_FLAGS),
    launcher("uvx pipx", Kind::PythonTool, UV_FLAGS),
    launcher("poetry pipenv pdm hatch rye pixi", Kind::PythonProject,
        "-C --directory -P -p --project -e --env --environment"),
    launcher("mcp fastmcp", Kind::McpCli,
        "-t --transport --with --with-editable --with-requirements --python --project -l \
         --log-level --host -p --port --path"),

    launcher("cargo", Kind::Cargo, "--manifest-path -C --target-dir --config -Z --color"),
    launcher("go", Kind::Go, "-C -o -tags -ldflags -gcflags -mod -modfile -exec -p -overlay"),
    launcher("java", Kind::Java,
        "-jar -cp -classpath --class-path -p --module-path --add-opens --add-modules --source"),
    launcher("dotnet", Kind::Dotnet, "--project -c --configuration -f --framework -o --output"),
    launcher("make just mvn mvnw gradle gradlew sbt swift mix zig cabal stack", Kind::BuildTool,
        "-C --directory --project-dir --package-path"),
    launcher("cc gcc g++ clang clang++ rustc", Kind::Compiler, "-o --out-dir"),
    launcher("cp", Kind::Copy, ""),
    launcher("ruby php perl lua luajit julia rscript elixir dart pwsh powershell",
        Kind::Interpreter, "-I -r -d -c -e"),

    launcher(SHELLS.0, Kind::Shell, "-o -O --rcfile"),
    launcher("cmd", Kind::Cmd, ""),
    launcher("cd", Kind::Cd, ""),
    launcher("set unset", Kind::Setting, ""),
    launcher("source .", Kind::Source, ""),
    launcher("cat grep head jq", Kind::Filter, ""),
    launcher("env cross-env export exec command nohup setsid time", Kind::Env,
        "-u --unset -C --chdir -S --split-string -a"),
    launcher("nice ionice stdbuf", Kind::Wrapper, "-n -c -i -o -e"),
    launcher("dotenv dotenv-cli dotenvx env-cmd", Kind::Dotenv, "-e -f --file --env-file -v"),
    launcher("timeout bundle conda mamba micromamba", Kind::WrapperWithOperand,
        "-s --signal -k --kill-after -n --name -p --prefix"),
    launcher("docker podman kubectl ssh wsl socat nc", Kind::Remote, ""),
];

pub(crate) fn kind(program: impl AsRef<OsStr>) -> Option<Kind> {
    find(&program_name(program)).map(|launcher| launcher.kind)
}

/// `words`, read as the launcher called `name` reads them.
pub(super) fn args<'a>(name: &str, words: &'a [OsString]) -> ParsedArgs<'a> {
    ParsedArgs::new(words, find(name).map_or(Words(""), |it| it.valued))
}

fn find(name: &str) -> Option<&'static Launcher> {
    // As in `tsx@4` and `python3.12`.
    let name = name.split('@').next().unwrap_or(name);
    let plain = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let name = if plain.is_empty() { name } else { plain };
    LAUNCHERS.iter().find(|launcher| launcher.names.has(name))
}
