"""Reports to mcp-reload which files a Python server loads, reads, writes and looks for.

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

    from mcp_reload_warm import Spare

FOLDER = os.path.dirname(__file__)
REPORT_VARIABLE = "MCP_RELOAD_REPORT"
# The size of the report, in MiB, at which each kind of record stops. `report.rs` gives the reasons.
ROOM = {"found": 1, "list": 1, "read": 2, "write": 4, "append": 4, "database": 4, "spawn": 4, "module": 7}
ROOM.update(installed=2, script=4)
REPEATED = ("read", "write", "append")
MAX_REPEATS = 20
# An installer's console script is shorter than this, and only imports the real program.
MAX_CONSOLE_SCRIPT_BYTES = 1024
# Bytecode written this soon after a save may have been compiled from the text before it.
BYTECODE_DOUBT_SECONDS = 5
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
SCRIPT_ENDINGS = (".py", ".js", ".mjs", ".cjs", ".ts")
UNREPORTED_PARTS = tuple(os.sep + name + os.sep for name in (*PACKAGE_FOLDERS, "node_modules", "__pycache__"))
LIBRARY = os.path.dirname(os.__file__)
SCRIPTS = os.path.dirname(sys.executable or "") or LIBRARY
INSTALLATION = (os.path.join(sys.base_prefix, name) for name in ("lib", "share", "DLLs"))
STANDARD_FOLDERS = tuple(each + os.sep for each in (LIBRARY, SCRIPTS, FOLDER, *INSTALLATION))
# These list every folder on the import path, whatever the server wants from it.
IMPORT_MACHINERY = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport", "site")
# These start an interpreter with no audit event.
SPAWNING_MODULES = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
BOOTSTRAP: "Any" = sys.modules["_frozen_importlib"]
BOOTSTRAP_EXTERNAL: "Any" = sys.modules["_frozen_importlib_external"]

# The reporter's own calls must not be observed.
os_access, os_open, os_stat = os.access, os.open, os.stat


class StaleBytecode(OSError):
    """Makes the importer compile the source, as it does when there is no bytecode."""


class Observed:
    """Stands in for a function of `os` whose audit event is missing, or leaves out `dir_fd`."""

    def __init__(self, function: "Any", observer: "Callable[..., None]") -> None:
        self.function = function
        self.observer = observer
        self.__doc__ = function.__doc__
        # Pickle looks for a function by its module and name.
        self.__module__ = "os" if hasattr(os, function.__name__) else "os.path"

    def __call__(self, *args: object, **options: object) -> object:
        try:
            self.observer(*args, **options)
        except Exception:
            pass
        try:
            return self.function(*args, **options)
        except BaseException as error:
            # From Python 3.11 on, this leaves the frame out of the traceback.
            error.__traceback__ = None
            raise

    def __getattr__(self, name: str) -> object:
        return getattr(self.function, name)

    def __repr__(self) -> str:
        return repr(self.function)

    def __reduce__(self) -> str:
        return str(self.function.__name__)


class Reporter:
    def __init__(self, report: str) -> None:
        self.report = report
        self.pid = os.getpid()
        # Each version of a path that has been reported, by the kind of record.
        self.seen: dict[tuple[str, str], list[str]] = {}
        self.report_mib = 0
        # A launcher's records, which matter only if it goes on to run the project's code.
        self.withheld: list[bytes] | None = []
        self.is_site_ready = False
        self.spare: Spare | None = None
        # Why a spare could not wait where the project's code begins.
        self.obstacle: str | None = None
        self.removed_variables: dict[str, str] = {}
        self.handlers: dict[str, Callable[..., None]] = {
            "open": self.on_open,
            "import": self.on_import,
            "cpython.run_file": self.on_run_file,
            "os.listdir": self.on_list,
            "os.scandir": self.on_list,
            "os.mkdir": lambda path, _mode, folder: self.on_write(path_of(path, folder), exists=False),
            "os.link": lambda _source, link, _, folder: self.on_write(path_of(link, folder), exists=False),
            "os.symlink": lambda _source, link, folder: self.on_write(path_of(link, folder), exists=False),
            "os.remove": lambda path, folder: self.on_write(path_of(path, folder), exists=True),
            "os.rmdir": lambda path, folder: self.on_write(path_of(path, folder), exists=True),
            "os.truncate": lambda path, _size: self.on_write(path_of(path), exists=True),
            "os.utime": lambda path, _times, _ns, folder: self.on_write(path_of(path, folder), exists=True),
            "os.rename": self.on_rename,
            "socket.bind": self.on_bind,
            "fcntl.flock": self.on_lock,
            "fcntl.lockf": self.on_lock,
            "msvcrt.locking": self.on_lock,
            "sqlite3.connect": self.on_database,
            "os.exec": self.on_exec,
            "os.system": self.on_system,
            "os.posix_spawn": self.on_spawn,
            "os.spawn": lambda _mode, program, *_: self.on_spawn(program),
            "subprocess.Popen": self.on_popen,
            "_winapi.CreateProcess": self.on_create_process,
        }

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
        observe(os, "open", self.on_os_open)
        for name in ("stat", "lstat", "access"):
            observe(os, name, self.on_look)
        # These call `os.stat`, except on Windows.
        for name in ("exists", "lexists", "isfile", "isdir"):
            if isinstance(getattr(os.path, name), type(len)):
                observe(os.path, name, self.on_look)
        self.observe_missing_modules()

    def observe_missing_modules(self) -> None:
        find_spec = BOOTSTRAP._find_spec

        def find(name: str, path: "list[str] | None", target: object = None) -> object:
            spec = find_spec(name, path, target)
            if spec is None:
                try:
                    self.on_missing_module(name, path)
                except Exception:
                    pass
            return spec

        BOOTSTRAP._find_spec = find

    def append(self, records: bytes) -> None:
        try:
            descriptor = os_open(self.report, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
            try:
                os.write(descriptor, records)
                self.report_mib = os.lseek(descriptor, 0, os.SEEK_END) >> 20
            finally:
                os.close(descriptor)
        except OSError:
            # A report with a hole must not pass for a complete one.
            self.report_mib = max(ROOM.values())
            os.remove(self.report)

    def send(self, kind: str, path: str = "", version: str = "-") -> None:
        record = os.fsencode(f"{kind} {self.pid} {version} {path}\0")
        if self.withheld is None:
            self.append(record)
        else:
            self.withheld.append(record)

    def may_be_news(self, kind: str, path: str) -> bool:
        repeats = MAX_REPEATS if kind in REPEATED else 1
        return self.report_mib < ROOM[kind] and len(self.seen.get((kind, path), ())) < repeats

    def send_once(self, kind: str, path: str) -> None:
        if self.may_be_news(kind, path):
            self.seen[kind, path] = ["-"]
            self.send(kind, path)

    def record(self, use: str, path: "str | None") -> None:
        if path is None:
            return
        if use == "module" and self.spare and self.spare.is_rehearsing and not self.spare.is_released:
            # Only a source file can be cut off at its first statement that does something.
            self.spare.give_up("project")
        if use == "module" and self.is_site_ready:
            self.become_server(path)
        elif use == "module":
            self.obstacle = "project"
        if not self.may_be_news(use, path):
            return
        versions, version = self.seen.setdefault((use, path), []), version_of(path)
        if versions and versions[-1] == version:
            return
        versions.append(version)
        self.send(use, path, version)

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
        obstacle = self.find_obstacle()
        self.send("cold" if obstacle else "warmable", obstacle or "")
        if self.spare and obstacle:
            self.spare.give_up(obstacle)
        elif self.spare:
            self.spare.wait(script)

    def find_obstacle(self) -> "str | None":
        frame: FrameType | None = caller()
        while frame and not is_in_project(frame):
            frame = frame.f_back
        # A launcher may have run the script without importing it, and a debugger has a process for its port.
        return "project" if frame else "holding" if "debugpy" in sys.modules else self.obstacle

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

    def on_open(self, target: object, mode: "str | None", flags: int) -> None:
        # An event with no mode is that of `os.open`.
        if mode is None or isinstance(target, int):
            return
        frame = caller()
        if self.spare and self.spare.is_rehearsing and not str(target).endswith(".pyc"):
            self.spare.files.add(os.path.abspath(str(target)))
        if frame.f_code.co_name != "get_data":
            if not self.is_spares(frame):
                self.on_use(path_of(target), flags)
        elif any(f"{os.sep}{name}{os.sep}" in str(target) for name in PACKAGE_FOLDERS):
            # Installed modules are many, so only their folders are reported.
            folder = os.path.dirname(str(target))
            self.send_once("installed", os.path.dirname(folder) if folder.endswith("__pycache__") else folder)
        elif str(target).endswith(".pyc"):
            self.on_bytecode(str(target))
        else:
            self.record("module" if str(target).endswith(".py") else "read", path_of(target))

    def on_os_open(self, path: object, flags: int, mode: int = 0, *, dir_fd: "int | None" = None) -> None:
        self.on_use(path_of(path, dir_fd), flags)

    def on_use(self, path: "str | None", flags: int) -> None:
        is_new = bool(flags & os.O_EXCL)
        if not flags & (os.O_WRONLY | os.O_TRUNC) and not is_new:
            self.record("read", path)
        if flags & (os.O_WRONLY | os.O_RDWR) or is_new:
            exists = False if is_new else None if flags & os.O_CREAT else True
            self.on_write(path, exists, "append" if flags & os.O_APPEND else "write", is_in_place=True)

    def on_bytecode(self, bytecode: str) -> None:
        try:
            source = path_of(BOOTSTRAP_EXTERNAL.source_from_cache(bytecode))
        except ValueError:
            self.record("module", path_of(bytecode))
            return
        if source is None:
            return
        self.record("module", source)
        saved = os_stat(source)
        # Python itself compares only the size and the time in whole seconds.
        if os_stat(bytecode).st_mtime < max(saved.st_mtime, saved.st_ctime) + BYTECODE_DOUBT_SECONDS:
            raise StaleBytecode

    def on_import(self, name: str, extension_file: "str | None", *_: object) -> None:
        if extension_file:
            self.record("module", path_of(extension_file))
        elif name in SPAWNING_MODULES:
            self.on_spawn("python")

    def on_run_file(self, target: str) -> None:
        if target.endswith(".py") or os_stat(target).st_size > MAX_CONSOLE_SCRIPT_BYTES:
            self.record("module", path_of(target))

    def on_missing_module(self, name: str, folders: "list[str] | None") -> None:
        """Libraries try many modules that no project provides, so only the project's own tries count."""
        frame: FrameType | None = caller()
        while frame and "importlib" in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        if folders is None and not (frame and is_in_project(frame)):
            if self.spare:
                self.spare.missed.add(name)
            return
        for folder in sys.path if folders is None else folders:
            stem = os.path.join(folder, name.rpartition(".")[2])
            if version_of(folder or ".") != "-":
                self.record("found", path_of(stem + ".py"))
                self.record("found", path_of(os.path.join(stem, "__init__.py")))

    def on_look(self, path: object, *_: object, dir_fd: "int | None" = None, **_options: object) -> None:
        if self.report_mib < ROOM["found"] and not isinstance(path, int):
            self.on_search("found", path_of(path, dir_fd))

    def on_list(self, target: object) -> None:
        self.on_search("list", path_of(".", target) if isinstance(target, int) else path_of(target or "."))

    def on_search(self, use: str, path: "str | None") -> None:
        if path and self.may_be_news(use, path) and not self.is_spares(caller()) and not is_search(path, caller()):
            self.record(use, path)

    def is_spares(self, frame: "FrameType") -> bool:
        """A spare's own checks are no use of a file, and nor is Python's check that the script is no zip file."""
        return self.spare is not None and frame.f_code.co_filename.startswith((FOLDER, "<frozen zipimport>"))

    def on_write(
        self, path: "str | None", exists: "bool | None", use: str = "write", is_in_place: bool = False
    ) -> None:
        """`exists` is what the call needs of the path. One that is bound to fail only looks at it."""
        if path is None or not self.may_be_news(use, path) or caller().f_globals is vars(BOOTSTRAP_EXTERNAL):
            return
        is_there = version_of(path) != "-"
        may_write = os_access(path if is_there and is_in_place else os.path.dirname(path), os.W_OK)
        self.record(use if may_write and exists in (None, is_there) else "found", path)

    def on_rename(self, source: "str | bytes", target: object, source_folder: int, target_folder: int) -> None:
        path = path_of(source, source_folder)
        self.on_write(path, exists=True)
        if path is None or version_of(path) != "-":
            self.on_write(path_of(target, target_folder), exists=None)

    def on_database(self, target: "str | bytes") -> None:
        name = os.fsdecode(target)
        if name.startswith("file:"):
            name = "" if "mode=memory" in name else name[len("file:") :].partition("?")[0]
        if name not in ("", ":memory:"):
            self.record("database", path_of(name))

    def on_bind(self, _socket: object, address: object) -> None:
        # Libraries bind port 0 for a moment, to see whether IPv6 works.
        if not (isinstance(address, tuple) and address[1] == 0):
            self.on_lock()

    def on_lock(self, *_: object) -> None:
        """A spare must hold nothing that the serving process needs."""
        self.obstacle = "holding"
        if self.spare and self.spare.is_rehearsing:
            self.spare.give_up("holding")

    def on_spawn(self, program: "str | bytes", *_: object) -> None:
        """Only the program is reported, since arguments may be secrets."""
        name = os.fsdecode(program)
        self.send_once("spawn", os.path.abspath(name) if os.path.dirname(name) else name)

    def on_scripts(self, args: "list[str]", folder: "str | None" = None) -> None:
        """A launcher may hand the project's code to a process that does not report."""
        for name in map(os.fsdecode, args):
            path = path_of(os.path.join(folder or "", name)) if name.endswith(SCRIPT_ENDINGS) else None
            if path and version_of(path) != "-":
                self.send_once("script", path)

    def on_system(self, line: "str | bytes") -> None:
        text = os.fsdecode(line)
        program = text.split()[0]
        is_simple = not set(text) & set(";&|`$(\n") and not set(program) & set("=\"'")
        self.on_spawn(program if is_simple else "sh")

    def on_popen(self, program: "str | None", args: "str | list[str]", folder: "Any", environment: "Any") -> None:
        self.stay_first(environment)
        if isinstance(args, str):
            self.on_system(args)
        elif len(args) > 2 and args[0] == "/bin/sh" and args[1] == "-c":
            self.on_system(args[2])
        else:
            self.on_spawn(program or args[0])
            self.on_scripts(args, folder)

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
            self.on_scripts(args)
        self.stay_first(environment)

    def stay_first(self, environment: "Any") -> None:
        """A launcher's own `sitecustomize` would hide this one, which loads the next one on the path."""
        variables = os.environ if environment is None else environment
        folders = variables.get("PYTHONPATH", "").split(os.pathsep)
        if FOLDER in folders[1:] and folders[0] != FOLDER:
            folders.remove(FOLDER)
            variables["PYTHONPATH"] = os.pathsep.join([FOLDER, *folders])


