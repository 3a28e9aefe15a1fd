"""Warm starts in real runtimes. Each save is served by two proxies, one warm and one cold, whose answers must be equal.

Usage: warm.py BINARY [FILTER], once `run` has installed the SDKs.
"""

import json
import os
import re
import signal
import socket
import sys
from functools import partial

from loaded import CURRENT_NODE, add_probe, run, text
from rig import expect_answer, interpreter, main

PYTHON = {
    "server": """{}
import os, sys, probe
seen = dict(
    version={!r},
    imports=getattr(sys, "imports", []),
    environment={{name: value for name, value in os.environ.items() if not name.startswith("LOG_MCP")}},
    process=[os.getcwd(), sys.path, sys.argv, __name__, __file__],
)
probe.serve(seen=lambda: seen)
""",
    "package": """import os, sys
sys.imports = [*getattr(sys, "imports", []), [__name__, {!r}, os.environ.get("MODE"), os.getcwd(), list(sys.path)]]
print("importing", __name__, file=sys.stderr)
{}
""",
    "import": "import {}\n",
    "set": "import os; os.environ['MODE'] = '{}'\n",
    "chdir": "import os; os.chdir('..')\n",
    "fail": "raise RuntimeError('broken')\n",
}
JAVASCRIPT = {
    "server": """{}
import {{ serve }} from "./probe.mjs";
const variables = Object.entries(process.env).filter(([name]) => !/^(LOG_MCP|npm_)/.test(name)).sort();
const seen = JSON.stringify([{!r}, globalThis.imports, variables, process.cwd(), process.argv, process.execArgv]);
serve({{ seen: () => seen }});
""",
    "package": """(globalThis.imports ??= []).push([__filename, {!r}, process.env.MODE, process.cwd()]);
console.error("importing", __filename);
{}
""",
    "import": "import '{}';\n",
    "set": "process.env.MODE = '{}';\n",
    "chdir": "process.chdir('..');\n",
    "fail": "throw new Error('broken');\n",
}
COMMONJS = JAVASCRIPT | {
    "server": JAVASCRIPT["server"]
    .replace('import {{ serve }} from "./probe.mjs";\n', "")
    .replace("serve({{", 'import("./probe.mjs").then(({{ serve }}) => serve({{')
    .replace("seen }});", "seen }}));"),
    "import": "require('{}');\n",
}


class Pair:
    """One project behind both proxies."""

    def __init__(self, project, command, path=None):
        self.project, self.command, self.saves = project, command, 0
        self.is_python = "python" in " ".join(command) or command[0] in ("uv", ".venv/bin/serve")
        add_probe(project)
        if path:
            project.env["PATH"] = f"{path}:{project.env['PATH']}"
        if self.is_python:
            self.words, self.script = PYTHON, "server.py"
            project.write("pyproject.toml", '[project]\nname = "probe"\nversion = "1"\nrequires-python = ">=3.11"\n')
            run(project, sys.executable, "-m", "venv", "--without-pip", ".venv")
            self.packages = next(project.folder.glob(".venv/lib/*/site-packages"))
        else:
            self.script = command[-1] if "." in command[-1] else "server.mjs"
            self.words = COMMONJS if self.script.endswith(".cjs") else JAVASCRIPT
            project.write("package.json", json.dumps({"type": "module", "scripts": {"start": "node server.mjs"}}))
            self.packages = project.folder / "node_modules"
        self.install("first")
        self.install("second")

    def install(self, name, version="1", code=""):
        file = self.packages / name / ("__init__.py" if self.is_python else "index.js")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self.words["package"].format(version, code))

    def imports(self, *names):
        return "".join(map(self.words["import"].format, names))

    def module(self, name, code):
        """Writes a module of the project, and returns the line that imports it."""
        file = name + {id(PYTHON): ".py", id(JAVASCRIPT): ".mjs", id(COMMONJS): ".cjs"}[id(self.words)]
        self.project.write(file, code)
        return self.imports(name if self.is_python else f"./{file}")

    def write(self, head):
        self.head, self.saves = head, self.saves + 1
        self.project.write(self.script, self.words["server"].format(head, f"save {self.saves}"))

    def start(self, head, flags=()):
        self.write(head)
        env = self.project.env
        self.warm = self.project.connect(["--warm", *flags, "--", *self.command])
        self.project.env = env | {"LOG_MCP_RELOAD_FILE": str(self.project.scratch / "cold.json")}
        self.cold = self.project.connect(["--no-warm", *flags, "--", *self.command])
        self.project.env = env
        self.compare()

    def compare(self):
        warm, cold = text(self.warm, "seen"), text(self.cold, "seen")
        assert warm == cold and f"save {self.saves}" in warm, f"\nwarm: {warm}\ncold: {cold}"

    def await_spare(self):
        return await_spare(self.project, int(text(self.warm, "pid")))

    def save(self, head=None, cold=None, before=lambda: None):
        """`cold` is part of the reason for which the start must be cold."""
        self.await_spare()
        before()
        self.write(self.head if head is None else head)
        self.compare()
        state = self.await_spare()
        start = state["lastStart"]
        assert start["warm"] if cold is None else cold in (start["whyCold"] or ""), (self.head, state)
        assert state["errors"] == 0, state


