// A server with no dependencies. Each of its tools is a function that gives text.
import { createInterface } from "node:readline";

async function result({ method, params }, tools) {
  if (method === "initialize") {
    const serverInfo = { name: "probe", version: "1" };
    return { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo };
  }
  if (method === "tools/list") {
    return { tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) };
  }
  return method === "tools/call" ? { content: [{ type: "text", text: String(await tools[params.name]()) }] } : {};
}

export function serve(tools) {
  createInterface({ input: process.stdin }).on("line", async (line) => {
    const message = JSON.parse(line);
    if (!("id" in message)) return;
    const answer = await result(message, { pid: () => process.pid, ...tools });
    console.log(JSON.stringify({ jsonrpc: "2.0", id: message.id, result: answer }));
  });
}
