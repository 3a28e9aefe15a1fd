"""The preload in real runtimes, behind real launchers and in real workspaces.

Usage: loaded.py BINARY [FILTER], once `run` has installed the SDKs.
"""

import json
import os
import subprocess
import sys
from functools import partial

from rig import HERE, SDKS, expect_answer, interpreter, main

BIN = SDKS / "node_modules/.bin"
CURRENT_NODE = SDKS / "node/bin"
PRELOAD_VARIABLES = ["NODE_OPTIONS", "BUN_OPTIONS", "PYTHONPATH", "MCP_RELOAD_REPORT"]

JAVASCRIPT = """
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import generated from "./generated/api.mjs";
import { serve } from "./probe.mjs";

const required = createRequire(import.meta.url)("./generated/tools.json");
const config = await readFile(new URL("my config é.txt", import.meta.url), "utf8");
const plugins = readdirSync("plugins").length;
readFileSync("memory.json");
serve({
  state: () => [generated, required, config, plugins].join(" "),
  late: async () => (await import("./generated/late.mjs")).default,
  remember: () => writeFileSync("memory.json", String(Math.random())),
  environment: () => JSON.stringify(process.env),
  inherited: () => execFileSync("printenv"),
  worker: () => new Promise((done) => new Worker("./worker.mjs").once("message", done)),
});
"""

PYTHON = """
import importlib.metadata, json, os, pathlib, random, subprocess
from generated.api import VALUE
from probe import serve

list(importlib.metadata.distributions())
required = json.load(open("generated/tools.json"))
config = pathlib.Path("my config é.txt").read_text()
plugins = len(list(pathlib.Path("plugins").glob("*")))
open("memory.json").read()
serve(
    state=lambda: f"{VALUE} {required} {config} {plugins}",
    late=lambda: importlib.import_module("generated.late").VALUE,
    remember=lambda: pathlib.Path("memory.json").write_text(str(random.random())),
    environment=lambda: json.dumps(dict(os.environ)),
    inherited=lambda: subprocess.check_output(["printenv"], text=True),
)
"""


def add_probe(project, folder="."):
    for name in ("probe.mjs", "probe.py"):
        project.write(f"{folder}/{name}", (HERE / "servers" / name).read_text())
    project.env["PATH"] = f"{BIN}:{project.env['PATH']}"
    project.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false", "UV_OFFLINE": "1"}


def text(client, tool):
    reply = client.call(tool)
    assert "content" in reply and not reply.get("isError"), reply
    return reply["content"][0]["text"]


def run(project, *command):
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout


def lay_out(project, is_python):
    """Returns a function that saves a module with a value."""

    def save(name, value):
        if is_python:
            project.write(f"{name}.py", f"VALUE = '{value}'")
        else:
            project.write(f"{name}.mjs", f"export default '{value}';")

    add_probe(project)
    if is_python:
        project.write("pyproject.toml", '[project]\nname = "probe"\nversion = "1"\nrequires-python = ">=3.11"\n')
        project.write("server.py", PYTHON)
    else:
        project.write("package.json", json.dumps({"type": "module", "scripts": {"start": "node server.mjs"}}))
        project.write("server.mjs", JAVASCRIPT)
        project.write("server.ts", JAVASCRIPT)
    project.write(".gitignore", "generated\n")
    project.write("generated/tools.json", '"b0"')
    project.write("my config é.txt", "c0")
    project.write("plugins/first", "")
    project.write("memory.json", "")
    save("generated/api", "a0")
    save("generated/late", "d0")
    return save


