#!/usr/bin/env python3
"""Records a real dev server, with no proxy, as scripts for the judge's simulator (Linux).

Usage: dev_record.py NAME [FOLDER]
NAME is a project in dev_projects.py. FOLDER has the `node_modules` and `venv` that it needs: by default those that
dev_servers.py installs. It writes a start, a good edit, a break and its fix to tests/fixtures/captures/edits/NAME.txt,
and a broken start and its fix to NAME-broken.txt.
"""

import http.client
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from dev_projects import FRAMEWORKS, RECORDED
from dev_servers import INSTALLED, Project

CAPTURES = Path(__file__).resolve().parents[1] / "fixtures/captures/edits"
COLOUR = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|\][^\x07\x1b]*(\x07|\x1b\\)|c)")
REQUEST_LINE = re.compile(r"\bGET\b.* [1-5]\d\d\b")
LIBRARY_FRAME = re.compile(r"node_modules|node:|site-packages|lib/python|<frozen|┃")
# Of a long burst of lines, those past this many are kept only if they may matter.
MAX_BURST = 12
TELLING = re.compile(r"(?i)error|fail|exit|compiled|succe|serving|watching|\.py\b")


class Recording:
    """The steps of one run, each with its time."""

    def __init__(self, project, tools):
        self.project, self.tools = project, tools
        self.steps, self.is_over = [], False
        self.last_step = time.monotonic()
        # What has to be seen next, and the verdict that is right from then on.
        self.version = self.error = self.verdict = None
        self.has_answered = False
        self.expected_since = self.last_line = self.last_step
        self.process = subprocess.Popen(
            project.framework.line.replace("{port}", str(project.port)).split(),
            cwd=project.folder,
            env={**project.env, **project.framework.env, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.add("http hang", "wait")
        for job in (self.read_output, self.watch_tree, self.ask_page):
            threading.Thread(target=job, daemon=True).start()

    def add(self, *steps, at=None):
        self.last_step = time.monotonic()
        self.steps += [(at or self.last_step, step) for step in steps]

    def reach_verdict(self, at=None):
        self.add(f"due {self.verdict}", at=at)
        self.version = self.error = self.verdict = None
        self.has_answered = False

    def read_output(self):
        has_request_line, is_library, burst, last = False, False, [], 0
        for raw in self.process.stdout:
            line = COLOUR.sub("", raw.decode(errors="replace")).rstrip().split("\r")[-1]
            for path in (self.project.folder, self.tools, self.project.home.name):
                line = line.replace(str(path), "/app")
            line = line.replace(sys.base_prefix, "/usr").replace(str(self.project.port), "4310")
            line = re.sub(r"https://[\w.-]+", "https://docs.invalid", line)
            line = line.replace(platform.platform(), "Linux").replace(self.project.folder.name, "app")
            line = re.sub(r"PIN: [\d-]+", "PIN: 000-000-000", line)[:160].rstrip()
            # A Python frame goes on in the lines that are indented further.
            goes_on = is_library and line.startswith("    ") and "Error" not in line
            is_library = goes_on or bool(LIBRARY_FRAME.search(line))
            burst, last = burst if time.monotonic() < last + 0.3 else [], time.monotonic()
            is_surplus = len(burst) >= MAX_BURST and (line in burst or not TELLING.search(line))
            if REQUEST_LINE.search(line):
                if not has_request_line:
                    self.add(f"echo {line}")
                has_request_line = True
            elif line and not is_library and not is_surplus:
                burst.append(line)
                self.last_line = time.monotonic()
                if (
                    self.error
                    and self.verdict != "ready"
                    and re.search(r"(?i)error|traceback|exception|failed|invalid", line)
                ):
                    self.reach_verdict()
                self.add(f"| {line}")

    def tree(self):
        """The CPU ticks of each living process of the run."""
        found = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getsid(pid) == self.process.pid:
                    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                    if fields[0] != "Z":
                        found[pid] = int(fields[11]) + int(fields[12])
        return found

    def watch_tree(self):
        numbers, alive, held = {self.process.pid: 1}, {self.process.pid}, {}
        ticks, counted, was_busy = {}, time.monotonic(), False
        while not self.is_over:
            tree = self.tree()
            if self.process.pid not in tree:
                return self.add("end")
            sockets = listeners(tree)
            for pid in sorted(tree.keys() - alive):
                self.add(f"spawn {numbers.setdefault(pid, len(numbers) + 1)}")
            for pid in sorted(alive - tree.keys()):
                self.add(f"exit {numbers[pid]}")
            for key in held.keys() - sockets.keys():
                self.add(f"close {self.shown_port(key)}")
            for key, holders in sockets.items():
                if joined := holders - held.get(key, set()):
                    self.add(f"listen {self.shown_port(key)} {' '.join(str(numbers[pid]) for pid in sorted(joined))}")
            alive, held = set(tree), sockets
            if (span := time.monotonic() - counted) >= 0.5:
                is_busy = sum(used - ticks.get(pid, 0) for pid, used in tree.items()) / span >= 15
                if is_busy != was_busy:
                    self.add("busy" if is_busy else "idle", at=counted)
                ticks, counted, was_busy = tree, time.monotonic(), is_busy
            time.sleep(0.02)

    def shown_port(self, key):
        return 4310 if key[0] == self.project.port else key[0]

    def get(self, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self.project.port, timeout=120)) as connection:
            connection.request("GET", path, headers={"Accept": "text/html,*/*" if path == "/" else "*/*"})
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")

    def ask_page(self):
        framework, bodies, last, answered = self.project.framework, {}, "http hang", 0
        while not self.is_over:
            time.sleep(0.1)
            # Requests must not make an idle server look busy, nor repeat a broken page's error before a fix is noticed.
            is_noticed = self.version and (
                self.last_line > self.expected_since or time.monotonic() > self.expected_since + 1.2
            )
            if (self.has_answered and not self.verdict) or (last.startswith("http 500") and not is_noticed):
                continue
            # A change has come since the last request, if at all, and the page is taken to hang from then on.
            since = max(answered, time.monotonic() - 0.15, self.expected_since)
            try:
                status, body = self.get("/")
                module_status, shown = self.get(framework.module) if framework.module else (status, body)
            except (OSError, http.client.HTTPException):
                continue
            if framework.compiles_module:
                status, body = max(status, module_status), body + shown
            # The digest is the version that the page shows, or else a number for its text.
            version = re.search(r"\bv(\d)\b(?!\.)", body)
            digest = 9 if status >= 500 else version[1] if version else bodies.setdefault(body, len(bodies) + 10)
            answered = time.monotonic()
            if self.version and status == 200 and re.search(rf"\b{self.version}\b(?!\.)", shown):
                self.reach_verdict(since if framework.module and not framework.compiles_module else None)
            elif self.error and status == 500:
                self.reach_verdict()
            if last != (step := f"http {status} {digest}"):
                self.add("http hang", at=since)
                self.add(last := step)
            self.has_answered = True

    def expect(self, verdict, version=None):
        """Waits for the truth, and then for the server to settle."""
        self.verdict, self.version, self.error = verdict, version, not version
        self.expected_since = time.monotonic()
        deadline = self.expected_since + 120
        while (self.verdict or time.monotonic() < self.last_step + 4) and time.monotonic() < deadline:
            if self.process.poll() is not None:
                return time.sleep(0.5)
            time.sleep(0.1)
        if self.verdict:
            sys.exit(f"It did not come to be {verdict}")
        self.add(f"is {verdict}")

    def edit(self, version=None):
        if self.process.poll() is not None:
            return
        self.project.save(version) if version else self.project.break_source()
        self.add("edit", "rebuild")
        self.expect("ready" if version else f"failed ... {self.project.framework.error}", version)

    def finish(self, file):
        self.is_over, steps = True, sorted(self.steps, key=lambda step: step[0])
        for pid in self.tree():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
        lines, clock = [f"# {self.project.framework.line.replace('{port}', '4310')}", ""], steps[0][0]
        for at, step in steps:
            if pause := int((at - clock) * 100) * 10:
                lines.append(f"+{pause}")
                clock += pause / 1000
            lines += ["", step] if step == "edit" else [step]
        (CAPTURES / file).write_text("\n".join(lines) + "\n")


def listeners(pids):
    """The holders of each listening socket of these processes, by its port and inode."""
    holders = {}
    for pid in pids:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    holders.setdefault(os.readlink(descriptor), set()).add(pid)
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
    own = [row for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in holders]
    return {(int(row[1].split(":")[1], 16), row[9]): holders[f"socket:[{row[9]}]"] for row in own}


def record(name, tools, is_broken):
    framework = (FRAMEWORKS | RECORDED)[name]
    with tempfile.TemporaryDirectory(dir=tools, ignore_cleanup_errors=True) as folder:
        project = Project(None, framework, folder, tools)
        if is_broken:
            project.break_source()
        recording = Recording(project, tools)
        try:
            if is_broken:
                recording.expect(framework.when_broken["status"])
            else:
                recording.expect("ready", "v0")
                recording.edit("v1")
                recording.edit()
            recording.edit("v2")
        finally:
            recording.finish(f"{name}-broken.txt" if is_broken else f"{name}.txt")
            project.home.cleanup()


if __name__ == "__main__":
    for is_broken in (False, True):
        record(sys.argv[1], Path(sys.argv[2]).resolve() if sys.argv[2:] else INSTALLED, is_broken)
