#!/usr/bin/env python3
"""Starts, edits, breaks and crashes real dev servers with no `ready` settings, through the official Python SDK.

Usage: dev_servers.py BINARY [PART OF A CASE'S NAME]
The packages pinned in dev-servers/ are installed in target/peers/dev-servers/. That takes npm and micromamba.
Every server binds to loopback.
"""

import asyncio
import hashlib
import http.client
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

from dev_projects import DATABASES, FRAMEWORKS, WATCHERS

PINS = Path(__file__).resolve().parent / "dev-servers"
INSTALLED = PINS.parents[2] / "target/peers/dev-servers"
PYTHON = INSTALLED / "venv/bin/python"
CONDA = INSTALLED / "conda/bin"


def install():
    pins = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PINS.glob("*.*")))).hexdigest()
    stamp = INSTALLED / "pins"
    if stamp.exists() and stamp.read_text() == pins:
        return
    print(f"Installing the dev servers in {INSTALLED}", flush=True)
    shutil.rmtree(INSTALLED, ignore_errors=True)
    shutil.copytree(PINS, INSTALLED)
    run = partial(subprocess.run, cwd=INSTALLED, check=True)
    run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error"])
    run([sys.executable, "-m", "venv", "venv"])
    run([PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"])
    run(
        [
            "micromamba",
            "create",
            "--yes",
            "--quiet",
            "--channel",
            "conda-forge",
            "--prefix",
            CONDA.parent,
            "--file",
            "conda.txt",
        ]
    )
    stamp.write_text(pins)


class Project:
    """A scratch project. It lies below the installed packages, since Next does not follow a link to them."""

    def __init__(self, binary, framework, folder, installed=INSTALLED):
        self.binary, self.framework, self.folder = binary, framework, Path(folder)
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            self.port, self.other_port = first.getsockname()[1], second.getsockname()[1]
        for name, text in framework.files.items():
            self.write(name, text)
        self.write("package.json", json.dumps({"scripts": {"dev": framework.script}}))
        command, *args = framework.command.split()
        process = {"command": command, "args": args, "env": framework.env}
        self.write("rewatch.config.json", json.dumps({"processes": {"web": process}}))
        # Some frameworks need a newer Node than the one that installed them.
        node = next(INSTALLED.glob("node_modules/node-linux-*/bin"))
        tools = [self.folder / "bin", installed / "venv/bin", node, installed / "node_modules/.bin", CONDA]
        self.home = tempfile.TemporaryDirectory(prefix="mcp-reload-peers-")
        self.env = {
            "HOME": self.home.name,
            "PATH": ":".join([*map(str, tools), os.environ["PATH"]]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "npm_config_update_notifier": "false",
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text.replace("{port}", str(self.port)).replace("{other_port}", str(self.other_port)))

    def save(self, version):
        source = self.framework.source
        self.write(source, self.framework.files[source].replace("v0", version))

    def break_source(self):
        self.write(self.framework.source, self.framework.broken)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def front_page(self):
        """The version that is served, and the pid that serves it."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request("GET", "/")
            version, pid = connection.getresponse().read().decode().split()
            return version, int(pid)

    def over_stdio(self):
        import mcp

        return mcp.Client(mcp.StdioServerParameters(command=self.binary, env=self.env, cwd=self.folder))


async def call(client, tool, expected, **arguments):
    """Calls `tool`, waits on if the machine is too slow for one timeout, and checks the outcome."""
    outcome = (await client.call_tool(tool, {"name": "web", **arguments})).structured_content
    if outcome["status"] == "timeout":
        waiting = {"name": "web", "timeout": 60_000, **arguments}
        outcome = (await client.call_tool("wait_for_process", waiting)).structured_content
    assert expected.items() <= outcome.items(), f"expected {expected}: {json.dumps(outcome, indent=1)}"
    return outcome


async def healthy(project):
    async with project.over_stdio() as client:
        for _ in range(2):
            outcome = await call(client, "restart_process", {"status": "ready", "httpStatus": 200})
            assert outcome["url"].rstrip("/") == f"http://127.0.0.1:{project.port}", outcome
        await client.call_tool("stop_all", {})
        assert not project.is_listening(), "stop_all left the port held"


async def broken(project):
    project.break_source()
    async with project.over_stdio() as client:
        outcome = await call(client, "restart_process", project.framework.when_broken)
        assert project.framework.error in "\n".join(outcome["logs"]), outcome


async def rebuilds(project):
    async with project.over_stdio() as client:
        outcome = await call(client, "restart_process", {"status": "ready"})
        steps = [(partial(project.save, "v1"), "ready"), (project.break_source, "failed")]
        for edit, status in [*steps, (partial(project.save, "v2"), "ready")]:
            # Python's reloaders poll once a second, and miss an edit made before their first look.
            await asyncio.sleep(1.5)
            edit()
            outcome = await call(client, "wait_for_process", {"status": status}, since=outcome["cursor"])
            assert status == "ready" or project.framework.error in "\n".join(outcome["logs"]), outcome


async def listed(client):
    return (await client.call_tool("list_processes", {})).structured_content["processes"][0]


async def crash_is_seen(client, pid):
    """Kills a process of the run, and checks that no tool goes on saying that it is ready."""
    process = os.pidfd_open(pid)
    signal.pidfd_send_signal(process, signal.SIGKILL)
    # It becomes readable when the last thread has ended.
    select.select([process], [], [], 60)
    os.close(process)
    await call(client, "wait_for_process", {"status": "failed"})
    assert (await listed(client)).get("detail") != "ready"


async def stops(project, client):
    await call(client, "restart_process", {"status": "ready"})
    stopped = (await client.call_tool("stop_process", {"name": "web"})).structured_content
    assert stopped == {"stopped": ["web"]} and not project.is_listening(), stopped


async def working_day(project):
    """Each `ready` is checked against what the server really answers at that moment."""
    framework = project.framework

    async def after(edit, status, last):
        # A watcher can miss an edit that comes right after its start.
        await asyncio.sleep(1)
        edit()
        return await call(client, "wait_for_process", {"status": status}, since=last["cursor"])

    def expect_version(version):
        assert not framework.shows_version or project.front_page()[0] == version

    async with project.over_stdio() as client:
        outcome = await call(client, "restart_process", {"status": "ready"})
        expect_version("v0")
        assert not framework.listens or str(project.port) in outcome["message"], outcome
        outcome = await after(partial(project.save, "v1"), "ready", outcome)
        expect_version("v1")
        outcome = await after(project.break_source, "failed", outcome)
        assert framework.error in outcome["message"], outcome
        assert framework.error in (await listed(client))["detail"]
        outcome = await after(partial(project.save, "v2"), "ready", outcome)
        expect_version("v2")
        entry = await listed(client)
        assert entry["detail"] == "ready", entry
        await crash_is_seen(client, project.front_page()[1] if framework.shows_version else entry["pid"])
        await stops(project, client)


def create_cluster(project):
    """Postgres refuses to run as root, so there a script of its name makes it `nobody` in a user namespace."""
    as_user = []
    if os.geteuid() == 0:
        as_user = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
        project.write("bin/postgres", f'#!/bin/sh\nexec {shlex.join([*as_user, str(CONDA / "postgres")])} "$@"\n')
        (project.folder / "bin/postgres").chmod(0o755)
    command = [*as_user, CONDA / "initdb", "--no-sync", "--auth=trust", "--username=postgres", "data"]
    subprocess.run(command, cwd=project.folder, check=True, stdout=subprocess.DEVNULL)


async def database_day(project):
    framework, address = project.framework, ["-h", "127.0.0.1", "-p", str(project.port)]
    if framework is DATABASES["postgres"]:
        create_cluster(project)
        query = [CONDA / "psql", *address, "-U", "postgres", "-c", "select 1"]
    else:
        query = [CONDA / "redis-cli", *address, "-e", "ping"]

    async def restarts(version):
        project.save(version)
        outcome = await call(client, "restart_process", {"status": "ready", "port": project.port})
        assert "hint" not in outcome, outcome
        subprocess.run(query, check=True, stdout=subprocess.DEVNULL)

    async with project.over_stdio() as client:
        await restarts("v0")
        # A connected client must not hold up the stop.
        with socket.create_connection(("127.0.0.1", project.port)):
            await restarts("v1")
        project.break_source()
        outcome = await call(client, "restart_process", framework.when_broken)
        assert framework.error in "\n".join(outcome["logs"]), outcome
        assert (await listed(client))["state"] == "stopped"
        await restarts("v2")
        await crash_is_seen(client, (await listed(client))["pid"])
        await stops(project, client)


async def moved_port(project):
    with socket.create_server(("127.0.0.1", project.port)):
        async with project.over_stdio() as client:
            outcome = await call(client, "restart_process", {"status": "ready", "httpStatus": 200})
            assert f":{project.port}/" not in outcome["url"] and outcome["url"] in "\n".join(outcome["logs"]), outcome


@asynccontextmanager
async def over_http(url, token, mode):
    import httpx2
    import mcp
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as session,
        mcp.Client(streamable_http_client(url, http_client=session), mode=mode) as client,
    ):
        yield client


async def shared_over_http(project):
    server = await asyncio.create_subprocess_exec(
        project.binary, "--http=127.0.0.1:0", cwd=project.folder, env=project.env, stderr=subprocess.PIPE
    )
    try:
        printed = (await server.stderr.readuntil(b'"\n')).decode()
        url, token = re.search(r'claude mcp add .* (http://\S+) .*Bearer (\w+)"', printed).groups()
        async with over_http(url, token, "legacy") as old, over_http(url, token, "auto") as new:
            assert old.protocol_version < "2026" <= new.protocol_version
            await call(old, "restart_process", {"status": "ready"})
            await call(new, "wait_for_process", {"status": "ready"})
            for client in (old, new):
                assert len((await client.list_tools()).tools) == 6
                listed = await client.call_tool("list_processes", {})
                assert listed.content[0].text.startswith("web: running (PID: "), listed
                logs = await client.call_tool("get_process_logs", {"name": "web", "grep": "running on"})
                assert len(logs.structured_content["logs"]) == 1, logs
    finally:
        server.terminate()
        await server.wait()
    assert not project.is_listening(), "the process outlived the server"


def main():
    install()
    if Path(sys.prefix) != PYTHON.parents[1]:
        os.execv(PYTHON, [PYTHON, "-u", *sys.argv])
    binary, wanted = os.path.abspath(sys.argv[1]), "".join(sys.argv[2:3])
    cases = [(name, case) for name in FRAMEWORKS for case in (healthy, broken, rebuilds)]
    cases += [(name, working_day) for name in WATCHERS] + [(name, database_day) for name in DATABASES]
    outcomes = []
    for name, case in [*cases, ("vite", moved_port), ("flask", shared_over_http)]:
        title = f"{name} {case.__name__}"
        if wanted not in title:
            continue
        with tempfile.TemporaryDirectory(dir=INSTALLED, ignore_cleanup_errors=True) as folder:
            project = Project(binary, (FRAMEWORKS | WATCHERS | DATABASES)[name], folder)
            try:
                with project.home:
                    asyncio.run(asyncio.wait_for(case(project), 300))
                print(f"ok   {title}")
                outcomes.append(True)
            except Exception:
                print(f"FAIL {title}\n{traceback.format_exc()}")
                outcomes.append(False)
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
