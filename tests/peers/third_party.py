"""A published server that asks for roots, and commands that bring a watcher of their own.

Usage: third_party.py BINARY [FILTER], once `run` has installed the SDKs.
"""

import shutil
from functools import partial

from rig import SDKS, expect_answer, main

PACKAGES = SDKS / "node_modules"


def filesystem_server(project):
    """It allows no folder until the client has answered `roots/list`."""
    shutil.copytree(PACKAGES / "@modelcontextprotocol/server-filesystem", project.folder, dirs_exist_ok=True)
    entry = project.folder / "dist/index.js"
    source = entry.read_text()
    client = project.connect(["--", "node", "dist/index.js"])
    for save in range(1, 7):
        entry.write_text(source.replace("Allowed directories:", f"Allowed after save {save}:"))
        expect_answer(client.call("list_allowed_directories"), f"Allowed after save {save}:\n{project.folder}")
    client.close()
    project.expect_gone()


def own_watcher(command, flag, project):
    project.add_server("ts1.mjs", "server.mjs")
    client = project.connect(["--", *command, "server.mjs"])
    expect_answer(client.call("version"), "v0")
    for version in ["v1", "v2", "v3"]:
        project.edit(version)
        expect_answer(client.call("version"), version)

    # The watcher outlives its server, so no exit tells of this crash.
    assert "logMcpRestarted" in client.call("crash").get("error", "")
    project.edit("v4")
    expect_answer(client.call("version"), "v4")
    assert flag in project.stderr.read_text(), "the log does not say what to drop from the command"
    client.close()
    project.expect_gone()


if __name__ == "__main__":
    main(
        {
            "the official filesystem server": filesystem_server,
            "node --watch in the command": partial(own_watcher, ["node", "--watch"], "--watch"),
            "nodemon in the command": partial(own_watcher, [str(PACKAGES / ".bin/nodemon")], "nodemon"),
        }
    )