def the_table(command, project, path=None, events=None):
    """Each call comes straight after a save."""
    save = lay_out(project, is_python=any(word.endswith(".py") or word == "-m" for word in command))
    if path:
        project.env["PATH"] = f"{path}:{project.env['PATH']}"
    if events:
        project.env["MCP_RELOAD_FILE_EVENTS"] = events
    client = project.connect(["--", *command])
    expect_answer(client.call("state"), "a0 b0 c0 1")
    watching = project.expect_state(lambda state: (state["watching"] or {}).get("basis") == "report")["watching"]
    assert watching["freshness"] == "exact", watching

    seen = json.loads(text(client, "environment"))
    assert not seen.keys() & PRELOAD_VARIABLES, seen
    assert "mcp-reload/" not in text(client, "inherited").replace(seen["LOG_MCP_JOBS_DIR"], "")

    pid = text(client, "pid")
    text(client, "remember")
    save("scratch", "unused")
    expect_answer(client.call("pid"), pid, notice="scratch")
    assert len(client.call("pid")["content"]) == 1, "the note came twice"
    if not events:
        text(client, "remember")
        # An edit straight after the server's own write, as soon as the file's time can tell the two apart.
        memory = project.folder / "memory.json"
        written = memory.stat().st_ctime_ns
        while memory.stat().st_ctime_ns == written:
            memory.write_text("edited")
        expect_answer(client.call("pid"), pid, notice=r"memory\.json")

    save("generated/api", "a1")
    expect_answer(client.call("state"), "a1 b0 c0 1")
    project.write("generated/tools.json", '"b1"')
    project.write("my config é.txt", "c1")
    expect_answer(client.call("state"), "a1 b1 c1 1", notice=r"tools\.json.*my config")
    project.write("plugins/second", "")
    expect_answer(client.call("state"), "a1 b1 c1 2")
    expect_answer(client.call("late"), "d0")
    save("generated/late", "d1")
    expect_answer(client.call("late"), "d1")
    client.close()
    project.expect_gone()


def a_listing_of_a_whole_tree(listing, runtime, project):
    add_probe(project)
    project.write("skills/git/a.md", "")
    imports = 'import fs from "node:fs"; import { serve } from "./probe.mjs";'
    project.write("server.mjs", f"{imports} const found = {listing}; serve({{ found: () => found.join() }});")
    client = project.connect(["--", runtime, "server.mjs"])
    project.write("skills/git/b.md", "")
    assert "git/b.md" in text(client, "found")


def worker_threads(command, project):
    lay_out(project, is_python=False)
    worker = 'import { parentPort } from "node:worker_threads"; parentPort.postMessage("%s");'
    project.write("worker.mjs", worker % "v0")
    client = project.connect(["--", *command])
    expect_answer(client.call("worker"), "v0")
    pid = text(client, "pid")
    project.write("worker.mjs", worker % "v1")
    assert text(client, "pid") != pid, "a worker's script is not part of the server"


def the_users_own_node_options(project):
    add_probe(project)
    project.write("own.cjs", "globalThis.own = 'ran';")
    project.write("server.mjs", "(await import('./probe.mjs')).serve({ own: () => own + process.env.NODE_OPTIONS });")
    project.env["NODE_OPTIONS"] = " --require ./own.cjs"
    project.env["HOME"] = str(project.scratch / 'a "quoted\\ home')
    client = project.connect(["--", "node", "server.mjs"])
    expect_answer(client.call("own"), "ran --require ./own.cjs")
    project.expect_state(lambda state: (state["watching"] or {}).get("basis") == "report")
    client.close()


def the_users_own_sitecustomize(project):
    add_probe(project)
    project.write("site/sitecustomize.py", "MARK = 'ran'")
    seen = "[sys.modules['sitecustomize'].MARK, os.environ['PYTHONPATH'], sys.path, sorted(sys.modules)]"
    project.write("server.py", f"import os, sys\nSEEN = {seen}\nimport probe\nprobe.serve(seen=lambda: SEEN)")
    project.env["PYTHONPATH"] = "site"
    flags = [[], ["--no-preload"]]
    answers = [text(project.connect([*each, "--", sys.executable, "server.py"]), "seen") for each in flags]
    assert answers[0] == answers[1], answers


def a_variable_from_an_env_file(command, expected, project):
    add_probe(project)
    project.write(".env", "PYTHONPATH=src\nNODE_OPTIONS=--stack-trace-limit=77\n")
    project.write("server.py", "import os, probe\nprobe.serve(seen=lambda: os.environ.get('PYTHONPATH'))")
    project.write("server.mjs", "(await import('./probe.mjs')).serve({ seen: () => Error.stackTraceLimit });")
    expect_answer(project.connect(["--", *command]).call("seen"), expected)


