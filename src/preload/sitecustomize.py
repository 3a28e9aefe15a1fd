"""Reports to mcp-reload which files a Python server loads, reads, writes and lists.

`report.rs` describes the records. This script must print nothing, raise nothing and change no result. It imports only
what the interpreter has already loaded, and runs on Python 3.8 and later.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from mcp_reload_warm import Warm

FOLDER = os.path.dirname(__file__)
REPORT_VARIABLE = "MCP_RELOAD_REPORT"
MAX_RECORDS = 20_000
# An installer's console script is shorter than this, and only imports the real program.
MAX_CONSOLE_SCRIPT_BYTES = 1024
# Bytecode written this soon after a save may have been compiled from the text before it.
BYTECODE_DOUBT_SECONDS = 5
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
INSTALLED_PARTS = tuple(os.sep + name + os.sep for name in (*PACKAGE_FOLDERS, "node_modules"))
LIBRARY = os.path.dirname(os.__file__)
SCRIPTS = os.path.dirname(sys.executable or "") or LIBRARY
STANDARD_FOLDERS = tuple(each + os.sep for each in (LIBRARY, SCRIPTS, os.path.join(sys.base_prefix, "DLLs"), FOLDER))
# These list every folder on the import path, whatever the server wants from it.
IMPORT_MACHINERY = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport", "site")
# These start an interpreter with no audit event.
SPAWNING_MODULES = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")


class StaleBytecode(OSError):
    """Makes the importer compile the source, as it does when there is no bytecode."""


class Reporter:
    def __init__(self, report: str) -> None:
        self.report = report
        self.pid = os.getpid()
        self.seen: set[tuple[str, str]] = set()
        # A launcher's records, which matter only if it goes on to run the project's code.
        self.withheld: list[bytes] | None = []
        self.is_site_ready = False
        self.warm: Warm | None = None
        self.removed_variables: dict[str, str] = {}
        self.handlers: dict[str, Callable[..., None]] = {
            "open": self.on_open,
            "import": self.on_import,
            "cpython.run_file": self.on_run_file,
            "os.listdir": self.on_list,
            "os.scandir": self.on_list,
            "os.rename": self.on_rename,
            "os.link": self.on_link,
            "os.symlink": self.on_link,
            "os.exec": self.on_exec,
            "os.system": self.on_system,
            "os.posix_spawn": self.on_spawn,
            "os.spawn": lambda _mode, program, *_: self.on_spawn(program),
            "subprocess.Popen": self.on_popen,
            "_winapi.CreateProcess": self.on_create_process,
        }
        for event in ("os.remove", "os.mkdir", "os.rmdir", "os.truncate", "os.utime", "sqlite3.connect"):
            self.handlers[event] = self.on_write

    def install(self) -> None:
        handlers = self.handlers

        def hook(event: str, args: "tuple[Any, ...]") -> None:
            if event in handlers:
                try:
                    handlers[event](*args)
                except StaleBytecode:
                    raise
                except Exception:
                    pass

        sys.addaudithook(hook)

    def append(self, records: bytes) -> None:
        try:
            descriptor = os.open(self.report, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
            try:
                os.write(descriptor, records)
            finally:
                os.close(descriptor)
        except OSError:
            # A report with a hole must not pass for a complete one.
            os.remove(self.report)

    def send(self, kind: str, path: str = "", version: str = "-") -> None:
        record = os.fsencode(f"{kind} {self.pid} {version} {path}\0")
        if self.withheld is None:
            self.append(record)
        else:
            self.withheld.append(record)

    def is_news(self, kind: str, path: str) -> bool:
        if (kind, path) in self.seen or len(self.seen) > MAX_RECORDS:
            return False
        self.seen.add((kind, path))
        if len(self.seen) > MAX_RECORDS:
            self.send("partial")
        return True

    def record(self, use: str, path: "str | None") -> None:
        if path is None:
            return
        if use == "module" and self.warm and self.warm.is_preloading:
            self.warm.give_up("project")
        if not self.is_news(use, path):
            return
        if use == "module" and self.is_site_ready:
            self.become_server(path)
        elif use == "module" and self.warm:
            self.send("cold", "project")
        self.send(use, path, "-" if use == "write" else version_of(path))

    def become_server(self, script: str) -> None:
        """The project's code is about to run in this process, so the preload leaves the environment."""
        if self.withheld is None:
            return
        self.send("server")
        for folder in sys.path:
            if folder.endswith(PACKAGE_FOLDERS):
                self.send("packages", folder)
        records, self.withheld = self.withheld, None
        javascript = os.path.join(FOLDER, "preload.cjs")
        quoted = javascript.replace("\\", "\\\\").replace('"', '\\"')
        self.remove_from("NODE_OPTIONS", f'--require "{quoted}"', " ")
        self.remove_from("BUN_OPTIONS", f"--preload={javascript}", " ")
        self.remove_from("PYTHONPATH", FOLDER, os.pathsep)
        self.remove_from(REPORT_VARIABLE, self.report, " ")
        records.sort(key=lambda record: not record.startswith(b"server"))
        self.append(b"".join(records))
        if self.warm:
            self.warm.begin(script)

    def remove_from(self, variable: str, ours: str, separator: str) -> None:
        value = os.environ.get(variable, "")
        if ours not in value:
            return
        self.removed_variables[variable] = value
        if value == ours:
            del os.environ[variable]
            return
        for piece in (ours + separator, separator + ours, ours):
            value = value.replace(piece, "", 1)
        os.environ[variable] = value

    def on_open(self, target: object, _mode: object, flags: int) -> None:
        path = path_of(target)
        if path is None or self.is_warms(caller()):
            return
        is_importers = caller().f_code.co_name in ("get_data", "_write_atomic")
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.record("write", None if is_importers else path)
        elif is_importers and path.endswith(".pyc"):
            self.on_bytecode(path)
        else:
            self.record("module" if is_importers and path.endswith(".py") else "read", path)

    def on_bytecode(self, bytecode: str) -> None:
        try:
            source = path_of(sys.modules["_frozen_importlib_external"].source_from_cache(bytecode))
        except ValueError:
            self.record("module", bytecode)
            return
        if source is None:
            return
        self.record("module", source)
        saved = os.stat(source)
        # Python itself compares only the size and the time in whole seconds.
        if os.stat(bytecode).st_mtime < max(saved.st_mtime, saved.st_ctime) + BYTECODE_DOUBT_SECONDS:
            raise StaleBytecode

    def on_import(self, name: str, extension_file: "str | None", *_: object) -> None:
        if extension_file:
            self.record("module", path_of(extension_file))
        elif name in SPAWNING_MODULES:
            self.on_spawn("python")

    def on_run_file(self, target: str) -> None:
        if target.endswith(".py") or os.path.getsize(target) > MAX_CONSOLE_SCRIPT_BYTES:
            self.record("module", path_of(target))

    def on_list(self, target: object) -> None:
        path = path_of("." if target is None else target)
        if path is not None and not self.is_warms(caller()) and not is_search(path, caller()):
            self.record("list", path)

    def is_warms(self, frame: "FrameType") -> bool:
        """A spare's own checks are no use of a file, and nor is Python's check that the script is no zip file."""
        return self.warm is not None and frame.f_code.co_filename.startswith((FOLDER, "<frozen zipimport>"))

    def on_write(self, target: object, *_: object) -> None:
        path = path_of(target)
        if path is not None and "__pycache__" not in path and ".pyc" not in path:
            self.record("write", path)

    def on_rename(self, source: object, target: object, *_: object) -> None:
        self.on_write(source)
        self.on_write(target)

    def on_link(self, _source: object, link: object, *_: object) -> None:
        self.on_write(link)

    def on_spawn(self, program: "str | bytes", *_: object) -> None:
        """Only the program is reported, since arguments may be secrets."""
        name = os.fsdecode(program)
        if self.is_news("spawn", name):
            self.send("spawn", os.path.abspath(name) if os.path.dirname(name) else name)

    def on_system(self, line: "str | bytes") -> None:
        text = os.fsdecode(line)
        program = text.split()[0]
        is_simple = not set(text) & set(";&|`$(\n") and not set(program) & set("=\"'")
        self.on_spawn(program if is_simple else "sh")

    def on_popen(self, program: "str | None", args: "str | list[str]", *_: object) -> None:
        if isinstance(args, str):
            self.on_system(args)
        elif len(args) > 2 and args[0] == "/bin/sh" and args[1] == "-c":
            self.on_system(args[2])
        else:
            self.on_spawn(program or args[0])

    def on_create_process(self, program: "str | None", *_: object) -> None:
        """The command line in this event is garbage in some releases, such as 3.11."""
        if program:
            self.on_spawn(program)

    def on_exec(self, program: str, args: "list[str]", environment: object) -> None:
        """A script that replaces itself with another Python was a launcher, so the preload is handed on."""
        is_isolated = bool({"-S", "-I", "-E"} & set(args))
        if program == sys.executable and environment is None and not is_isolated:
            os.environ.update(self.removed_variables)
        else:
            self.send("partial")


