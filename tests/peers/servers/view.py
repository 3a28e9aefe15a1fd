"""A server whose one tool tells all that the program can see of itself."""

import sys

MODULES = sorted(sys.modules)

import builtins  # noqa: E402
import inspect  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import pickle  # noqa: E402
import shutil  # noqa: E402
import threading  # noqa: E402
import traceback  # noqa: E402

import probe  # noqa: E402


def traceback_of(action):
    try:
        action()
    except Exception:
        return traceback.format_exc()


def describe(function):
    supported = [function in each for each in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)]
    is_pickled = pickle.loads(pickle.dumps(function)) is function
    is_method = inspect.ismethod(type("Holder", (), {"function": function})().function)
    return [repr(function), function.__name__, function.__doc__, supported, is_pickled, is_method]


def view():
    failures = [lambda: open("missing").close(), lambda: __import__("missing")]
    if sys.version_info >= (3, 11):  # noqa: UP036 (it also runs on older releases)
        failures += [lambda: os.stat("missing"), lambda: os.stat()]
    return {
        "environment": {name: value for name, value in os.environ.items() if name != "LOG_MCP_JOBS_DIR"},
        "start": [sys.argv, sys.path, repr(sys.flags), __name__, __file__],
        "modules": MODULES,
        "importers": [len(sys.meta_path), len(sys.path_hooks), sorted(sys.path_importer_cache)],
        "import": repr(builtins.__import__),
        "functions": [describe(each) for each in (os.stat, os.lstat, os.open, os.access)],
        "safe rmtree": shutil.rmtree.avoids_symlink_attacks,
        "tracebacks": [traceback_of(each) for each in failures],
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "threads": threading.active_count(),
    }


probe.serve(view=lambda: json.dumps(view()))
