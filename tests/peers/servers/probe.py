"""A server with no dependencies. Each of its tools is a function that gives text."""

import json
import os
import sys


def result(method, params, tools):
    if method == "initialize":
        info = {"name": "probe", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in tools]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": str(tools[params["name"]]())}]}
    return {}


def serve(**tools):
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            answer = result(message["method"], message.get("params"), {"pid": os.getpid, **tools})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answer}), flush=True)