def a_launchers_own_sitecustomize(project):
    add_probe(project)
    project.write("site-packages/agent/sitecustomize.py", "MARK = 'ran'")
    launcher = "import os, sys\nos.environ['PYTHONPATH'] = 'site-packages/agent:' + os.environ['PYTHONPATH']\n"
    project.write("site-packages/instrument.py", launcher + "os.execv(sys.executable, [sys.executable, 'server.py'])")
    seen = "f'{sitecustomize.MARK} {os.environ[\"PYTHONPATH\"]}'"
    project.write("server.py", f"import os, probe, sitecustomize\nprobe.serve(seen=lambda: {seen})")
    client = project.connect(["--", sys.executable, "site-packages/instrument.py"])
    expect_answer(client.call("seen"), "ran site-packages/agent")


def an_edit_in_an_installed_package(command, project):
    add_probe(project)
    is_python = command[-1].endswith(".py")
    module = "env/site-packages/dep/__init__.py" if is_python else "node_modules/dep/index.js"
    project.write(module, "")
    project.write("server.py", "import dep, probe\nprobe.serve()")
    project.write("server.mjs", "import 'dep'; import { serve } from './probe.mjs'; serve({});")
    project.env["PYTHONPATH"] = "env/site-packages"
    client = project.connect(["--", *command])
    pid = text(client, "pid")
    project.write(module, "\n")
    expect_answer(client.call("pid"), pid, notice="dep/")


def a_launcher_that_starts_the_output(command, project):
    add_probe(project, "dist")
    server = "import { serve } from './probe.mjs'; serve({ version: () => '%s' });"
    project.write("package.json", "{}")
    project.write(".gitignore", "dist")
    project.write("src/index.mjs", server % "v0")
    project.write("dist/index.mjs", server % "v0")
    project.write("go.cjs", "require('child_process').spawn('node', ['dist/index.mjs'], { stdio: 'inherit' });")
    project.write("go.py", "import subprocess\nsubprocess.run(['node', 'dist/index.mjs'])")
    client = project.connect(["--", *command])
    expect_answer(client.call("version"), "v0")
    project.write("src/index.mjs", server % "v1")
    expect_answer(client.call("version"), "v0", notice="--build")
    project.write("dist/index.mjs", server % "v1")
    expect_answer(client.call("version"), "v1")


def a_sandbox_that_the_command_hides(project):
    add_probe(project)
    project.write("package.json", "{}")
    project.write("server.mjs", "import { serve } from './probe.mjs'; serve({ version: () => 'v0' });")
    flags = f"--experimental-permission --allow-fs-read={project.folder}"
    project.write("run.sh", f'FLAGS="{flags}"\nnode $FLAGS server.mjs\n:\n')
    expect_answer(project.connect(["--", "sh", "run.sh"]).call("version"), "v0")


def a_library_that_lists_the_top_folder(project):
    add_probe(project)
    project.write("package.json", "{}")
    (project.folder / "node_modules").mkdir()
    project.write("node_modules/find/index.js", "require('fs').readdirSync('.');")
    project.write("server.mjs", "import 'find'; import { serve } from './probe.mjs'; serve({});")
    client = project.connect(["--", "node", "server.mjs"])
    pid = text(client, "pid")
    project.write("notes.md", "")
    expect_answer(client.call("pid"), pid)


def another_interpreter(start, command, project):
    add_probe(project)
    project.write("pyproject.toml", "")
    project.write("helper.py", "import time\nopen('ready', 'w')\ntime.sleep(600)")
    wait = "while not os.path.exists('ready'): time.sleep(0.01)"
    project.write("server.py", f"import os, probe, subprocess, sys, time\n{start}\n{wait}\nprobe.serve()")
    client = project.connect(["--", *command])
    pid = text(client, "pid")
    project.write("helper.py", "import time\ntime.sleep(601)")
    assert text(client, "pid") != pid, "the helper runs old code"


