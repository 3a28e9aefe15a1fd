"""A reload leaves the data of a real Python or Node server as a plain restart would.

Usage: handover.py BINARY [FILTER], once `run` has installed the SDKs.
"""

import sys
from functools import partial

from loaded import CURRENT_NODE, add_probe, text
from rig import expect_answer, interpreter, main

PYTHON_SDK = """
import contextlib, json, pathlib
from mcp.server.mcpserver import MCPServer

store, items = pathlib.Path("store.json"), []

@contextlib.asynccontextmanager
async def lifespan(_):
    items.extend(json.loads(store.read_text()) if store.exists() else [])
    try:
        yield
    finally:
        store.write_text(json.dumps(items))

server = MCPServer("store", lifespan=lifespan)

@server.tool()
def add():
    items.append("v0")
    return " ".join(items)

server.run(%s)
"""
ON_HTTP = '"streamable-http", port=int(__import__("os").environ["PORT"])'

NODE_SDK = """
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

const items = existsSync("store.json") ? JSON.parse(readFileSync("store.json")) : [];
process.on("exit", () => writeFileSync("store.json", JSON.stringify(items)));
const server = new McpServer({ name: "store", version: "1" });
server.registerTool("add", {}, () => (items.push("v0"), { content: [{ type: "text", text: items.join(" ") }] }));
await server.connect(new StdioServerTransport());
"""

FIRST_USE = """
import atexit, functools, json, os, probe, time

@functools.cache
def items():
    loaded = json.load(open("store.json")) if os.path.exists("store.json") else []
    atexit.register(lambda: time.sleep(0.3) or json.dump(loaded, open("store.json", "w")))
    return loaded

probe.serve(add=lambda: items().append("v0") or " ".join(items()))
"""

PYTHON_SQLITE = """
import atexit, probe, sqlite3

def run(*query):
    database = sqlite3.connect("store")
    with database:
        database.execute("create table if not exists items (name)")
        rows = database.execute(*query).fetchall()
    database.close()
    return rows

items = [name for name, in run("select name from items")]
atexit.register(run, "insert into items values (?)", ["v0"])
probe.serve(add=lambda: " ".join([*items, "v0"]))
"""

NODE_SQLITE = """
import { DatabaseSync } from "node:sqlite";
import { serve } from "./probe.mjs";

function use(action) {
  const database = new DatabaseSync("store");
  database.exec("create table if not exists items (name)");
  return [action(database), database.close()][0];
}

const items = use((it) => it.prepare("select name from items").all()).map(({ name }) => name);
process.on("exit", () => use((it) => it.prepare("insert into items values (?)").run("v0")));
serve({ add: () => [...items, "v0"].join(" ") });
"""

BUN_SQLITE = NODE_SQLITE.replace('{ DatabaseSync } from "node:', '{ Database as DatabaseSync } from "bun:')


def begin(project, source, command, flags=()):
    add_probe(project)
    project.write("package.json", "{}")
    project.server, project.source = command[-1], source
    project.edit("v0")
    return project.connect([*flags, "--", *command])


def last_reload(project, count):
    return project.expect_state(lambda state: state["reloads"] == count)["lastReload"]


def nothing_is_lost(source, command, flags, project):
    client = begin(project, source, command, flags)
    expect_answer(client.call("add"), "v0")
    for version, expected in (("v1", "v0 v1"), ("v2", "v0 v1 v2")):
        project.edit("broken", "(")
        project.expect_state(lambda state: state["state"] == "stale")
        if "--warm" in flags:
            project.expect_state(lambda state: state["spare"] == "ready")
        project.edit(version)
        expect_answer(client.call("add"), expected)


def an_sdk_server_with_no_data_waits_for_nothing(template, command, project):
    project.add_server(template, command[-1])
    project.write(".env", "")
    client = project.connect(["--", *command])
    project.edit("v1")
    expect_answer(client.call("version"), "v1")
    told = last_reload(project, 1)
    assert (told["oldExitMs"], told["whyStartedTwice"]) == (0, None), told


