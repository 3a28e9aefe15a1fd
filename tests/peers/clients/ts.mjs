// A client on the TypeScript SDK, 1.x or 2.x, steered as `rig.Client` describes.
import { createInterface } from "node:readline";

const { sdk, mode, command, args, env } = JSON.parse(process.argv[2]);
const emit = (event, value) => console.log(JSON.stringify([event, value]));

async function load() {
  if (sdk === "ts2") {
    return {
      ...(await import("@modelcontextprotocol/client")),
      ...(await import("@modelcontextprotocol/client/stdio")),
      elicitation: "elicitation/create",
      roots: "roots/list",
    };
  }
  return {
    ...(await import("@modelcontextprotocol/sdk/client/index.js")),
    ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
    elicitation: (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema,
    roots: (await import("@modelcontextprotocol/sdk/types.js")).ListRootsRequestSchema,
  };
}

const { Client, StdioClientTransport, elicitation, roots } = await load();
const client = new Client(
  { name: sdk, version: "1.0.0" },
  {
    capabilities: { elicitation: { form: {} }, roots: {} },
    listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => emit("tools_changed", null) } },
    versionNegotiation: { mode },
  },
);

let answer;
client.setRequestHandler(elicitation, ({ params }) => {
  emit("question", params.message);
  return new Promise((resolve) => {
    answer = (name) => resolve({ action: "accept", content: { name } });
  });
});
client.setRequestHandler(roots, () => ({ roots: [{ uri: `file://${process.cwd()}` }] }));
client.onerror = (error) => emit("complaint", String(error));

await client.connect(new StdioClientTransport({ command, args, env }));
emit("connected", client.getProtocolEra?.() ?? "legacy");

const report = (request) =>
  request.then(
    (result) => emit("reply", result),
    (error) => emit("reply", { error: String(error) }),
  );

for await (const line of createInterface({ input: process.stdin })) {
  const [order, value] = JSON.parse(line);
  if (order === "answer") answer(value);
  if (order === "list") report(client.listTools());
  if (order === "call") report(client.callTool({ name: value, arguments: {} }));
}
await client.close();
