"""Every official client against every official server, through the proxy, in each era that they share.

Usage: sdks.py BINARY [FILTER], once `run` has installed the SDKs.
"""

from functools import partial

from rig import expect_answer, interpreter, main

CLIENTS = [("ts1", "legacy"), ("ts2", "legacy"), ("ts2", "auto"), ("py1", "legacy"), ("py2", "legacy"), ("py2", "auto")]
SERVERS = ["ts1.mjs", "ts2.mjs", "py1.py", "py2.py"]
PINNED = {"pin": "2026-07-28"}
BREAKAGE = {"mjs": 'throw new Error("broken on purpose");', "py": 'raise RuntimeError("broken on purpose")'}


def session(sdk, mode, server, project):
    server_sdk, language = server.split(".")
    project.add_server(server, f"server.{language}")
    client = project.connect(["--", interpreter(server_sdk), project.server], sdk, mode)
    assert client.era == ("modern" if mode == "auto" and server_sdk.endswith("2") else "legacy"), client.era

    first_calls(client)
    edit(project, client)
    broken_edit(project, client, BREAKAGE[language])
    crash(client)
    question(client)
    edit_during_a_question(project, client)
    client.close()
    project.expect_gone()


def broken_first_start(mode, server, project):
    """The proxy accepts the modern era before it can know whether the server speaks it."""
    server_sdk, language = server.split(".")
    project.add_server(server, f"server.{language}")
    project.edit("v0", BREAKAGE[language])
    client = project.connect(["--", interpreter(server_sdk), project.server], "ts2", mode)
    assert "reload_status" in client.tools()
    assert "broken on purpose" in client.call("version")["error"]
    project.edit("v1")
    expect_answer(client.call("version"), "v1")
    client.expect("tools_changed")
    assert "only_in_v1" in client.tools()
    project.edit("v2")
    expect_answer(client.call("typed"), "v2")
    client.close()


def first_calls(client):
    tools = client.tools()
    assert {"only_in_v0", "reload_status"} <= tools.keys(), tools.keys()
    assert "outputSchema" in tools["typed"]
    expect_answer(client.call("version"), "v0")
    status = client.call("reload_status")
    assert "content" in status and not status.get("isError"), status


def edit(project, client):
    assert client.events["tools_changed"].empty(), "told of a change before there was one"
    project.edit("v1")
    expect_answer(client.call("version"), "v1", notice="only_in_v1")
    client.expect("tools_changed")
    tools = client.tools()
    assert "only_in_v1" in tools and "only_in_v0" not in tools, tools.keys()
    expect_answer(client.call("only_in_v1"), "v1")


def broken_edit(project, client, breakage):
    project.edit("v2", breakage)
    typed = client.call("typed")
    expect_answer(typed, "v1", notice="broken on purpose")
    assert typed["structuredContent"] == {"result": "v1"}, typed
    assert typed["content"][-1]["type"] == "resource", typed
    expect_answer(client.call("version"), "v1", notice="reload_server")

    project.edit("v3")
    expect_answer(client.call("version"), "v3")
    client.expect("tools_changed")


def crash(client):
    reply = client.call("crash")
    assert "logMcpRestarted" in reply.get("error", ""), reply
    expect_answer(client.call("version"), "v3")


def question(client):
    client.send("call", "ask")
    assert client.expect("question") == "Who is there?"
    client.send("answer", "the first caller")
    expect_answer(client.expect("reply"), "v3 greets the first caller")


def edit_during_a_question(project, client):
    """The code that asked gets the answer, and only then makes way."""
    client.send("call", "ask")
    client.expect("question")
    project.edit("v4")
    # Shows that the proxy has seen the edit. Unlike a call, it needs nothing from a client busy with its question.
    project.expect_state(lambda state: state["waitingOn"])
    client.send("answer", "the second caller")
    expect_answer(client.expect("reply"), "v3 greets the second caller")
    expect_answer(client.call("version"), "v4")


if __name__ == "__main__":
    main(
        {
            f"{sdk} client ({mode}), {server[:3]} server": partial(session, sdk, mode, server)
            for sdk, mode in CLIENTS
            for server in SERVERS
        }
        | {
            f"pinned client, {server[:3]} server broken at first": partial(broken_first_start, PINNED, server)
            for server in SERVERS
        }
    )