def path_of(target: object) -> "str | None":
    """The absolute path that an event names, unless it is a descriptor or an installed file."""
    if not isinstance(target, (str, bytes, os.PathLike)):
        return None
    name = os.fsdecode(target)
    if name.startswith(STANDARD_FOLDERS) or "\0" in name:
        return None
    path = os.path.abspath(name)
    inside = path + os.sep
    for part in INSTALLED_PARTS:
        if part in inside:
            return None
    return path


def version_of(path: str) -> str:
    try:
        found = os.stat(path)
    except OSError:
        return "-"
    return f"{found.st_mtime_ns}:{found.st_size}"


def caller() -> "FrameType":
    """The frame that raised the event being handled."""
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return frame


def is_search(folder: str, frame: "FrameType | None") -> bool:
    """Whether a listing is the import system's, or that of a library which looks for the project's settings."""
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in IMPORT_MACHINERY or package == "importlib_metadata":
            return not frame.f_globals["__name__"].startswith("importlib.resources")
        if not frame.f_code.co_filename.startswith((LIBRARY, "<frozen")):
            is_library = path_of(frame.f_code.co_filename) is None
            return is_library and os.path.exists(os.path.join(folder, "pyproject.toml"))
        frame = frame.f_back
    return False


def main() -> None:
    reporter = Reporter(os.environ.get(REPORT_VARIABLE, ""))
    if reporter.report and os.path.exists(reporter.report + ".plan"):
        from mcp_reload_warm import Warm

        del sys.modules["mcp_reload_warm"]
        reporter.warm = Warm(reporter.report, reporter.send, lambda path: path_of(os.path.join(path, "")) is not None)
        reporter.handlers["socket.bind"] = reporter.warm.on_bind
        for event in ("fcntl.flock", "fcntl.lockf", "msvcrt.locking"):
            reporter.handlers[event] = reporter.warm.on_lock
    sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
    sys.path_importer_cache.pop(FOLDER, None)
    if reporter.report and hasattr(sys, "addaudithook"):
        reporter.install()
    # The `sitecustomize` that this one hides takes its place. If there is none, `site` ignores the ImportError.
    del sys.modules["sitecustomize"]
    try:
        __import__("sitecustomize")
    finally:
        reporter.is_site_ready = True


main()
