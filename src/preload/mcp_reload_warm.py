"""The Python side of `--warm`: says which dependencies a server imports, and makes a spare import them and wait.

`warm.rs` describes the plan and the records. `sitecustomize.py` loads this only if there is a plan.
"""

import _thread
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType
    from typing import Any

    State = tuple[dict[str, str], str, list[str]]

BOOTSTRAP: "Any" = sys.modules["_frozen_importlib"]
STATE_PARTS = ("environment", "folder", "path")


class Step:
    """An import that the spare has done, and that the server has yet to ask for."""

    def __init__(self, role: str, before: "State", after: "State") -> None:
        self.role = role
        self.before = before
        self.after = after


class Warm:
    def __init__(self, report: str, send: "Callable[[str, str], None]", is_own: "Callable[[str], bool]") -> None:
        self.plan = report + ".plan"
        self.gate = report + ".gate"
        self.send = send
        self.is_own = is_own
        self.is_preloading = False
        self.is_recording = False
        self.steps: dict[str, Step] = {}
        # The top-level names that the spare has looked for, found or not.
        self.searched: set[str] = set()
        # The threads that are inside the import of a dependency.
        self.importing: set[int] = set()
        # What the state would be if only dependencies had changed it.
        self.expected = state()

    def begin(self, script: str) -> None:
        """Called just before the project's first file is read. A spare returns when it is released."""
        self.send("warmable", "")
        self.observe_loads()
        self.expected = state()
        if os.path.exists(self.gate):
            try:
                self.wait_as_spare(script)
            except BaseException:
                self.give_up("import")
        self.is_recording = True

    def give_up(self, reason: str) -> None:
        self.send("cold", reason)
        os._exit(1)

    def on_bind(self, _socket: object, address: object) -> None:
        # Libraries bind port 0 for a moment, to see whether IPv6 works.
        if not (isinstance(address, tuple) and address[1] == 0):
            self.on_lock()

    def on_lock(self, *_: object) -> None:
        if self.is_preloading:
            self.give_up("holding")

    def wait_as_spare(self, script: str) -> None:
        gate = open_gate(self.gate)
        began, header, entries = os.stat(self.plan).st_mtime_ns, header_of(script), self.own_entries()
        self.preload(script)
        files = [file for file in loaded_files() if file != script]
        # A full collection would otherwise fall due in the middle of the start.
        BOOTSTRAP._builtin_from_name("gc").collect()
        self.send("ready", "")
        if not os.read(gate, 1):
            os._exit(0)
        os.close(gate)
        if any(has_changed(file, began) for file in files):
            self.give_up("packages")
        if header_of(script) != header or (self.own_entries() - entries) & self.searched:
            self.give_up("files")
        for folder in list(sys.path_importer_cache):
            if self.is_own(folder):
                del sys.path_importer_cache[folder]
        self.observe_statements()
        self.send("released", "")

    def preload(self, script: str) -> None:
        with open(self.plan, "rb") as plan:
            lines = [os.fsdecode(line).partition("\t") for line in plan.read().split(b"\0")[:-1]]
        # Libraries look at this to tell a script from a prompt, and Python has yet to set it.
        main = vars(sys.modules["__main__"])
        had_file = "__file__" in main
        main.setdefault("__file__", script)
        self.is_preloading = True
        for role, _, name in lines:
            if name not in sys.modules:
                before = state()
                __import__(name)
                self.steps[name] = Step(role, before, state())
                self.send("preloaded", f"{role}\t{name}")
        self.is_preloading = False
        if not had_file:
            del main["__file__"]
        # What an import does to the state is done again when the server asks for that import.
        restore(self.expected)

    def own_entries(self) -> "set[str]":
        """The module names that the project's folders on the import path provide."""
        folders = [folder or "." for folder in sys.path if self.is_own(folder) and os.path.isdir(folder or ".")]
        return {entry.partition(".")[0] for folder in folders for entry in os.listdir(folder)}

    def observe_loads(self) -> None:
        """Sees every import of a module that is not loaded yet, and every `importlib.import_module`."""
        find_and_load = BOOTSTRAP._find_and_load

        def load(name: str, *rest: object) -> object:
            role = self.before_load(name)
            if role is None:
                return find_and_load(name, *rest)
            self.importing.add(_thread.get_ident())
            try:
                module = find_and_load(name, *rest)
            finally:
                self.importing.discard(_thread.get_ident())
            self.expected = state()
            self.send("import", f"{role}\t\t{name}")
            return module

        BOOTSTRAP._find_and_load = as_import_machinery(load)

    def observe_statements(self) -> None:
        """Sees import statements, which call nothing else for a module that is loaded."""
        original: Any = builtins.__import__

        def statement(
            name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
        ) -> "Any":
            if self.steps:
                self.claim(absolute_name(name, globals, level), fromlist or ())
            elif builtins.__import__ is statement:
                builtins.__import__ = original
            return original(name, globals, locals, fromlist, level)

        builtins.__import__ = as_import_machinery(statement)

    def before_load(self, name: str) -> "str | None":
        """Returns the role of the import, if it belongs in the next spare's plan."""
        if self.is_preloading:
            self.searched.add(name.partition(".")[0])
        elif self.steps:
            self.claim(name, ())
        if not self.is_recording or name in sys.modules or _thread.get_ident() in self.importing:
            return None
        try:
            role = self.role_of(name)
        except Exception:
            return None
        part = difference(self.expected) if role else None
        if part or not os.path.exists(self.plan):
            self.is_recording = False
        if part and role != "indirect":
            self.send("limit", part)
        return role if self.is_recording else None

    def role_of(self, name: str) -> "str | None":
        """`None` for a module of the project, or one that is missing."""
        top = name.partition(".")[0]
        spec = sys.modules[top].__spec__ if top in sys.modules else BOOTSTRAP._find_spec(top, None)
        if spec is None:
            return None
        places = [str(spec.origin)] if spec.has_location else list(spec.submodule_search_locations or ())
        if any(map(self.is_own, places)):
            return None
        frame: FrameType | None = sys._getframe()
        while frame and (frame.f_globals is globals() or "importlib" in frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        if not frame or frame.f_code.co_filename.startswith("<") or not self.is_own(frame.f_code.co_filename):
            return "indirect"
        return "package" if any("-packages" in place for place in places) else "standard"

    def claim(self, name: str, members: "Sequence[str]") -> None:
        """The server asks for `name`, so each step that this covers must have begun in the present state."""
        for done in list(self.steps):
            parent, _, last = done.rpartition(".")
            is_member = parent == name and (last in members or "*" in members)
            step = self.steps.pop(done, None) if is_member or f"{name}.".startswith(f"{done}.") else None
            if step is None:
                continue
            if not os.path.exists(self.plan):
                # It serves already, and only a library's own lazy imports can be left.
                return self.steps.clear()
            part = difference(step.before)
            if part:
                self.give_up(part)
            if step.after != step.before:
                restore(step.after)
            self.expected = step.after
            self.send("import", f"{step.role}\t\t{done}")


def as_import_machinery(function: "Any") -> "Any":
    """Python leaves frames with this file name out of tracebacks, and out of a warning's stack level."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


def open_gate(file: str) -> int:
    pipe = file
    if os.name == "nt":
        with open(file, "rb") as name:
            pipe = os.fsdecode(name.read())
    gate = os.open(pipe, os.O_RDONLY)
    os.remove(file)
    return gate


def loaded_files() -> "list[str]":
    # A lazy module would load itself if it were asked for an attribute in the usual way.
    modules = [module for module in list(sys.modules.values()) if issubclass(type(module), type(sys))]
    files = [object.__getattribute__(module, "__dict__").get("__file__") for module in modules]
    return [file for file in files if isinstance(file, str) and os.path.exists(file)]


def absolute_name(name: str, importer: "dict[str, Any] | None", level: int) -> str:
    if level <= 0:
        return name
    package: str = (importer or {}).get("__package__") or ""
    return f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".")


def state() -> "State":
    try:
        folder = os.getcwd()
    except OSError:
        folder = ""
    return dict(os.environ), folder, list(sys.path)


def difference(expected: "State") -> "str | None":
    return next((part for part, now, then in zip(STATE_PARTS, state(), expected) if now != then), None)


def restore(wanted: "State") -> None:
    environment, folder, sys.path[:] = wanted
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())
    os.chdir(folder)


def has_changed(file: str, since: int) -> bool:
    try:
        found = os.stat(file)
    except OSError:
        return True
    # On Windows, `st_ctime` is when the file was made.
    return found.st_ctime_ns > since or (os.name == "nt" and found.st_mtime_ns > since)


def header_of(script: str) -> "list[bytes]":
    """What a launcher has read of the script: its `#!` line, and the dependencies that it declares for `uv run`."""
    with open(script, "rb") as file:
        text = file.read()
    shebang = text.partition(b"\n")[0] if text.startswith(b"#!") else b""
    return [shebang, text.partition(b"# /// script")[2].partition(b"# ///")[0]]
