"""A warm start gives what a cold one gives, for seeded programs made of statements that do and do not matter.

Usage: warm_programs.py BINARY [FILTER], once `run` has installed the SDKs.
`WARM_SEED` is the first seed, and `WARM_SEEDS` the number of them.
"""

import os
import random
from functools import partial

from loaded import CURRENT_NODE
from rig import main
from warm import NODE, REQUIRE, VENV, Pair

SAVES = 12

# Each package notes what it finds as it is imported, and then does one thing that packages do.
PYTHON = {
    "finds": """import logging, socket, warnings, colorsys, __main__
sys.imports.append([logging.getLogger().level, socket.gethostname(), colorsys.__name__, len(warnings.filters),
    sys.stdout is sys.stderr, os.environ.get("EXTRA"), __main__.__file__, getattr(sys, "mark", None)])
VALUE = 0
""",
    "packages": {
        "plain": "",
        "sets": "os.environ['EXTRA'] = 'from a package'",
        "patches": "import plain; plain.VALUE += 1",
        "logs": "logging.basicConfig(level=logging.ERROR)",
    },
    "harmless": [
        '"""A docstring."""',
        "LIMIT = {'a': [1, 2]}",
        "def helper(x: int = 3): return x",
        "class Problem(Exception): pass",
        "import logging; log = logging.getLogger(__name__)",
        "import sys; print('starting', file=sys.stderr)",
        "import os; os.environ['MODE'] = 'one'",
        "import os; os.environ.setdefault('MODE', 'two')",
        "import os; early = os.getenv('EXTRA')",
        "import sys; sys.path.append('more')",
        "from plain import VALUE as taken",
        "try:\n    import absent\nexcept ImportError:\n    import plain",
        "if __name__ == 'other':\n    exit()",
    ],
    "active": [
        "import logging; logging.basicConfig(level=logging.DEBUG)",
        "import socket; socket.gethostname = lambda: 'patched'",
        "import sys, json; sys.modules['colorsys'] = json",
        "import warnings; warnings.simplefilter('ignore', UserWarning)",
        "import os; os.chdir('/')",
        "import sys; early = 'plain' in sys.modules",
        "import sys\n@(lambda it: setattr(sys, 'mark', 1))\ndef decorated(): pass",
        "import sys\nclass Active: setattr(sys, 'mark', 2)",
        "import sys\ndef default(x=setattr(sys, 'mark', 3)): pass",
        "import sys\nif True:\n    sys.mark = 4",
        "import sys\ntry:\n    sys.mark = 5\nexcept:\n    pass",
    ],
    "tell": "import sys; sys.imports = [*getattr(sys, 'imports', []), globals().get('early'), globals().get('taken')]",
}
COMMONJS = {
    "finds": """imports.push([fetch.name, process.env.EXTRA, globalThis.mark, require.main?.filename,
  require.main === process.mainModule, module.parent?.filename]);
exports.VALUE = 0;
""",
    "packages": {
        "plain": "",
        "sets": "process.env.EXTRA = 'from a package';",
        "patches": "require('plain').VALUE += 1;",
    },
    "harmless": [
        "'use strict'; // require('sets');",
        "var LIMIT = { a: [1, 2] }",
        "function helper(x) { return /['\"]/.test(x); }",
        "var arrow = (x) => { globalThis.mark = x; };",
        "console.error('starting');",
        "process.env.MODE = 'one';",
        "process.env.MODE ??= 'two';",
        "var early = process.env.EXTRA;",
        "var { VALUE: taken } = require('plain');",
        'Object.defineProperty(exports, "flag", { value: true });',
    ],
    "active": [
        "globalThis.fetch = function traced() {};",
        "process.chdir('/');",
        "var early = Object.keys(require.cache).length;",
        "(function () { globalThis.mark = 1; })();",
        "var arrow = () => 1, other = (globalThis.mark = 2);",
        "var called = function () { globalThis.mark = 3; }\n();",
        "var filled = `${(globalThis.mark = 4)}`;",
        "var early = globalThis.imports?.length;",
        "function first() {} globalThis.mark = 5; function second() {}",
    ],
    "tell": "var early, taken; (globalThis.imports ??= []).push([early, taken]);",
}
# An ES module's imports all run before its first statement, so only those of its other modules matter.
ES_MODULES = COMMONJS | {
    "harmless": ["var LIMIT = { a: [1, 2] };", "function helper() {}", "export {};", "console.error('starting');"],
    "active": [it for it in COMMONJS["active"] + COMMONJS["harmless"][5:8] if "require" not in it],
}


def no_difference(language, command, path, seed, project):
    rng, pair = random.Random(seed), Pair(project, command, path)
    for name, code in language["packages"].items():
        pair.install(name, code=language["finds"] + code)

    def statement():
        [kind] = rng.choices(["import", "harmless", "active"], [5, 5, 1])
        return pair.imports(rng.choice([*language["packages"]])) if kind == "import" else rng.choice(language[kind])

    modules = {name: [statement() for _ in range(size)] for name, size in (("inner", 2), ("main", 5))}
    place = rng.randrange(5)

    def head():
        lines = list(modules["main"])
        lines.insert(place, pair.module("inner", "\n".join(modules["inner"]) + "\n"))
        return "\n".join([*lines, language["tell"]])

    pair.start(head())
    warm_starts = 0
    for _ in range(SAVES):
        pair.await_spare()
        lines = modules[rng.choice([*modules])]
        at = rng.randrange(len(lines) + 1)
        lines[at : at + rng.randrange(2)] = [statement() for _ in range(rng.choice([0, 0, 1, 1]))]
        pair.write(head())
        pair.compare()
        warm_starts += pair.await_spare()["lastStart"]["warm"]
    assert warm_starts > 0, "no start was warm"


if __name__ == "__main__":
    first = int(os.environ.get("WARM_SEED", 0))
    setups = {
        "python": (PYTHON, VENV, None),
        "require on node 20": (COMMONJS, REQUIRE, None),
        "require on current node": (COMMONJS, REQUIRE, CURRENT_NODE),
        "import on node 20": (ES_MODULES, NODE, None),
        "import on current node": (ES_MODULES, NODE, CURRENT_NODE),
    }
    seeds = range(first, first + int(os.environ.get("WARM_SEEDS", 2)))
    main({f"{name}, seed {seed}": partial(no_difference, *it, seed) for name, it in setups.items() for seed in seeds})