def await_spare(project, server):
    """The state, once `server` is the serving child and its spare is ready or known to be impossible."""

    def is_settled(state):
        # The server may be a child of the process that the proxy started.
        is_current = state["childPid"] == os.getpgid(server) and state["state"] in ("serving", "stale")
        return is_current and state["spare"].startswith(("ready", "none,"))

    return project.expect_state(is_settled)


def edits(command, project, path=None):
    pair = Pair(project, command, path)
    both = pair.imports("first", "second")
    pair.start(both)
    pair.save()
    pair.save(pair.imports("first"), cold="imports changed")
    pair.save(both, cold="imports changed" if pair.is_python else None)
    pair.save(pair.imports("second", "first"), cold="imports changed")
    pair.save(pair.module("inner", pair.imports("second")) + pair.imports("first"))
    pair.save(before=partial(pair.install, "first", version="22"), cold="packages changed")
    pair.save()
    pair.warm.close()
    pair.cold.close()
    project.expect_gone()


def statements_before_an_import(command, project, path=None):
    pair = Pair(project, command, path)
    plain = pair.imports("first")
    pair.start(plain)
    # Only a script's statements can be rehearsed. An ES module that sets a variable ends the harmless part.
    is_rehearsed = pair.words is not JAVASCRIPT
    pair.save(pair.module("setup", pair.words["set"].format("on")) + plain, cold="changed")
    assert pair.await_spare()["spareEndsAt"].startswith("server" if is_rehearsed else "setup.mjs")
    pair.save()
    pair.save(
        before=partial(pair.module, "setup", "\n" + pair.words["chdir"]), cold="changed" if is_rehearsed else None
    )
    assert re.search(r"imports before setup\.(py:2|cjs:2|mjs),", run(project, project.binary, "status"))
    pair.save()


def what_node_remembers_of_the_project(path, project):
    """It keeps the text of a file that is re-exported, and where each link leads."""

    def say(file, word):
        project.write(file, f"(globalThis.imports ??= []).push('{word}');")

    def link(target):
        (project.folder / "link.mjs").unlink(missing_ok=True)
        (project.folder / "link.mjs").symlink_to(target)

    pair = Pair(project, NODE, path)
    project.write("index.cjs", "module.exports = { ...require('./inner.cjs') };")
    for name in ("inner.cjs", "a.mjs", "b.mjs"):
        say(name, name)
    link("a.mjs")
    pair.start(pair.imports("first", "./index.cjs", "./link.mjs"))
    pair.save(before=partial(say, "inner.cjs", "edited"))
    pair.save(before=partial(say, "a.mjs", "edited"))
    pair.save(before=partial(link, "b.mjs"), cold="had used changed")


