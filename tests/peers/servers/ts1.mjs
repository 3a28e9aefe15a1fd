// A server on the TypeScript SDK 1.x.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const VERSION = "v0";
const text = (text) => ({ content: [{ type: "text", text }] });
const server = new McpServer({ name: "ts1", version: "1.0.0" });

server.registerTool("version", {}, () => text(VERSION));
server.registerTool(`only_in_${VERSION}`, {}, () => text(VERSION));
server.registerTool("typed", { outputSchema: { result: z.string() } }, () => ({
  ...text(VERSION),
  structuredContent: { result: VERSION },
}));
server.registerTool("crash", {}, () => process.exit(7));
server.registerTool("ask", {}, async () => {
  const { content } = await server.server.elicitInput({
    message: "Who is there?",
    requestedSchema: { type: "object", properties: { name: { type: "string" } } },
  });
  return text(`${VERSION} greets ${content.name}`);
});

await server.connect(new StdioServerTransport());
