"""Makes a Python process a spare. `warm.rs` describes the steps and the records.

A rehearsal runs the project's code up to its first statement that does something, and then forgets the project's
modules. The dependencies stay, each imported just as a cold start would have imported it.
"""

import builtins
import os
import sys

from mcp_reload_harmless import PAUSE, harmless_part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType
    from typing import Any, NoReturn

    State = tuple[dict[str, str], str, list[str]]

BOOTSTRAP: "Any" = sys.modules["_frozen_importlib"]
LOADER: "Any" = sys.modules["_frozen_importlib_external"].SourceFileLoader
MISSING = object()


class Pause(BaseException):
    """Ends a rehearsal."""


class Step:
    """An import statement of the project that names a dependency, as it went in the first rehearsal."""

    def __init__(self, name: str, members: "Sequence[str]", before: "State", is_slow: bool) -> None:
        self.name = name
        self.members = set(members)
        self.before = before
        self.after = state()
        # Whether it loaded any module.
        self.is_slow = is_slow
        self.namespace = dict(namespace_of(sys.modules[name]))

    def gives_the_same(self, name: str, members: "Sequence[str]") -> bool:
        """A later import may have replaced a member, and a member that is new may be a module to load."""
        if name != self.name or (self.is_slow and not self.members.issubset(members)):
            return False
        now = namespace_of(sys.modules[name])
        names = self.namespace if "*" in members else members
        is_known = all(it in self.namespace or it in self.members for it in members)
        return is_known and all(now.get(it, MISSING) is self.namespace.get(it, MISSING) for it in names)


class Spare:
    def __init__(self, reporter: "Any", is_own: "Callable[[str], bool]") -> None:
        self.reporter = reporter
        self.is_own = is_own
        self.is_rehearsing = False
        self.is_released = False
        # The project's modules whose import has begun, and goes on when the spare is released.
        self.entered: list[str] = []
        self.steps: list[Step] = []
        # How many of the steps have been taken again. `None` in the first rehearsal.
        self.taken: int | None = None
        # Where the rehearsal has ended, as `FILE:LINE`.
        self.end = ""
        # The installed files that have been read, besides modules.
        self.files: set[str] = set()
        # The modules that were asked for and not found.
        self.missed: set[str] = set()
        # For each file, the text that its harmless part depends on, whether that is all of it, and the code.
        self.compiled: dict[str, tuple[bytes, bool, Any]] = {}

    def wait(self, script: str) -> None:
        """Called just before the project's first file is read. Returns when the real start may go on."""
        try:
            gate = open_gate(self.reporter.report + ".gate")
            start, header = starter(script), header_of(script)
            self.entered = [name for name in list(sys.modules) if name != "__main__" and self.is_own_module(name)]
            self.rehearse(start, script)
            entries = self.own_entries()
            while self.steps and not self.steps[-1].is_slow:
                self.steps.pop()
            end = self.end
            self.check(start, script)
            self.announce(end)
        except BaseException:
            self.give_up("import")
        if not os.read(gate, 1):
            os._exit(0)
        os.close(gate)
        self.is_released = True
        try:
            asked_for = {name.partition(".")[0] for name in sys.modules} | self.missed
            if (self.own_entries() - entries) & asked_for or header_of(script) != header:
                self.give_up("files")
            self.check(start, script)
        except BaseException:
            self.give_up("imports")
        self.reporter.send("released")
        if any(step.after != step.before for step in self.steps):
            self.taken = 0
            self.observe_imports()

    def give_up(self, reason: str) -> "NoReturn":
        self.reporter.send("cold", reason)
        os._exit(1)

    def announce(self, end: str) -> None:
        modules = [namespace_of(module).get("__file__") for module in list(sys.modules.values())]
        files = [file for file in (*modules, *self.files) if isinstance(file, str) and not self.is_own(file)]
        self.reporter.send("dependency", "\t".join(filter(os.path.isfile, files)))
        # A full collection would otherwise fall due in the middle of the start.
        BOOTSTRAP._builtin_from_name("gc").collect()
        self.reporter.send("ready", end)

    def check(self, start: "Callable[[], object]", script: str) -> None:
        """Gives up unless the code on disk takes the same steps, with nothing but harmless statements between."""
        self.taken = 0
        if self.steps:
            self.rehearse(start, script)
        if self.taken < len(self.steps):
            self.give_up("imports")

    def rehearse(self, start: "Callable[[], object]", script: str) -> None:
        began, original_import = state(), builtins.__import__
        entered = {name: sys.modules.pop(name) for name in self.entered}
        known = set(sys.modules)
        # Libraries look at this to tell a script from a prompt, and Python has yet to set it.
        main = vars(sys.modules["__main__"])
        had_file = "__file__" in main
        main.setdefault("__file__", script)
        original_code = LOADER.get_code
        LOADER.get_code = as_import_machinery(lambda loader, name: self.code_of(loader, name, original_code))
        setattr(builtins, PAUSE, self.pause)
        self.is_rehearsing, self.end = True, ""
        self.observe_imports()
        try:
            start()
        except (Pause, Exception):
            # An error in the project's own code is for the real start to report.
            pass
        self.is_rehearsing, builtins.__import__ = False, original_import
        delattr(builtins, PAUSE)
        del LOADER.get_code
        if not had_file:
            del main["__file__"]
        # All are found first, since a namespace package needs its parent to tell where it is.
        for name in list(filter(self.is_own_module, sys.modules.keys() - known)):
            del sys.modules[name]
        sys.modules.update(entered)
        for folder in list(filter(self.is_own, sys.path_importer_cache)):
            del sys.path_importer_cache[folder]
        restore(began)

    def pause(self, line: int) -> "NoReturn":
        self.end = self.end or f"{os.path.relpath(sys._getframe(1).f_code.co_filename)}:{line}"
        raise Pause

    def code_of(self, loader: "Any", name: str, original: "Any") -> "Any":
        file = loader.path
        if not self.is_own(file):
            return original(loader, name)
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "rehearse":
            if not (is_machinery(frame) or self.is_own(frame.f_code.co_filename)):
                self.give_up("project")
            frame = frame.f_back
        if self.is_released:
            self.reporter.record("module", file)
        with open(file, "rb") as opened:
            source = opened.read()
        head, is_whole, code = self.compiled.get(file, (b"", True, None))
        if code is None or not (source == head if is_whole else source.startswith(head)):
            code, line = harmless_part(source, file)
            self.compiled[file] = b"".join(source.splitlines(keepends=True)[:line]), line is None, code
        return code

    def observe_imports(self) -> None:
        original: Any = builtins.__import__

        def statement(
            name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
        ) -> "Any":
            if level or not self.is_own((globals or {}).get("__file__") or ""):
                return original(name, globals, locals, fromlist, level)
            if self.is_rehearsing and self.end:
                # A bare `except` has caught the pause.
                raise Pause
            before, count = state(), len(sys.modules)
            try:
                module = original(name, globals, locals, fromlist, level)
            except Exception as error:
                # Only a missing module fails with no effect, and so can fail again in the real start.
                if self.is_rehearsing and not (isinstance(error, ModuleNotFoundError) and len(sys.modules) == count):
                    self.give_up("import")
                raise
            if not self.is_own_module(name):
                self.on_dependency(name, fromlist or (), before, len(sys.modules) > count)
            if self.taken == len(self.steps):
                builtins.__import__ = original
                if self.is_rehearsing:
                    self.pause(0)
            return module

        builtins.__import__ = as_import_machinery(statement)

    def on_dependency(self, name: str, members: "Sequence[str]", before: "State", is_slow: bool) -> None:
        if self.taken is None:
            return self.steps.append(Step(name, members, before, is_slow))
        step = self.steps[self.taken]
        if not step.gives_the_same(name, members):
            self.give_up("imports")
        if before != step.before:
            self.give_up("environment")
        if step.after != before:
            restore(step.after)
        self.taken += 1

    def is_own_module(self, name: str) -> bool:
        namespace = namespace_of(sys.modules.get(name))
        places = [namespace["__file__"]] if namespace.get("__file__") else list(namespace.get("__path__", ()))
        return bool(places) and all(map(self.is_own, places))

    def own_entries(self) -> "set[str]":
        """The module names that the project's folders on the import path provide."""
        paths = [sys.path, *(step.before[2] for step in self.steps)]
        folders = {folder or "." for path in paths for folder in path if self.is_own(folder or ".")}
        return {entry.partition(".")[0] for folder in filter(os.path.isdir, folders) for entry in os.listdir(folder)}