def a_cache_that_a_loader_fills(project):
    pair = Pair(project, ["tsx", "server.ts"], CURRENT_NODE)
    project.write("package.json", "{}")
    pair.start(pair.imports("first"))
    pair.save()
    pair.save()


def a_package_that_sets_a_variable(command, project):
    pair = Pair(project, command)
    pair.install("first", code=pair.words["set"].format("from a package"))
    pair.start(pair.imports("first", "second"))
    pair.save()
    copy = "import os; os.environ.get('MODE') and exit()" if pair.is_python else "process.env.MODE && process.exit()"
    pair.save(pair.module("early", copy) + pair.head, cold="imports changed")


def what_the_launcher_reads(command, project):
    pair = Pair(project, command)
    project.write(".env", "MODE=one")
    pair.start(pair.imports("first"), flags=["--watch", pair.script])
    pair.save()
    pair.save(before=partial(project.write, ".env", "MODE=three"), cold=".env")


def a_file_that_a_package_reads(command, project):
    pair = Pair(project, command)
    read = "sys.imports.append(open('a.txt').read())", "imports.push(require('fs').readFileSync('a.txt', 'utf8'))"
    pair.install("first", code=read[not pair.is_python])
    project.write("a.txt", "one")
    pair.start(pair.imports("first"), flags=["--watch", pair.script])
    pair.save()
    pair.save(before=partial(project.write, "a.txt", "three"), cold="had used changed")


def a_package_that_loads_the_project(command, project):
    """The project's code must run once for each start, and never in a spare."""
    pair = Pair(project, command)
    project.write("plugin.py", "open('runs', 'a').write('.')")
    project.write("plugin.cjs", "require('fs').appendFileSync('runs', '.')")
    pair.install("first", code=pair.imports("plugin") if pair.is_python else "require('../../plugin.cjs')")
    pair.start(pair.imports("first"))
    assert "loads the project's code" in pair.await_spare()["spare"]
    assert (project.folder / "runs").read_text() == ".."


def a_package_that_takes_a_port_or_lock(command, project):
    pair = Pair(project, command)
    lock = "import fcntl; lock = open(f'{os.getpid()}.pid', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)"
    pair.install("first", code=lock if pair.is_python else "require('net').createServer().listen(0, '127.0.0.1')")
    pair.start(pair.imports("first"))
    assert "a port or a lock" in pair.await_spare()["spare"]


def a_new_file_that_hides_a_package(project):
    pair = Pair(project, VENV)
    pair.start(pair.imports("first"))
    pair.save(before=partial(project.write, "first.py", ""), cold="changed")


def a_new_file_that_a_package_has_looked_for(project):
    pair = Pair(project, VENV)
    pair.install("first", code="try: import local\nexcept ImportError: pass")
    pair.start(pair.imports("first"))
    pair.save(before=partial(project.write, "local.py", ""), cold="changed")


def folders_with_no_init_file(project):
    pair, names = Pair(project, VENV), [f"app.part{number}.tools" for number in range(20)]
    for name in ("app.__init__", *names):
        project.write(name.replace(".", "/") + ".py", "")
    pair.start(pair.imports(*names, "first"))
    pair.save()


def a_spare_that_is_lost(command, project):
    pair = Pair(project, command)
    pair.start(pair.imports("first"))

    def kill():
        os.kill(pair.await_spare()["sparePids"][0], signal.SIGKILL)
        project.expect_state(lambda state: "exited" in state["spare"])

    pair.save(before=kill, cold="exited")
    pair.save(before=lambda: os.kill(pair.await_spare()["sparePids"][0], signal.SIGSTOP), cold="did not respond")
    pair.await_spare()
    pair.install("first", code=pair.words["fail"])
    pair.write(pair.head)
    for client in (pair.warm, pair.cold):
        assert "broken" in json.dumps(client.call("seen"))


