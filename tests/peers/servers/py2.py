"""A server on the Python SDK 2.x, for both eras."""

import os
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

VERSION = "v0"
server = MCPServer("py2")


class Person(BaseModel):
    name: str


def who():
    return Elicit("Who is there?", Person)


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


# In the modern era the answer comes with a state that only the process that asked can decrypt.
@server.tool()
def ask(person: Annotated[Person, Resolve(who)]):
    return f"{VERSION} greets {person.name}"


server.run()
