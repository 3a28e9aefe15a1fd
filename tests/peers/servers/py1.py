"""A server on the Python SDK 1.x."""

import os

from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

VERSION = "v0"
server = FastMCP("py1")


class Person(BaseModel):
    name: str


@server.tool(name=f"only_in_{VERSION}")
@server.tool()
def version():
    return VERSION


@server.tool()
def typed() -> str:
    return VERSION


@server.tool()
def crash():
    os._exit(7)


@server.tool()
async def ask(context: Context):
    answer = await context.elicit("Who is there?", Person)
    return f"{VERSION} greets {answer.data.name}"


server.run()