def restarts_and_broken_edits(command, project):
    pair = Pair(project, command)
    pair.start(pair.imports("first"))
    pair.cold.close()
    pair.await_spare()
    assert project.stderr.read_text().count("importing") == 2, "a waiting spare's output was logged"
    text(pair.warm, "reload_server")
    assert "asked" in pair.await_spare()["lastStart"]["whyCold"]
    good = pair.head
    pair.write(good + pair.module("broken", pair.words["fail"]))
    note = json.dumps(pair.warm.call("seen"))
    assert "broken" in note and "mcp_reload_warm" not in note, note
    pair.await_spare()
    pair.write(good)
    assert pair.await_spare()["lastStart"]["warm"]
    assert re.search("last start +warm, ", run(project, project.binary, "status"))
    os.kill(pair.await_spare()["proxyPid"], signal.SIGKILL)
    pair.warm.process.stdin.close()
    project.expect_gone()


def a_build(project):
    pair = Pair(project, ["node", "dist/server.mjs"])
    pair.script = "server.mjs"
    pair.write(pair.imports("first"))
    client = project.connect(["--warm", "--build", "rm -rf dist; mkdir dist; cp *.mjs dist", "--", *pair.command])
    await_spare(project, int(text(client, "pid")))
    pair.write(pair.head)
    assert "save 2" in text(client, "seen")
    assert await_spare(project, int(text(client, "pid")))["lastStart"]["warm"]


def no_spare(command, reason, project):
    pair = Pair(project, command)
    pair.start("")
    pair.save(cold=reason)
    assert reason in run(project, project.binary, "status")


def by_default(project):
    pair = Pair(project, VENV)
    pair.install("first", code="import time; time.sleep(0.3)")
    pair.write(pair.imports("first"))
    client = project.connect(["--", *VENV])
    text(client, "pid")
    assert "spare" not in project.expect_state(lambda state: state["state"] == "serving")
    for is_warm in (False, True):
        pair.write(pair.head)
        project.expect_state(lambda state, reloads=pair.saves - 1: state["reloads"] == reloads and "spare" in state)
        assert await_spare(project, int(text(client, "pid")))["lastStart"]["warm"] == is_warm


def a_package_with_an_entry_point(command, project):
    pair = Pair(project, command)
    project.write("app/__init__.py", '"""The app."""\nfrom .names import NAME')
    project.write("app/names.py", "NAME = 'app'")
    project.write("app/__main__.py", "from app import server")
    project.write(".venv/bin/serve", f"#!{project.folder}/{VENV[0]}\nfrom app.server import seen")
    (project.folder / ".venv/bin/serve").chmod(0o755)
    (pair.packages / "app.pth").write_text(str(project.folder))
    pair.script = "app/server.py"
    pair.start(pair.imports("first"))
    pair.save()
    pair.save(before=partial(project.write, "app/names.py", "NAME = 'other'"))


def a_syntax_error_and_its_fix(project):
    pair = Pair(project, VENV)
    pair.start(pair.imports("first"))
    pair.cold.close()
    pair.await_spare()
    pair.write(pair.imports("first") + "def broken(:")
    assert "SyntaxError" in json.dumps(pair.warm.call("seen"))
    assert pair.await_spare()["spareEndsAt"] == "server.py:2"
    pair.write(pair.imports("first"))
    assert pair.await_spare()["lastStart"]["warm"]


HTTP = """
import sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("http", log_level="WARNING")
server.tool(name="version", structured_output=False)(lambda: "v0")
server.tool(name="pid", structured_output=False)(lambda: str(__import__("os").getpid()))
server.run("streamable-http", port=int(sys.argv[1]))
"""