def stale_bytecode(flags, project):
    """Each save has the same size and time, which is all that Python compares."""
    add_probe(project)
    project.write("server.py", "import lib, probe\nprobe.serve(version=lambda: lib.VALUE)")
    project.env["PYTHONPYCACHEPREFIX"] = str(project.scratch / "cache")

    def save(version):
        project.write("lib.py", f"VALUE = '{version}'")
        os.utime(project.folder / "lib.py", (1_700_000_000, 1_700_000_000))

    if not flags:
        save("vX")
        run(project, sys.executable, "-c", "import lib")
    save("v0")
    client = project.connect([*flags, "--", sys.executable, "server.py"])
    for version in ("v0", "v1", "v2"):
        save(version)
        expect_answer(client.call("version"), version)


def node_workspace(manager, start, project):
    app = "packages/app"
    (project.folder / "packages").mkdir()
    add_probe(project, app)
    wanted = "*" if manager == "npm" else "workspace:*"
    project.write("package.json", json.dumps({"name": "top", "workspaces": ["packages/*"]}))
    project.write("pnpm-workspace.yaml", "packages:\n  - packages/*\n")
    manifest = {"name": "app", "dependencies": {"lib": wanted}, "scripts": {"start": "node server.mjs"}}
    project.write(f"{app}/package.json", json.dumps(manifest))
    server = "import lib from 'lib'; import { serve } from './probe.mjs'; serve({ version: () => lib });"
    project.write(f"{app}/server.mjs", server)
    for name in ("lib", "other"):
        project.write(f"packages/{name}/package.json", json.dumps({"name": name, "version": "1.0.0"}))
        project.write(f"packages/{name}/index.js", "module.exports = 'v0';")
    run(project, manager, "install")
    for flags, version in (([], "v1"), (["--no-preload"], "v2")):
        client = project.connect([*flags, "--", *start])
        pid = text(client, "pid")
        project.write("packages/other/index.js", f"module.exports = '{version}';")
        expect_answer(client.call("pid"), pid)
        project.write("packages/lib/index.js", f"module.exports = '{version}';")
        expect_answer(client.call("version"), version)
        client.close()

    client = project.connect(["--", *start])
    project.write(f"{app}/server.mjs", server.replace("'lib'", "'other'").replace("lib })", "lib + '!' })"))
    client.call("version")
    manifest["dependencies"]["other"] = wanted
    project.write(f"{app}/package.json", json.dumps(manifest))
    run(project, manager, "install")
    expect_answer(client.call("version"), "v2!")


def uv_workspace(project):
    backend = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    project.write("pyproject.toml", '[tool.uv.workspace]\nmembers = ["app", "lib"]\n')
    for name, more in (("app", 'dependencies = ["lib"]\nscripts.serve = "app:main"\n'), ("lib", "")):
        (project.folder / name / "src").mkdir(parents=True)
        manifest = f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.11"\n{more}{backend}'
        project.write(f"{name}/pyproject.toml", manifest + "[tool.uv.sources]\nlib.workspace = true\n" * bool(more))
    add_probe(project, "app/src/app")
    server = "import lib\nfrom . import probe\ndef main(): probe.serve(version=lambda: lib.VALUE)"
    project.write("app/src/app/__init__.py", server)
    project.write("lib/src/lib/__init__.py", "VALUE = 'v0'")
    project.env["UV_PYTHON"] = sys.executable
    # The first start makes the environment and the lock file, which is no reason for a second.
    client = project.connect(["--", "uv", "run", "--project", "app", "serve"])
    expect_answer(client.call("version"), "v0")
    assert project.expect_state(bool)["reloads"] == 0
    project.write("lib/src/lib/__init__.py", "VALUE = 'v1'")
    expect_answer(client.call("version"), "v1")
    pid = text(client, "pid")
    run(project, "uv", "pip", "install", "--python", ".venv", "--reinstall", "--no-deps", "--editable", "lib")
    reply = client.call("pid")
    assert reply["content"][0]["text"] != pid and "installed packages" in json.dumps(reply), reply


def an_sdk_server_reports_completely(template, command, project):
    project.add_server(template, command[-1])
    project.write("package.json", "{}")
    client = project.connect(["--", *command])
    expect_answer(client.call("version"), "v0")
    project.write("scratch.py", "")
    expect_answer(client.call("version"), "v0", notice="scratch")
    listed = [line.partition(":")[0] for line in run(project, project.binary, "why").splitlines()]
    assert [name for name in listed if not name.startswith("/")] == ["package.json", command[-1]], listed