def observe(module: "Any", name: str, observer: "Callable[..., None]") -> None:
    function = getattr(module, name)
    stand_in: Any = Observed(function, observer)
    setattr(module, name, stand_in)
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if function in functions:
            functions.add(stand_in)


def path_of(target: object, dir_fd: "int | None" = None) -> "str | None":
    """The absolute path that a call names, unless it is a descriptor, bytecode or an installed file."""
    if not isinstance(target, (str, bytes, os.PathLike)):
        return None
    name = os.fsdecode(target)
    if dir_fd is not None and dir_fd >= 0 and not os.path.isabs(name):
        # Only Linux tells which folder a descriptor stands for. Elsewhere this raises, and nothing is reported.
        name = os.path.join(os.readlink(f"/proc/self/fd/{dir_fd}"), name)
    if (name + os.sep).startswith(STANDARD_FOLDERS) or "\0" in name:
        return None
    path = os.path.abspath(name)
    inside = path + os.sep
    for part in UNREPORTED_PARTS:
        if part in inside:
            return None
    return path


def version_of(path: str) -> str:
    try:
        found = os_stat(path)
    except OSError:
        return "-"
    return f"{found.st_mtime_ns}:{found.st_size}"


def caller() -> "FrameType":
    """The frame that raised the event being handled."""
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return frame


def is_in_project(frame: "FrameType") -> bool:
    file = frame.f_code.co_filename
    return not file.startswith("<") and path_of(file) is not None


def is_search(folder: str, frame: "FrameType | None") -> bool:
    """Whether a look is the import system's, or that of a library which seeks the project's top folder."""
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in IMPORT_MACHINERY or package == "importlib_metadata":
            return not frame.f_globals["__name__"].startswith("importlib.resources")
        if not frame.f_code.co_filename.startswith((LIBRARY, "<frozen")):
            return not is_in_project(frame) and version_of(os.path.join(folder, "pyproject.toml")) != "-"
        frame = frame.f_back
    return False


def main() -> None:
    reporter = Reporter(os.environ.get(REPORT_VARIABLE, ""))
    if reporter.report and os.path.exists(reporter.report + ".gate"):
        from mcp_reload_warm import Spare

        del sys.modules["mcp_reload_warm"], sys.modules["mcp_reload_harmless"]
        reporter.spare = Spare(reporter, lambda path: bool(path) and path[0] != "<" and path_of(path) is not None)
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
