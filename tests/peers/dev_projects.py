"""The minimal projects that dev_servers.py runs and dev_record.py records."""

from dataclasses import dataclass, field


@dataclass
class Framework:
    """A minimal project. `{port}` in its command, script or files stands for a free port."""

    command: str
    files: dict
    source: str
    broken: str
    # What a restart reports when `source` is broken, and a word of the error.
    when_broken: dict
    error: str
    script: str = ""
    env: dict = field(default_factory=dict)
    # Its front page gives the version of `source` and the pid that serves it.
    shows_version: bool = False
    listens: bool = True
    # The path that shows the version, if the front page does not, and whether it is compiled on request.
    module: str = ""
    compiles_module: bool = False

    @property
    def line(self):
        return self.script or self.command


BROKEN_PYTHON = "def broken(:\n"
FRAMEWORKS = {
    "vite": Framework(
        command="npm run dev",
        script="vite --host 127.0.0.1 --port {port}",
        files={
            "index.html": '<script type="module" src="/main.ts"></script>',
            "main.ts": 'import { word } from "./word";\nconsole.log(word);\n',
            "word.ts": 'export const word = "v0";\n',
        },
        source="word.ts",
        broken="export const word = ;\n",
        when_broken={"status": "ready", "httpStatus": 500},
        error="word.ts",
        module="/word.ts",
        compiles_module=True,
    ),
    "next": Framework(
        command="npm run dev",
        script="next dev -H 127.0.0.1 -p {port}",
        env={"NEXT_TELEMETRY_DISABLED": "1"},
        files={
            "next.config.js": "module.exports = { agentRules: false, experimental: { agentUpgrade: false } };",
            "app/layout.js": "export default ({ children }) => <html><body>{children}</body></html>;",
            "app/page.js": "export default function Page() { return <h1>v0</h1>; }",
        },
        source="app/page.js",
        broken="export default function Page() { return <h1>v0</h1",
        when_broken={"status": "ready", "httpStatus": 500},
        error="page.js",
    ),
    "webpack": Framework(
        command="npm run dev",
        script="webpack serve --mode development --host 127.0.0.1 --port {port}",
        files={"src/index.js": 'console.log("v0");\n', "public/index.html": "<h1>hello</h1>"},
        source="src/index.js",
        broken="const x = ;\n",
        when_broken={"status": "failed"},
        error="Module parse failed",
        module="/main.js",
    ),
    "flask": Framework(
        command="flask run --debug --port {port}",
        files={"app.py": 'from flask import Flask\napp = Flask(__name__)\napp.get("/")(lambda: "v0")\n'},
        source="app.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed", "exitCode": 1},
        error="SyntaxError",
    ),
    "uvicorn": Framework(
        command="uvicorn main:app --reload --port {port}",
        files={
            "main.py": "from starlette.responses import PlainTextResponse\n"
            "from starlette.routing import Route, Router\n"
            'app = Router([Route("/", lambda _: PlainTextResponse("v0"))])\n'
        },
        source="main.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="SyntaxError",
    ),
    "django": Framework(
        command="python manage.py runserver 127.0.0.1:{port}",
        env={"DJANGO_SETTINGS_MODULE": "settings"},
        files={
            "manage.py": "from django.core.management import execute_from_command_line as run\nrun()\n",
            "settings.py": 'DEBUG, SECRET_KEY, ROOT_URLCONF = True, "test", "urls"\n',
            "urls.py": "from django.http import HttpResponse\nfrom django.urls import path\n"
            'urlpatterns = [path("", lambda _: HttpResponse("v0"))]\n',
        },
        source="urls.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="SyntaxError",
    ),
}