def http(is_fixed, project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1]) if is_fixed else "{port}"
    project.server, project.source = "server.py", HTTP
    project.edit("v0")
    url = f"http://127.0.0.1:{port}/mcp"
    client = project.connect(["--warm", "--url", url, "--", interpreter("py2"), "server.py", port])
    await_spare(project, int(text(client, "pid")))
    project.edit("v1")
    expect_answer(client.call("version"), "v1")
    project.expect_state(lambda state: state["reloads"] == 1 and state["lastStart"]["warm"])
    client.close()
    project.expect_gone()


def an_sdk_server(template, command, project):
    project.add_server(template, command[-1])
    client = project.connect(["--warm", "--", *command])
    for reloads in (1, 2):
        project.expect_state(lambda state: state["spare"] == "ready")
        project.edit(f"v{reloads}")
        expect_answer(client.call("version"), f"v{reloads}")
        state = project.expect_state(lambda state, reloads=reloads: state["reloads"] == reloads)
        assert state["lastStart"]["warm"], state


VENV = [".venv/bin/python", "server.py"]
NODE = ["node", "server.mjs"]
REQUIRE = ["node", "server.cjs"]

if __name__ == "__main__":
    on_both = [
        a_package_that_sets_a_variable,
        a_file_that_a_package_reads,
        a_package_that_loads_the_project,
        a_package_that_takes_a_port_or_lock,
        a_spare_that_is_lost,
        restarts_and_broken_edits,
    ]
    main(
        {
            "edits: python": partial(edits, VENV),
            "edits: python -m": partial(edits, [VENV[0], "-m", "server"]),
            "edits: uv run": partial(edits, ["uv", "run", "server.py"]),
            "edits: node 20": partial(edits, NODE),
            "edits: require": partial(edits, REQUIRE),
            "edits: current node": partial(edits, NODE, path=CURRENT_NODE),
            "edits: npx tsx": partial(edits, ["npx", "tsx", "server.ts"]),
            "edits: npm start": partial(edits, ["npm", "start", "--silent"]),
            "statements: python": partial(statements_before_an_import, VENV),
            "statements: node 20": partial(statements_before_an_import, NODE),
            "statements: require": partial(statements_before_an_import, REQUIRE, path=CURRENT_NODE),
            **{
                f"{case.__name__.replace('_', ' ')}: {name}": partial(case, command)
                for case in on_both
                for name, command in (("python", VENV), ("node", NODE))
            },
            "an env file: uv": partial(what_the_launcher_reads, ["uv", "run", "--env-file", ".env", "server.py"]),
            "an env file: node": partial(what_the_launcher_reads, ["node", "--env-file=.env", "server.mjs"]),
            "what node 20 remembers": partial(what_node_remembers_of_the_project, None),
            "what the current node remembers": partial(what_node_remembers_of_the_project, CURRENT_NODE),
            "a cache that a loader fills": a_cache_that_a_loader_fills,
            "a new file that hides a package": a_new_file_that_hides_a_package,
            "a new file that a package has looked for": a_new_file_that_a_package_has_looked_for,
            "folders with no __init__.py": folders_with_no_init_file,
            "no spare: bun": partial(no_spare, ["bun", "server.mjs"], "Python or Node"),
            "no spare: a step first": partial(no_spare, ["sh", "-c", "true && node server.mjs", "sh"], "first"),
            "a build": a_build,
            "by default": by_default,
            "a package: -m": partial(a_package_with_an_entry_point, [VENV[0], "-m", "app"]),
            "a package: a console script": partial(a_package_with_an_entry_point, [".venv/bin/serve"]),
            "a syntax error and its fix": a_syntax_error_and_its_fix,
            "no spare: a debugger": partial(no_spare, ["node", "--inspect=127.0.0.1:0", "server.mjs"], "debugger"),
            "http on any port": partial(http, False),
            "http on a fixed port": partial(http, True),
            "the Python SDK": partial(an_sdk_server, "py2.py", [interpreter("py2"), "server.py"]),
            "the TypeScript SDK": partial(an_sdk_server, "ts1.mjs", ["node", "server.mjs"]),
        }
    )
