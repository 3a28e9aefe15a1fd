// A server that needs compiling, and whose timer keeps it alive after its input ends.
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const VERSION: string = "v0";

setInterval(() => {}, 1000);

serveStdio(() => {
  const server = new McpServer({ name: "ticking", version: "1.0.0" });
  server.registerTool("version", {}, () => ({ content: [{ type: "text", text: VERSION }] }));
  return server;
});