# These have no preset. They are not installed for the tests, which replay their recordings.
RECORDED = {
    "eleventy": Framework(
        command="npm run dev",
        script="eleventy --serve --port={port}",
        files={"index.njk": "<h1>v0</h1>\n"},
        source="index.njk",
        broken="<h1>{% if %}</h1>\n",
        when_broken={"status": "failed"},
        error="index.njk",
    ),
    "rsbuild": Framework(
        command="npm run dev",
        script="rsbuild dev --host 127.0.0.1 --port {port}",
        files={"src/index.js": 'console.log("v0");\n'},
        source="src/index.js",
        broken="const x = ;\n",
        when_broken={"status": "failed"},
        error="index.js",
        module="/static/js/index.js",
    ),
    "nuxt": Framework(
        command="npm run dev",
        script="nuxt dev --host 127.0.0.1 --port {port}",
        env={"NUXT_TELEMETRY_DISABLED": "1"},
        files={
            "nuxt.config.ts": "export default { compatibilityDate: '2025-07-15', devtools: { enabled: false } };\n",
            "app/app.vue": "<template><h1>v0</h1></template>\n",
        },
        source="app/app.vue",
        broken="<template><h1>{{ a b }}</h1></template>\n",
        when_broken={"status": "failed"},
        error="app.vue",
    ),
    "sanic": Framework(
        command="sanic server:app --dev --port {port}",
        files={
            "server.py": 'from sanic import Sanic, text\napp = Sanic("app")\n'
            '@app.get("/")\nasync def front(_):\n    return text("v0")\n'
        },
        source="server.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="SyntaxError",
    ),
    "gunicorn": Framework(
        command="gunicorn app:app --reload --bind 127.0.0.1:{port}",
        files=FRAMEWORKS["flask"].files,
        source="app.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="SyntaxError",
    ),
    "sphinx-autobuild": Framework(
        command="sphinx-autobuild docs site --port {port}",
        files={"docs/conf.py": 'project = "v0"\n', "docs/index.rst": "Title\n=====\n"},
        source="docs/conf.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="conf.py",
    ),
}

EXPRESS = """const app = require("express")();
app.get("/", (_, response) => response.send(`v0 ${process.pid}`));
app.listen({port}, "127.0.0.1", () => console.log("Listening on {port}"));
"""
FASTAPI = """import os
from fastapi import FastAPI, responses
app = FastAPI()
app.get("/")(lambda: responses.PlainTextResponse(f"v0 {os.getpid()}"))
"""


def express(script, source="app.js", error="SyntaxError", files=None):
    return Framework(
        command="npm run dev",
        script=script,
        files={source: EXPRESS, **(files or {})},
        source=source,
        broken="const = ;\n",
        when_broken={"status": "failed"},
        error=error,
        shows_version=True,
    )


def fastapi(command, files=None):
    return Framework(
        command=command,
        files={"main.py": FASTAPI, **(files or {})},
        source="main.py",
        broken=BROKEN_PYTHON,
        when_broken={"status": "failed"},
        error="SyntaxError",
        shows_version=True,
    )


# These are taken through a whole day's work: start, edit, break, list, fix, crash and stop.
WATCHERS = {
    "nodemon": express("nodemon app.js"),
    "node-watch": express("node --watch app.js"),
    "tsx-watch": express("tsx watch app.ts", "app.ts", "Expected identifier"),
    "tsc-watch": Framework(
        command="npm run dev",
        script="tsc --watch",
        files={"tsconfig.json": '{"compilerOptions": {"types": []}}', "a.ts": 'export const word: string = "v0";\n'},
        source="a.ts",
        broken='export const word: number = "";\n',
        when_broken={"status": "failed"},
        error="TS2322",
        listens=False,
    ),
    "fastapi-dev": fastapi("fastapi dev main.py --port {port}"),
    "concurrently": express(
        'concurrently -n web,api "vite --host 127.0.0.1 --port {other_port}" "nodemon app.js"',
        files={"index.html": "<h1>hello</h1>"},
    ),
    "honcho": fastapi(
        "honcho start",
        {"Procfile": "api: uvicorn main:app --reload --port {port}\nweb: vite --host 127.0.0.1 --port {other_port}\n"},
    ),
}

# These read their config only at a start, so an edit is followed by a restart.
DATABASES = {
    "redis": Framework(
        command="redis-server redis.conf",
        files={"redis.conf": 'port {port}\nbind 127.0.0.1\nsave ""\n# v0\n'},
        source="redis.conf",
        broken="no-such-setting 1\n",
        when_broken={"status": "failed", "exitCode": 1},
        error="no-such-setting",
    ),
    "postgres": Framework(
        command="postgres -D data --config-file=postgres.conf",
        files={
            "postgres.conf": "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
            "hba_file = 'data/pg_hba.conf'\nident_file = 'data/pg_ident.conf'\n# v0\n"
        },
        source="postgres.conf",
        broken="no_such_setting = 1\n",
        when_broken={"status": "failed", "exitCode": 1},
        error="no_such_setting",
    ),
}