PYTHON3 = sys.executable
BACKGROUND = f"{PYTHON3} -S helper.py & exec {PYTHON3} server.py"

if __name__ == "__main__":
    main(
        {
            "node 20": partial(the_table, ["node", "server.mjs"]),
            "current node": partial(the_table, ["node", "server.mjs"], path=CURRENT_NODE),
            "tsx on node 20": partial(the_table, ["npx", "tsx", "server.ts"]),
            "tsx on current node": partial(the_table, ["tsx", "server.ts"], path=CURRENT_NODE),
            "npm start": partial(the_table, ["npm", "start", "--silent"]),
            "bun": partial(the_table, ["bun", "server.ts"]),
            "python": partial(the_table, [PYTHON3, "server.py"]),
            "python -m": partial(the_table, [PYTHON3, "-m", "server"]),
            "uv run": partial(the_table, ["uv", "run", "--python", PYTHON3, "server.py"]),
            **{
                f"python with {events} events": partial(the_table, [PYTHON3, "server.py"], events=events)
                for events in ("portable", "late", "none")
            },
            "a listing of a tree": partial(
                a_listing_of_a_whole_tree, 'fs.readdirSync("skills", { recursive: true })', "node"
            ),
            "a glob in bun": partial(a_listing_of_a_whole_tree, '[...new Bun.Glob("skills/**").scanSync()]', "bun"),
            "workers on node 20": partial(worker_threads, ["node", "server.mjs"]),
            "workers on current node": partial(worker_threads, [str(CURRENT_NODE / "node"), "server.mjs"]),
            "workers on bun": partial(worker_threads, ["bun", "server.mjs"]),
            "the user's own NODE_OPTIONS": the_users_own_node_options,
            "the user's own sitecustomize": the_users_own_sitecustomize,
            "a launcher's own sitecustomize": a_launchers_own_sitecustomize,
            "node --env-file": partial(a_variable_from_an_env_file, ["node", "--env-file=.env", "server.mjs"], "77"),
            "uv run --env-file": partial(
                a_variable_from_an_env_file, ["uv", "run", "-p", PYTHON3, "--env-file", ".env", "server.py"], "src"
            ),
            "a library that lists the top folder": a_library_that_lists_the_top_folder,
            "an installed module: node 20": partial(an_edit_in_an_installed_package, ["node", "server.mjs"]),
            "an installed module: current node": partial(
                an_edit_in_an_installed_package, [str(CURRENT_NODE / "node"), "server.mjs"]
            ),
            "an installed module: bun": partial(an_edit_in_an_installed_package, ["bun", "server.mjs"]),
            "an installed module: python": partial(an_edit_in_an_installed_package, [PYTHON3, "server.py"]),
            "the output behind a launcher: node": partial(a_launcher_that_starts_the_output, ["node", "go.cjs"]),
            "the output behind a launcher: python": partial(a_launcher_that_starts_the_output, [PYTHON3, "go.py"]),
            "a sandbox that the command hides": a_sandbox_that_the_command_hides,
            "an interpreter that the server starts": partial(
                another_interpreter, "subprocess.Popen([sys.executable, 'helper.py'])", [PYTHON3, "server.py"]
            ),
            "an interpreter beside the server": partial(another_interpreter, "", ["sh", "-c", BACKGROUND]),
            "stale bytecode": partial(stale_bytecode, []),
            "stale bytecode with no preload": partial(stale_bytecode, ["--no-preload"]),
            "npm workspace": partial(node_workspace, "npm", ["npm", "start", "--silent", "-w", "app"]),
            "pnpm workspace": partial(node_workspace, "pnpm", ["pnpm", "--silent", "--filter", "app", "start"]),
            "bun workspace": partial(node_workspace, "bun", ["bun", "packages/app/server.mjs"]),
            "uv workspace": uv_workspace,
            "the Python SDK": partial(an_sdk_server_reports_completely, "py2.py", [interpreter("py2"), "server.py"]),
            "the TypeScript SDK": partial(an_sdk_server_reports_completely, "ts1.mjs", ["node", "server.mjs"]),
        }
    )
