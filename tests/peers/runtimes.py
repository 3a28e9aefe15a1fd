"""The preload on early and late releases of Node and Python.

Usage: runtimes.py BINARY [FILTER], once `run` has installed the SDKs.
The releases are installed in target/peers/runtimes/. That takes npm and micromamba.
"""

import json
import subprocess
from functools import partial

from loaded import add_probe, run, text, the_table
from rig import HERE, SDKS, expect_answer, main

INSTALLED = SDKS.parent / "runtimes"
NODES = ["20.20.2", "22.18.0", "22.24.0", "24.10.0", "24.24.0"]
PYTHONS = ["3.8", "3.15"]
OLD_TSX = "tsx@4.20.3"


def install(name, command):
    stamp = INSTALLED / name / "installed"
    if not stamp.exists():
        print(f"Installing {name} in {INSTALLED}", flush=True)
        subprocess.run([*command, "--prefix", stamp.parent], check=True)
        stamp.touch()
    return stamp.parent


def from_npm(package):
    return install(package, ["npm", "install", "--silent", "--no-audit", "--no-fund", package]) / "node_modules"


def from_conda_forge(package):
    return install(package.replace("=", "-"), ["micromamba", "create", "-qy", "-c", "conda-forge", package])


def expect_report(project):
    state = project.expect_state(lambda state: (state["watching"] or {}).get("basis") == "report")
    assert "preloadOff" not in state, state


def an_sdk_server_reloads(command, flags, project):
    project.write("package.json", '{"type": "module"}')
    project.write("register.js", 'import { register } from "node:module"; register("data:text/javascript,");')
    project.add_server("ts1.mjs", command[-1])
    # Express is CommonJS that needs the whole of `require`.
    first_line = 'import "express";'
    project.edit("v0", first_line)
    client = project.connect([*flags, "--", *command])
    expect_answer(client.call("version"), "v0")
    # No spare can wait behind a loader that is the project's own.
    is_warm = bool(flags) and "./register.js" not in command
    if is_warm:
        project.expect_state(lambda state: state.get("spare") == "ready")
    project.edit("v1", first_line)
    expect_answer(client.call("version"), "v1")
    expect_report(project)
    assert project.expect_state(lambda state: state["reloads"] == 1)["lastStart"]["warm"] == is_warm


def a_program_sees_the_same(program, script, project):
    add_probe(project)
    project.write(script, (HERE / "servers" / script).read_text())
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    without, behind = (
        json.loads(text(project.connect([*flags, "--", program, script]), "view")) for flags in (["--no-preload"], [])
    )
    expect_report(project)
    different = {key: (without[key], behind[key]) for key in without if without[key] != behind[key]}
    assert not different, different


def records(project, client):
    """What the serving child has reported of the project's files, as `KIND NAME`."""
    pid = text(client, "pid")
    found = []
    for report in project.scratch.glob("**/report-*[0-9]"):
        for record in report.read_bytes().decode().split("\0")[:-1]:
            kind, of, version, path = record.split(" ", 3)
            if of == pid and path.startswith(f"{project.folder}/"):
                is_miss = version == "-" and kind in ("read", "found")
                found.append(f"{'missed' if is_miss else kind} {path.removeprefix(f'{project.folder}/')}")
    return found


PYTHON_USES = """
import contextlib, os, pathlib, shutil, sqlite3, tempfile
import probe, tools.greet
list(pathlib.Path("tools").rglob("*"))
with tempfile.TemporaryDirectory() as folder:
    open(folder + "/settings.txt", "w").close()
for attempt in (lambda: os.mkdir("tools"), lambda: os.remove("absent"), lambda: open("settings.txt", "x")):
    with contextlib.suppress(OSError):
        attempt()
with contextlib.suppress(ImportError):
    import local
os.path.exists("local.cfg")
open("out.log", "a").close()
open("made.txt", "w").close()
sqlite3.connect("store").close()
def flood():
    for n in range(40_000):
        with contextlib.suppress(OSError):
            open(f"/nowhere/{n:0200}")
    open("after.txt", "w").close()
    import late
probe.serve(flood=flood)
"""

