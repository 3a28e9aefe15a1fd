#!/usr/bin/env python3
"""Restarts real dev servers with no `ready` settings, healthy and broken, through the official Python SDK.

Usage: dev_servers.py BINARY [PART OF A CASE'S NAME]
The packages pinned in dev-servers/ are installed in target/peers/dev-servers/. Every server binds to loopback.
"""

import asyncio
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

PINS = Path(__file__).resolve().parent / "dev-servers"
INSTALLED = PINS.parents[2] / "target/peers/dev-servers"
PYTHON = INSTALLED / "venv/bin/python"


@dataclass
class Framework:
    """A minimal project. `{port}` in its command or script stands for a free port."""

    command: str
    files: dict
    source: str
    broken: str
    # What a restart reports when `source` is broken, and a word of the error.
    when_broken: dict
    error: str
    script: str = ""
    env: dict = field(default_factory=dict)


BROKEN_PYTHON = "def broken(:\n"
FRAMEWORKS = {
    "vite": Framework(
        command="npm run dev",
        script="vite --host 127.0.0.1 --port {port}",
        files={
            "index.html": '<script type="module" src="/main.ts"></script>',
            "main.ts": 'import { word } from "./word";\nconsole.log(word);\n',
            "word.ts": 'export const word = "v0";\n',
        },
        source="word.ts",
        broken="export const word = ;\n",
        when_broken={"status": "ready", "httpStatus": 500},
        error="word.ts",
    ),
    "next": Framework(
        command="npm run dev",
        script="next dev -H 127.0.0.1 -p {port}",
        env={"NEXT_TELEMETRY_DISABLED": "1"},
        files={
            "next.config.js": "module.exports = { agentRules: false, experimental: { agentUpgrade: false } };",
            "app/layout.js": "export default ({ children }) => <html><body>{children}</body></html>;",
            "app/page.js": "export default function Page() { return <h1>v0</h1>; }",
        },
        source="app/page.js",
        broken="export default function Page() { return <h1>v0</h1",
        when_broken={"status": "ready", "httpStatus": 500},
        error="page.js",
    ),
    "webpack": Framework(
        command="npm run dev",
        script="webpack serve --mode development --host 127.0.0.1 --port {port}",
        files={"src/index.js": 'console.log("v0");\n', "public/index.html": "<h1>hello</h1>"},
        source="src/index.js",
        broken="const x = ;\n",
        when_broken={"status": "failed"},
        error="Module parse failed",
    ),
    "flask": Framework(
        command="flask run --debug --port {port}",
        files={"app.py": 'from flask import Flask\napp = Flask(__name__)\napp.get("/")(lambda: "v0")\n'},
        source="app.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed", "exitCode": 1},
        error="SyntaxError",
    ),
    "uvicorn": Framework(
        command="uvicorn main:app --reload --port {port}",
        files={
            "main.py": "from starlette.responses import PlainTextResponse\n"
            "from starlette.routing import Route, Router\n"
            'app = Router([Route("/", lambda _: PlainTextResponse("v0"))])\n'
        },
        source="main.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="SyntaxError",
    ),
    "django": Framework(
        command="python manage.py runserver 127.0.0.1:{port}",
        env={"DJANGO_SETTINGS_MODULE": "settings"},
        files={
            "manage.py": "from django.core.management import execute_from_command_line as run\nrun()\n",
            "settings.py": 'DEBUG, SECRET_KEY, ROOT_URLCONF = True, "test", "urls"\n',
            "urls.py": "from django.http import HttpResponse\nfrom django.urls import path\n"
            'urlpatterns = [path("", lambda _: HttpResponse("v0"))]\n',
        },
        source="urls.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="SyntaxError",
    ),
}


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
    stamp.write_text(pins)


class Project:
    """A scratch project. It lies below the installed packages, since Next does not follow a link to them."""

    def __init__(self, binary, framework, folder):
        self.binary, self.framework, self.folder = binary, framework, Path(folder)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        for name, text in framework.files.items():
            self.write(name, text)
        self.write("package.json", json.dumps({"scripts": {"dev": framework.script.format(port=self.port)}}))
        command, *args = framework.command.format(port=self.port).split()
        process = {"command": command, "args": args, "env": framework.env}
        self.write("rewatch.config.json", json.dumps({"processes": {"web": process}}))
        # Some frameworks need a newer Node than the one that installed them.
        node = next(INSTALLED.glob("node_modules/node-linux-*/bin"))
        self.home = tempfile.TemporaryDirectory(prefix="mcp-reload-peers-")
        self.env = {
            "HOME": self.home.name,
            "PATH": f"{PYTHON.parent}:{node}:{os.environ['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "npm_config_update_notifier": "false",
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

    def save(self, version):
        source = self.framework.source
        self.write(source, self.framework.files[source].replace("v0", version))

    def break_source(self):
        self.write(self.framework.source, self.framework.broken)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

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
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as client,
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
    outcomes = []
    for name, case in [*cases, ("vite", moved_port), ("flask", shared_over_http)]:
        title = f"{name} {case.__name__}"
        if wanted not in title:
            continue
        with tempfile.TemporaryDirectory(dir=INSTALLED, ignore_cleanup_errors=True) as folder:
            project = Project(binary, FRAMEWORKS[name], folder)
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
