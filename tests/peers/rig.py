"""Scratch projects, official SDK clients to steer, and the runner that the suites share."""

import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
SDKS = HERE.parents[1] / "target/peers/sdks"
PATIENCE = 60


def interpreter(sdk):
    return "node" if sdk.startswith("ts") else str(SDKS / sdk / "bin/python")


def wait_until(condition, complaint):
    deadline = time.monotonic() + PATIENCE / 4
    while not condition():
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.02)


class Project:
    """A folder with one server in it, and a home and a temporary folder of its own."""

    def __init__(self, binary):
        self.binary = binary
        self.scratch = Path(tempfile.mkdtemp(prefix="mcp-reload-peers-"))
        self.folder = self.scratch / "project"
        self.folder.mkdir()
        (self.scratch / "node_modules").symlink_to(SDKS / "node_modules")
        self.stderr = self.scratch / "stderr"
        self.stderr.touch()
        self.state = self.scratch / "reload.json"
        # Cases run side by side, and one release of tsx deletes what another has cached there.
        (self.scratch / "tmp").mkdir()
        self.env = {
            "HOME": str(self.scratch),
            "TMPDIR": str(self.scratch / "tmp"),
            "LOG_MCP_RELOAD_FILE": str(self.state),
            "PATH": f"{SDKS / 'uv/bin'}:{os.environ['PATH']}",
        }
        self.clients = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def add_server(self, template, name):
        self.server, self.source = name, (HERE / "servers" / template).read_text()
        self.edit("v0")

    def edit(self, version, first_line=""):
        self.write(self.server, first_line + "\n" + self.source.replace('"v0"', f'"{version}"'))

    def connect(self, args, sdk="ts1", mode="legacy"):
        self.clients.append(Client(self, args, sdk, mode))
        return self.clients[-1]

    def processes(self):
        """The command of each live process that this project started, by pid. They all have its home."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"HOME={self.scratch}".encode() in (process / "environ").read_bytes().split(b"\0"):
                    found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
        return found

    def expect_state(self, condition):
        def read():
            return json.loads(self.state.read_text())

        wait_until(lambda: self.state.exists() and condition(read()), lambda: f"the state is {read()}")
        return read()

    def expect_gone(self, pids=None):
        def left():
            return {pid: command for pid, command in self.processes().items() if pids is None or pid in pids}

        wait_until(lambda: not left(), lambda: f"left running: {left()}")

    def remove(self):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for client in self.clients:
            client.process.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)


class Client:
    """A script from clients/, connected to `mcp-reload ARGS`.

    Each line to it is `[order, value]`: list, call or answer. Each line from it is `[event, value]`: connected, reply,
    question, tools_changed, or a complaint from its SDK. It closes its connection when its input ends.
    """

    def __init__(self, project, args, sdk, mode):
        # Node looks for packages above the script, so the script goes beside them.
        script = shutil.copy(HERE / "clients" / ("ts.mjs" if sdk.startswith("ts") else "py.py"), project.scratch)
        setup = {"sdk": sdk, "mode": mode, "command": project.binary, "args": args, "env": project.env}
        with project.stderr.open("a") as stderr:
            self.process = subprocess.Popen(
                [interpreter(sdk), script, json.dumps(setup)],
                cwd=project.folder,
                env=project.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
        self.events = defaultdict(queue.Queue)
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()
        self.era = self.expect("connected")

    def _read(self):
        for line in self.process.stdout:
            event, value = json.loads(line)
            self.events[event].put(value)

    def send(self, order, value=None):
        print(json.dumps([order, value]), file=self.process.stdin, flush=True)

    def expect(self, event):
        for _ in range(PATIENCE):
            with suppress(queue.Empty):
                return self.events[event].get(timeout=1)
            assert self.reader.is_alive(), f"the client ended before {event!r}"
        raise AssertionError(f"no {event!r} within {PATIENCE} s")

    def tools(self):
        self.send("list")
        reply = self.expect("reply")
        assert "tools" in reply, reply
        return {tool["name"]: tool for tool in reply["tools"]}

    def call(self, tool):
        self.send("call", tool)
        return self.expect("reply")

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0, "the client failed"
        self.reader.join(PATIENCE)
        assert self.events["complaint"].empty(), list(self.events["complaint"].queue)


def expect_answer(reply, text, notice=None):
    """The server's own content comes first and unchanged, and what follows it matches `notice`."""
    assert "content" in reply and not reply.get("isError"), reply
    answer, *rest = reply["content"]
    assert answer["text"] == text, f"expected {text!r}: {reply}"
    assert notice is None or re.search(notice, json.dumps(rest)), f"no notice of {notice!r}: {reply}"


def main(cases):
    """Run each case, a function of a project, whose name contains the second argument."""
    binary, wanted = os.path.abspath(sys.argv[1]), "".join(sys.argv[2:3])

    def run(name):
        project = Project(binary)
        try:
            cases[name](project)
            print(f"ok   {name}\n", end="")
            return True
        except Exception:
            print(f"FAIL {name}\n{traceback.format_exc()}--- stderr\n{project.stderr.read_text()[-3000:]}\n", end="")
            return False
        finally:
            project.remove()

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(run, [name for name in cases if wanted in name]))
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    sys.exit(not all(outcomes))
