"""Servers on the official SDKs' Streamable HTTP transports, edited through each form of `--url`.

Usage: streamable_http.py BINARY [FILTER], once `run` has installed the SDKs.
"""

import json
import socket
import subprocess
from functools import partial

import sdks
from rig import HERE, expect_answer, interpreter, main, wait_until

RUN_PYTHON = 'server.run("streamable-http", port=int(os.environ["PORT"]), {options})'


def python(options, project):
    project.add_server("py2.py", "server.py")
    project.source = project.source.replace("server.run()", RUN_PYTHON.format(options=options))
    project.edit("v0")
    return [interpreter("py2"), "server.py"]


def express(project):
    project.add_server("ts1.mjs", "server.mjs")
    tail = "globalThis.server = server;\n" + (HERE / "servers/express.mjs").read_text()
    project.source = project.source.replace("await server.connect(new StdioServerTransport());", tail)
    project.edit("v0")
    project.write("package.json", json.dumps({"scripts": {"dev": "node server.mjs"}}))
    return ["npm", "run", "dev"]


def fixed_port(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        project.env["PORT"] = str(listener.getsockname()[1])
    return f"http://127.0.0.1:{project.env['PORT']}/mcp"


def free_port(_project):
    return "http://127.0.0.1:{port}/mcp"


def run_by_the_proxy(url, server, mode, can_ask, project):
    command = server(project)
    client = project.connect(["--url", url(project), "--", *command], "ts2", mode)
    sdks.first_calls(client)
    sdks.edit(project, client)
    sdks.broken_edit(project, client, sdks.BREAKAGE[project.server.split(".")[1]])
    sdks.crash(client)
    if can_ask:
        sdks.question(client)
        sdks.edit_during_a_question(project, client)
    client.close()
    project.expect_gone()


def run_by_something_else(server, mode, _can_ask, project):
    url = fixed_port(project)
    server(project)
    command = ["node" if project.server.endswith("mjs") else interpreter("py2"), project.server]

    def start():
        with project.stderr.open("a") as log:
            return subprocess.Popen(command, cwd=project.folder, env=project.env, stdout=log, stderr=log)

    process = start()
    client = project.connect(["--url", url], "ts2", mode)
    wait_until(lambda: "only_in_v0" in client.tools(), client.tools)
    expect_answer(client.call("version"), "v0")

    process.kill()
    process.wait()
    project.edit("v1")
    client.send("call", "version")
    process = start()
    expect_answer(client.expect("reply"), "v1", notice="only_in_v1")
    client.expect("tools_changed")
    client.close()
    assert process.poll() is None, "the proxy stopped a server that it did not start"
    process.kill()
    process.wait()


# Each with the client's mode, and whether the server can ask the client a question.
SERVERS = {
    "Python, stateful": (partial(python, ""), "legacy", True),
    "Python, stateless": (partial(python, "stateless_http=True, json_response=True"), "legacy", False),
    "Python, modern": (partial(python, ""), "auto", True),
    "TypeScript, Express and npm": (express, "auto", True),
}
FORMS = {
    "on a fixed port": partial(run_by_the_proxy, fixed_port),
    "on {port}": partial(run_by_the_proxy, free_port),
    "run by something else": run_by_something_else,
}

if __name__ == "__main__":
    main(
        {
            f"HTTP: {name}, {form}": partial(run, *server)
            for name, server in SERVERS.items()
            for form, run in FORMS.items()
        }
    )
