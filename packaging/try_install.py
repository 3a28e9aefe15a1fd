"""Shows that an installed mcp-reload reloads a server, and leaves nothing behind however it is stopped.

The file that is edited lies outside the server's project, so only the preload can tell that it matters.

Usage: try_install.py [--close-input] COMMAND [ARGS...]    (Linux, with Node)
"""

import itertools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PYTHON_SERVER = """
import json, os, sys, time
sys.path.append("../lib")
from edited import version
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {}},
            "tools/list": {"tools": []},
            "tools/call": {"content": [{"type": "text", "text": f"{version} {os.getpid()} {os.getppid()}"}]},
        }[request["method"]]
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
time.sleep(60)
"""
NODE_SERVER = """
require("../lib/edited.js");
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: {} },
    "tools/list": { tools: [] },
    "tools/call": { content: [{ type: "text", text: `${version} ${process.pid} ${process.ppid}` }] },
  }[method];
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
setTimeout(() => {}, 60000);
"""
RUNTIMES = {"py": (sys.executable, PYTHON_SERVER), "js": ("node", NODE_SERVER)}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "try", "version": "1"}}


def session(command: list[str], home: Path, extension: str, stop: signal.Signals, close_input: bool) -> None:
    runtime, source = RUNTIMES[extension]
    server, edited = home / f"project/server.{extension}", home / f"lib/edited.{extension}"
    for path, text in [(server, source), (edited, "version = 'old'")]:
        path.parent.mkdir()
        path.write_text(text)
    env = {**os.environ, "HOME": str(home)}
    # Claude Code gives its servers sockets, signals its direct child alone, and does not close them first.
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    with ours, ours.makefile("rw") as stream:
        argv = [*command, "--", runtime, str(server)]
        child = subprocess.Popen(argv, cwd=server.parent, env=env, stdin=theirs.fileno(), stdout=theirs.fileno())
        theirs.close()

        def request(number: int, method: str, params: object) -> list[str]:
            """The words of the answer's text."""
            message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(message), file=stream, flush=True)
            reply = next(reply for reply in map(json.loads, stream) if reply.get("id") == number)
            return str(reply["result"].get("content", [{}])[0].get("text")).split()

        request(1, "initialize", HELLO)
        assert request(2, "tools/call", {"name": "version"})[0] == "old"
        edited.write_text("version = 'new'")
        version, *pids = request(3, "tools/call", {"name": "version"})
        assert version == "new", "the edit was not picked up"

        edited.write_text("broken_on_purpose()")
        event = json.dumps({"hook_event_name": "PostToolBatch"})
        hook = subprocess.run([*command, "hook"], input=event, env=env, stdout=subprocess.PIPE, text=True, check=True)
        assert "broken_on_purpose" in hook.stdout, "the hook did not find the proxy"

        server_and_proxy = [os.pidfd_open(int(pid)) for pid in pids]
        child.send_signal(stop)
        if close_input:
            ours.shutdown(socket.SHUT_WR)
        child.wait(10)
        deadline = time.monotonic() + 10
        for process in server_and_proxy:
            ended, _, _ = select.select([process], [], [], max(0, deadline - time.monotonic()))
            assert ended, f"a process outlived {stop.name}"


if __name__ == "__main__":
    close_input = sys.argv[1] == "--close-input"
    for extension, stop in itertools.product(RUNTIMES, (signal.SIGINT, signal.SIGKILL)):
        with tempfile.TemporaryDirectory() as home:
            session(sys.argv[1 + close_input :], Path(home), extension, stop, close_input)
