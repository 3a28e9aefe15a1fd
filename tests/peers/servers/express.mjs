// Serves the `server` of ts1.mjs on Streamable HTTP, behind Express. It is appended to that file.
import { randomUUID } from "node:crypto";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express from "express";

let transport;
const app = express();
app.use(express.json());
app.all("/mcp", async (request, response) => {
  if (request.body?.method === "initialize") {
    await globalThis.server.close();
    transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
    await globalThis.server.connect(transport);
  } else if (!transport || transport.sessionId !== request.headers["mcp-session-id"]) {
    const error = { code: -32000, message: "Bad Request: No valid session ID provided" };
    return response.status(400).json({ jsonrpc: "2.0", id: null, error });
  }
  await transport.handleRequest(request, response, request.body);
});
app.listen(process.env.PORT, "127.0.0.1");