def files_that_the_old_server_leaves_alone_cost_no_second_start(project):
    source = """
import atexit, json, os, probe
settings = json.load(open("settings.json"))
json.dump(settings, open("settings.json", "w"))
os.makedirs("cache", exist_ok=True)
os.listdir("cache"), os.path.exists("local.json")
log = open("server.log", "w")
atexit.register(lambda: print("bye", file=log, flush=True))
probe.serve(version=lambda: "v0")
"""
    project.write("settings.json", "{}")
    client = begin(project, source, [sys.executable, "server.py"])
    for count in (1, 2):
        project.edit(f"v{count}")
        expect_answer(client.call("version"), f"v{count}")
        assert last_reload(project, count)["whyStartedTwice"] is None


def a_folder_that_the_old_server_removes_is_made_again(project):
    source = """
import atexit, os, probe, shutil
if not os.path.isdir("work"):
    os.mkdir("work")
atexit.register(shutil.rmtree, "work")
probe.serve(version=lambda: "v0")
"""
    client = begin(project, source, [sys.executable, "server.py"])
    project.edit("v1")
    expect_answer(client.call("version"), "v1")
    assert "work changed" in last_reload(project, 1)["whyStartedTwice"]
    assert (project.folder / "work").is_dir()


def a_lock_file_gets_a_start_alone_and_a_killed_start_leaves_none(project):
    guard = "import atexit, os, sys; os.path.exists('a.lock') and sys.exit('no'); open('a.lock', 'x').close()"
    guard += "; atexit.register(os.remove, 'a.lock')"
    client = begin(project, 'import probe\nprobe.serve(version=lambda: "v0")', [sys.executable, "server.py"])
    project.edit("v1", guard + "; 1 / 0")
    expect_answer(client.call("version"), "v0")
    project.edit("v2", guard + "; print('waits', file=sys.stderr); import time; time.sleep(600)")
    project.expect_state(lambda _: "waits" in project.stderr.read_text())
    for version in ("v3", "v4"):
        project.edit(version, guard)
        expect_answer(client.call("version"), version)


def an_edit_is_not_undone_by_the_reload_that_it_causes(project):
    source = """
import atexit, probe
text = open("settings.txt").read().strip()
atexit.register(lambda: open("settings.txt", "w").write(text))
probe.serve(settings=lambda: text)
"""
    project.write("settings.txt", "old\n")
    client = begin(project, source, [sys.executable, "server.py"])
    assert text(client, "settings") == "old"
    project.write("settings.txt", "new")
    reply = client.call("settings")
    expect_answer(reply, "new")
    assert "Not reloaded" not in str(reply), reply


PYTHON = [interpreter("py2"), "server.py"]
NODE = ["node", "server.mjs"]
SAVERS = {
    "the Python SDK": (PYTHON_SDK % "", PYTHON, []),
    "the Python SDK, warm": (PYTHON_SDK % "", PYTHON, ["--warm"]),
    "the Python SDK on HTTP": (PYTHON_SDK % ON_HTTP, PYTHON, ["--url", "http://127.0.0.1:{port}/mcp"]),
    "the Python SDK with no report": (PYTHON_SDK % "", PYTHON, ["--no-preload"]),
    "the TypeScript SDK": (NODE_SDK, NODE, []),
    "the TypeScript SDK, warm": (NODE_SDK, NODE, ["--warm"]),
    "data that is loaded on first use": (FIRST_USE, PYTHON, []),
    "data in a web page": (NODE_SDK.replace("store.json", "store.html"), NODE, []),
    "SQLite in Bun": (BUN_SQLITE, ["bun", "server.mjs"], []),
    "SQLite in Python": (PYTHON_SQLITE, PYTHON, []),
    "SQLite in Node": (NODE_SQLITE, [str(CURRENT_NODE / "node"), "server.mjs"], []),
}

if __name__ == "__main__":
    main(
        {
            **{f"nothing is lost: {name}": partial(nothing_is_lost, *setup) for name, setup in SAVERS.items()},
            "no data in Python": partial(an_sdk_server_with_no_data_waits_for_nothing, "py2.py", PYTHON),
            "no data in Node": partial(an_sdk_server_with_no_data_waits_for_nothing, "ts1.mjs", NODE),
            "files that are left alone": files_that_the_old_server_leaves_alone_cost_no_second_start,
            "a folder that is removed": a_folder_that_the_old_server_removes_is_made_again,
            "a lock file": a_lock_file_gets_a_start_alone_and_a_killed_start_leaves_none,
            "an edit to a saved file": an_edit_is_not_undone_by_the_reload_that_it_causes,
        }
    )
