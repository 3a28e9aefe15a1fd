//! The table of programs that run, build or wrap other code.

use std::ffi::OsStr;
use std::path::Path;

use super::Reader;
use super::args::Args;
use crate::watch::kinds::{self, Words};

pub(super) struct Launcher {
    names: Words,
    /// Its flags that take a value as a separate word.
    pub(super) valued: Words,
    pub(super) read: fn(&mut Reader, Args<'_>),
}

const fn launcher(
    names: &'static str,
    read: fn(&mut Reader, Args<'_>),
    valued: &'static str,
) -> Launcher {
    Launcher {
        names: Words(names),
        valued: Words(valued),
        read,
    }
}

pub(super) const SHELLS: Words = Words("sh bash zsh dash ash ksh");

const UV_FLAGS: &str = "--directory --project --package --from --with -w --with-editable \
    --with-requirements --python -p --env-file --extra --group --no-group --only-group --no-extra \
    --index --default-index --index-url -i --extra-index-url --find-links -f --cache-dir \
    --config-file --color --link-mode --resolution --prerelease --exclude-newer --refresh-package \
    --reinstall-package --upgrade-package -P --python-preference --index-strategy --spec";

#[rustfmt::skip]
static LAUNCHERS: &[Launcher] = &[
    launcher("node nodejs tsx ts-node ts-node-esm ts-node-dev vite-node jiti esno babel-node nodemon",
        Reader::node,
        "-r --require --import --loader --experimental-loader --env-file --env-file-if-exists -C \
         --conditions -e --eval --run --title --inspect-port --watch-path --disable-warning \
         --tsconfig -P --project -O --compiler-options --cwd --dir --include --exclude --ignore"),
    launcher("bun", Reader::bun,
        "--cwd -r --preload --env-file -c --config -e --eval -d --define --filter -F --conditions \
         --tsconfig-override --outdir --outfile --target"),
    launcher("deno", Reader::deno,
        "-c --config --import-map --cert --location --seed --ext -L --log-level --cwd -o --output"),
    launcher("npm", Reader::package_manager,
        "--prefix -C -w --workspace --loglevel --registry --cache --userconfig --package -c --call"),
    launcher("pnpm yarn", Reader::package_manager,
        "-C --dir --cwd --filter -F --loglevel --reporter --package"),
    launcher("npx bunx pnpx", Reader::package_runner,
        "-p --package -c --call --prefix -w --workspace --loglevel --registry --cache"),
    launcher("tsc tsgo", Reader::compiler, "--outDir --outFile"),
    launcher("tsup tsdown esbuild rollup webpack vite swc babel ncc rolldown unbuild",
        Reader::compiler,
        "--outDir --outfile --outdir --out-dir -d -o --file --dir --output-path"),

    launcher("python pythonw py pypy", Reader::python, "-W -X -c --check-hash-based-pycs"),
    launcher("uv", Reader::uv, UV_FLAGS),
    launcher("uvx pipx", Reader::python_tool, UV_FLAGS),
    launcher("poetry pipenv pdm hatch rye pixi", Reader::python_project,
        "-C --directory -P -p --project -e --env --environment"),
    launcher("mcp fastmcp", Reader::mcp_cli,
        "-t --transport --with --with-editable --with-requirements --python --project -l \
         --log-level --host -p --port --path"),

    launcher("cargo", Reader::cargo, "--manifest-path -C --target-dir --config -Z --color"),
    launcher("go", Reader::go, "-C -o -tags -ldflags -gcflags -mod -modfile -exec -p -overlay"),
    launcher("java", Reader::java,
        "-jar -cp -classpath --class-path -p --module-path --add-opens --add-modules --source"),
    launcher("dotnet", Reader::dotnet, "--project -c --configuration -f --framework -o --output"),
    launcher("make just mvn mvnw gradle gradlew sbt swift mix zig cabal stack", Reader::build_tool,
        "-C --directory --project-dir --package-path"),
    launcher("cc gcc g++ clang clang++ rustc", Reader::compiler, "-o --out-dir"),
    launcher("cp", Reader::copy, ""),
    launcher("ruby php perl lua luajit julia rscript elixir dart pwsh powershell",
        Reader::script_operand, "-I -r -d -c -e"),

    launcher(SHELLS.0, Reader::shell, "-o -O --rcfile"),
    launcher("cmd", Reader::cmd, ""),
    launcher("cd", Reader::cd, ""),
    launcher("env cross-env export exec command nohup setsid time", Reader::env,
        "-u --unset -C --chdir -S --split-string -a"),
    launcher("nice ionice stdbuf", Reader::wrapper, "-n -c -i -o -e"),
    launcher("dotenv dotenv-cli dotenvx env-cmd", Reader::dotenv, "-e -f --file --env-file -v"),
    launcher("timeout bundle conda mamba micromamba", Reader::wrapper_with_operand,
        "-s --signal -k --kill-after -n --name -p --prefix"),

    // What these run is somewhere else.
    launcher("docker podman kubectl ssh wsl socat nc", |_, _| {}, ""),
];

pub(super) fn find(program: &OsStr) -> Option<&'static Launcher> {
    let name = kinds::name(Path::new(program)).to_ascii_lowercase();
    let name = [".exe", ".cmd", ".bat"]
        .iter()
        .find_map(|end| name.strip_suffix(end))
        .unwrap_or(&name);
    // As in `python3.12`.
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    LAUNCHERS.iter().find(|launcher| launcher.names.has(name))
}
