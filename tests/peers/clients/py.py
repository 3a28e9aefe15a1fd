"""A client on the Python SDK, 1.x or 2.x, steered as `rig.Client` describes."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp import types

SETUP = json.loads(sys.argv[1])
SERVER = mcp.StdioServerParameters(command=SETUP["command"], args=SETUP["args"], env=SETUP["env"])
answers = asyncio.Queue()


def emit(event, value=None):
    print(json.dumps([event, value]), flush=True)


async def on_question(_context, params):
    emit("question", params.message)
    return types.ElicitResult(action="accept", content={"name": await answers.get()})


async def on_message(message):
    if isinstance(message, Exception):
        emit("complaint", repr(message))
    elif isinstance(getattr(message, "root", message), types.ToolListChangedNotification):
        emit("tools_changed")


@asynccontextmanager
async def connect_v1():
    async with (
        mcp.stdio_client(SERVER) as streams,
        mcp.ClientSession(*streams, elicitation_callback=on_question, message_handler=on_message) as session,
    ):
        await session.initialize()
        emit("connected", "legacy")
        yield session


@asynccontextmanager
async def connect_v2():
    # In the modern era a change counts only if it arrives on the subscription.
    async def on_legacy_message(message):
        if isinstance(message, Exception) or client.protocol_version < "2026":
            await on_message(message)

    async def follow(subscription):
        async for _ in subscription:
            emit("tools_changed")
        emit("complaint", "the subscription ended")

    client = mcp.Client(SERVER, mode=SETUP["mode"], elicitation_callback=on_question, message_handler=on_legacy_message)
    async with client:
        if client.protocol_version < "2026":
            emit("connected", "legacy")
            yield client
            return
        async with client.listen(tools_list_changed=True) as subscription, asyncio.TaskGroup() as tasks:
            following = tasks.create_task(follow(subscription))
            emit("connected", "modern")
            yield client
            following.cancel()


async def report(request):
    try:
        emit("reply", (await request).model_dump(mode="json", by_alias=True, exclude_none=True))
    except Exception as error:
        emit("reply", {"error": repr(error)})


async def main():
    connect = connect_v1 if SETUP["sdk"] == "py1" else connect_v2
    async with connect() as client, asyncio.TaskGroup() as tasks:
        while line := await asyncio.to_thread(sys.stdin.readline):
            match json.loads(line):
                case ["answer", name]:
                    answers.put_nowait(name)
                case ["list", _]:
                    tasks.create_task(report(client.list_tools()))
                case ["call", tool]:
                    tasks.create_task(report(client.call_tool(tool, {})))


asyncio.run(main())
