// A server on the TypeScript SDK 2.x, for both eras.
import { acceptedContent, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const VERSION = "v0";
const text = (text) => ({ content: [{ type: "text", text }] });
const Person = z.object({ name: z.string() });

serveStdio(() => {
  const server = new McpServer({ name: "ts2", version: "1.0.0" });
  server.registerTool("version", {}, () => text(VERSION));
  server.registerTool(`only_in_${VERSION}`, {}, () => text(VERSION));
  server.registerTool("typed", { outputSchema: z.object({ result: z.string() }) }, () => ({
    ...text(VERSION),
    structuredContent: { result: VERSION },
  }));
  server.registerTool("crash", {}, () => process.exit(7));
  server.registerTool("ask", {}, ({ mcpReq }) => {
    const person = acceptedContent(mcpReq.inputResponses, "person", Person);
    if (person) return text(`${VERSION} greets ${person.name}`);
    const question = inputRequired.elicit({ message: "Who is there?", requestedSchema: Person });
    return inputRequired({ inputRequests: { person: question } });
  });
  return server;
});