def starter(script: str) -> "Callable[[], object]":
    """A function that asks for the project's code as the launcher has just done."""
    loader = LOADER("__main__", script)

    def run_file() -> None:
        exec(loader.get_code(loader.name), {"__name__": loader.name, "__file__": script})

    start: Callable[[], object] = run_file
    frame: FrameType | None = sys._getframe()
    while frame and is_machinery(frame):
        function, variables = frame.f_code.co_name, frame.f_locals
        if function == "get_code":
            loader.name = variables["fullname"]
        elif function == "_find_and_load":
            start = bound(__import__, variables["name"])
        elif function == "_get_module_details":
            start = bound(sys.modules["runpy"].run_module, variables["mod_name"], None, "__main__")
        frame = frame.f_back
    return start


def bound(function: "Any", *args: object) -> "Callable[[], object]":
    return lambda: function(*args)


def is_machinery(frame: "FrameType") -> bool:
    """Whether a frame is Python's own way of loading code, or the preload's."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in (
        "importlib",
        "_frozen_importlib",
        "_frozen_importlib_external",
        "runpy",
        "sitecustomize",
        __name__,
    )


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


def namespace_of(module: object) -> "dict[str, Any]":
    # A lazy module would load itself if it were asked for an attribute in the usual way.
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}


def state() -> "State":
    return dict(os.environ), os.getcwd(), list(sys.path)


def restore(wanted: "State") -> None:
    environment, folder, sys.path[:] = wanted
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())
    os.chdir(folder)


def header_of(script: str) -> "list[bytes]":
    """What a launcher has read of the script: its `#!` line, and the dependencies that it declares for `uv run`."""
    with open(script, "rb") as file:
        text = file.read()
    shebang = text.partition(b"\n")[0] if text.startswith(b"#!") else b""
    return [shebang, text.partition(b"# /// script")[2].partition(b"# ///")[0]]
