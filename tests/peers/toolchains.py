"""Servers behind real tsc, npx and uv.

Usage: toolchains.py BINARY [FILTER], once `run` has installed the SDKs.
"""

import json
import os
import signal
import subprocess
from functools import partial

from rig import HERE, SDKS, expect_answer, interpreter, main

TSCONFIG = {
    "compilerOptions": {
        "module": "nodenext",
        "rootDir": "src",
        "outDir": "dist",
        "skipLibCheck": True,
        "types": ["node"],
    },
    "include": ["src"],
}


def typescript(project):
    project.write("package.json", json.dumps({"name": "ticking", "type": "module"}))
    project.write("tsconfig.json", json.dumps(TSCONFIG))
    project.write(".gitignore", "dist\nnode_modules\n")
    (project.folder / "node_modules").symlink_to(SDKS / "node_modules")
    project.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    project.add_server("ticking.ts", "src/index.ts")


def tsc_as_the_build(project):
    typescript(project)
    client = project.connect(["--build", "npx tsc", "--", "node", "dist/index.js"])
    expect_answer(client.call("version"), "v0")
    project.edit("v1")
    expect_answer(client.call("version"), "v1")
    # tsc writes its output in spite of this error, and that output must not be run.
    project.edit("v2", 'const count: number = "many";')
    expect_answer(client.call("version"), "v1", notice=r"src/index\.ts.*TS2322")
    project.edit("v3")
    expect_answer(client.call("version"), "v3")
    client.close()
    project.expect_gone()


def tsc_by_hand(project):
    typescript(project)
    build = partial(subprocess.run, ["npx", "tsc"], cwd=project.folder, env=project.env, check=True)
    build()
    client = project.connect(["--", "node", "dist/index.js"])
    expect_answer(client.call("version"), "v0")
    project.edit("v1")
    expect_answer(client.call("version"), "v0", notice="--build")
    build()
    reply = client.call("version")
    expect_answer(reply, "v1")
    assert "--build" not in json.dumps(reply), reply
    client.close()
    project.expect_gone()


def npx_tsx(project):
    typescript(project)
    return ["npx", "tsx", "src/index.ts"]


def uv_run(project):
    pins = [line for line in (HERE / "requirements-py2.txt").read_text().splitlines() if not line.startswith("#")]
    manifest = (
        f'[project]\nname = "py2"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {json.dumps(pins)}\n'
    )
    project.write("pyproject.toml", manifest)
    project.add_server("py2.py", "server.py")
    # A thread that is no daemon keeps this server, too, alive after its input ends.
    project.source = "import threading\nthreading.Timer(600, print).start()\n" + project.source
    project.edit("v0")
    sync = [SDKS / "uv/bin/uv", "sync", "--quiet", "--compile-bytecode", "--python", interpreter("py2")]
    subprocess.run(sync, cwd=project.folder, check=True)
    project.env["UV_OFFLINE"] = "1"
    return ["uv", "run", "server.py"]


def behind_a_launcher(set_up, end, project):
    client = project.connect(["--", *set_up(project)])
    expect_answer(client.call("version"), "v0")
    first = {
        pid
        for pid, command in project.processes().items()
        if project.server in command and project.binary not in command
    }
    assert len(first) > 1, f"expected a launcher and a server: {project.processes()}"
    project.edit("v1")
    expect_answer(client.call("version"), "v1")
    project.expect_gone(first)
    end(project, client)
    project.expect_gone()


def end_of_input(_project, client):
    """A killed client sends no signal: the proxy sees only its input end."""
    client.process.kill()


def sigkill(project, client):
    os.kill(project.expect_state(bool)["proxyPid"], signal.SIGKILL)
    client.process.stdin.close()


if __name__ == "__main__":
    main(
        {
            "tsc as --build": tsc_as_the_build,
            "tsc by hand": tsc_by_hand,
            **{
                f"{launcher.__name__}, then {end.__name__}".replace("_", " "): partial(behind_a_launcher, launcher, end)
                for launcher in (npx_tsx, uv_run)
                for end in (end_of_input, sigkill)
            },
        }
    )
