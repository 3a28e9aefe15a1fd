"""Servers on the official SDKs' Streamable HTTP transports, edited through each form of `--url`.

Usage: streamable_http.py BINARY [FILTER], once `run` has installed the SDKs.
"""

import json
import os
import signal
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


def answers_anew(client, old, new):
    """Whether the new code answers. The old code must say that it may be old."""
    reply = client.call("version")
    if reply.get("content", [{}])[0].get("text") == new:
        return True
    if "may have run" not in reply.get("error", ""):
        expect_answer(reply, old, notice="older code")
    return False


def under_uvicorn_reload(options, mode, project):
    """Its socket stays open throughout, and its server exits only once every stream is closed."""
    url = fixed_port(project)
    project.add_server("py2.py", "server.py")
    project.source = project.source.replace("server.run()", f"app = server.streamable_http_app({options})")
    project.edit("v0")
    command = [interpreter("py2"), "-m", "uvicorn", "--reload", "--port", project.env["PORT"], "server:app"]
    with project.stderr.open("a") as log:
        process = subprocess.Popen(
            command, cwd=project.folder, env=project.env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        client = project.connect(["--hold", "15s", "--url", url], "ts2", mode)
        wait_until(lambda: "only_in_v0" in client.tools(), client.tools)

        for old, new in [("v0", "v1"), ("v1", "v2")]:
            # A new body, which no list of tools shows.
            project.write("server.py", project.source.replace("return VERSION", f"return {new!r}"))
            wait_until(partial(answers_anew, client, old, new), lambda: "the old code went on answering")
        assert len(client.call("version")["content"]) == 1, "the restart went unseen"

        project.edit("v3", sdks.BREAKAGE["py"])
        wait_until(lambda: "broken on purpose" in project.stderr.read_text(), lambda: "no restart")
        assert "no request was sent" in client.call("version")["error"]

        while not client.events["tools_changed"].empty():
            client.expect("tools_changed")
        project.edit("v4")
        client.expect("tools_changed")
        expect_answer(client.call("version"), "v4", notice="only_in_v4")
        client.close()
    finally:
        os.killpg(process.pid, signal.SIGKILL)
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
        | {
            f"HTTP: uvicorn --reload, {state}, {mode}": partial(under_uvicorn_reload, options, mode)
            for state, options in [("stateful", ""), ("stateless", "stateless_http=True")]
            for mode in ["legacy", "auto"]
        }
    )