NODE_USES = """
const fs = require("node:fs");
const attempt = (action) => { try { action(); } catch {} };
require("./tools/greet.cjs");
fs.readdirSync("tools");
attempt(() => fs.mkdirSync("tools"));
attempt(() => fs.unlinkSync("absent"));
attempt(() => fs.writeFileSync("settings.txt", "", { flag: "wx" }));
attempt(() => require("./local"));
fs.existsSync("local.cfg");
fs.appendFileSync("out.log", "");
fs.writeFileSync("made.txt", "");
attempt(() => new (require("node:sqlite").DatabaseSync)("store").close());
function flood() {
  for (let n = 0; n < 40_000; n++) attempt(() => fs.readFileSync(`/nowhere/${String(n).padStart(200, "0")}`));
  fs.writeFileSync("after.txt", "");
  require("./late.cjs");
}
import("./probe.mjs").then(({ serve }) => serve({ flood }));
"""


def the_report_is_true(program, ending, project):
    add_probe(project)
    for name in ("settings.txt", f"late.{ending}", f"tools/greet.{ending}"):
        project.write(name, "")
    project.write(f"server.{ending}", PYTHON_USES if ending == "py" else NODE_USES)
    client = project.connect(["--", program, f"server.{ending}"])
    found = records(project, client)
    writes = sorted(it for it in found if it.startswith(("write", "append")))
    assert writes == ["append out.log", "write made.txt"], found
    assert not [it for it in found if "__pycache__" in it], found
    local = "local.py" if ending == "py" else "local.js"
    assert {"list tools", "found settings.txt", "missed local.cfg", f"missed {local}"} <= set(found), found
    assert ("database store" in found) == (project.folder / "store").exists(), found

    text(client, "flood")
    assert {"write after.txt", f"module late.{ending}"} <= set(records(project, client))
    assert sum(it.stat().st_size for it in project.scratch.glob("**/report-*")) < 3 << 20


def a_worker_starts_after_the_state_folder_is_gone(node, project):
    add_probe(project)
    project.write("worker.cjs", "require('node:worker_threads').parentPort.postMessage('ran');")
    project.write(
        "server.mjs",
        """import { renameSync } from "node:fs";
        import { Worker } from "node:worker_threads";
        import { serve } from "./probe.mjs";
        const work = () => new Promise((done) => new Worker("./worker.cjs").on("message", done).on("error", done));
        serve({ work: () => (renameSync("../.local", "../gone"), work()) });""",
    )
    expect_answer(project.connect(["--", node, "server.mjs"]).call("work"), "ran")


def the_preload_steps_aside(node, project):
    """This server takes a wrapped function for tampering, as some sandboxes do."""
    add_probe(project)
    check = "if (types.isProxy(fs.readFileSync)) throw new Error('fs has been patched');"
    source = "import fs from 'node:fs'; import { types } from 'node:util'; import { serve } from './probe.mjs';\n"
    source += check + "serve({ version: () => '%s' });"
    project.write("server.mjs", source % "v0")
    client = project.connect(["--", node, "server.mjs"])
    for version in ("v0", "v1"):
        project.write("server.mjs", source % version)
        expect_answer(client.call("version"), version)
    assert project.stderr.read_text().count("the preload stays off") == 1
    assert "with the preload (Error: fs has been patched)" in run(project, project.binary, "status")
    assert project.expect_state(bool)["errors"] == 0


def cases():
    found = {}
    for release in NODES:
        node = str(from_npm(f"node@{release}") / "node/bin/node")
        loaders = {
            "module.register": [node, "--import", "./register.js", "server.js"],
            "tsx 4.20": [node, str(from_npm(OLD_TSX) / "tsx/dist/cli.mjs"), "server.ts"],
            "the newest tsx": [node, "--import", "tsx", "server.ts"],
        }
        of_node = {
            "the rules": partial(the_table, [node, "server.mjs"]),
            "its view of itself": partial(a_program_sees_the_same, node, "view.cjs"),
            "a true report": partial(the_report_is_true, node, "cjs"),
            "a deleted state folder": partial(a_worker_starts_after_the_state_folder_is_gone, node),
            "stepping aside": partial(the_preload_steps_aside, node),
            **{
                " ".join([name, *flags]): partial(an_sdk_server_reloads, command, flags)
                for name, command in loaders.items()
                for flags in ([], ["--warm"])
            },
        }
        found |= {f"node {release}: {name}": case for name, case in of_node.items()}
    for release in PYTHONS:
        python = str(from_conda_forge(f"python={release}") / "bin/python")
        of_python = {
            "the rules": partial(the_table, [python, "server.py"]),
            "its view of itself": partial(a_program_sees_the_same, python, "view.py"),
            "a true report": partial(the_report_is_true, python, "py"),
        }
        found |= {f"python {release}: {name}": case for name, case in of_python.items()}
    return found


if __name__ == "__main__":
    main(cases())
