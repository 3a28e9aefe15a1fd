"""Shows that an installed mcp-reload reloads a server, and leaves nothing behind however it is stopped.

Usage: try_install.py [--close-input] COMMAND [ARGS...]    (Linux)
"""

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

SERVER = """
import json, os, sys, time
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {}},
            "tools/list": {"tools": []},
            "tools/call": {"content": [{"type": "text", "text": f"VERSION {os.getpid()} {os.getppid()}"}]},
        }[request["method"]]
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
time.sleep(60)
"""
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "try", "version": "1"}}


def session(command: list[str], home: Path, stop: signal.Signals, close_input: bool) -> None:
    server = home / "project/server.py"
    server.parent.mkdir()
    server.write_text(SERVER.replace("VERSION", "old"))
    env = {**os.environ, "HOME": str(home)}
    # Claude Code gives its servers sockets, signals its direct child alone, and does not close them first.
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    with ours, ours.makefile("rw") as stream:
        argv = [*command, "--", sys.executable, str(server)]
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
        server.write_text(SERVER.replace("VERSION", "new"))
        version, *pids = request(3, "tools/call", {"name": "version"})
        assert version == "new", "the edit was not picked up"

        server.write_text("raise RuntimeError('broken on purpose')")
        event = json.dumps({"hook_event_name": "PostToolBatch"})
        hook = subprocess.run([*command, "hook"], input=event, env=env, stdout=subprocess.PIPE, text=True, check=True)
        assert "broken on purpose" in hook.stdout, "the hook did not find the proxy"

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
    for stop in (signal.SIGINT, signal.SIGKILL):
        with tempfile.TemporaryDirectory() as home:
            session(sys.argv[1 + close_input :], Path(home), stop, close_input)
