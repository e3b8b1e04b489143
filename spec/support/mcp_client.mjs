// Tours a daemon with an official client. Arguments: the peers' folder, the era, and a URL or the program.
import { createRequire } from "node:module";

const [peers, era, place] = process.argv.slice(2);
const require = createRequire(peers + "/");
const library = era === "sdk"
  ? { ...require("@modelcontextprotocol/sdk/client/index.js"), ...require("@modelcontextprotocol/sdk/client/stdio.js"),
      ...require("@modelcontextprotocol/sdk/client/streamableHttp.js") }
  : { ...require("@modelcontextprotocol/client"), ...require("@modelcontextprotocol/client/stdio") };

let announce;
const announced = new Promise((resolve) => { announce = resolve; });
const client = new library.Client({ name: "spec", version: "1" }, {
  versionNegotiation: era === "modern" ? { mode: { pin: "2026-07-28" } } : undefined,
  listChanged: { tools: { onChanged: (error, tools) => announce(tools.map((tool) => tool.name)) } },
});
await client.connect(place.startsWith("http")
  ? new library.StreamableHTTPClientTransport(new URL(place),
    { requestInit: { headers: { Authorization: "Bearer " + process.env.LUNETTE_TOKEN } } })
  : new library.StdioClientTransport({ command: place, args: ["mcp"], env: process.env }));

const call = (name, args, options) =>
  client.callTool({ name, arguments: args }, ...(era === "sdk" ? [undefined, options] : [options]));
const text = (result) => (result.isError ? "error: " : "") + result.content[0].text;
const seen = { tools: (await client.listTools()).tools.map((tool) => tool.name), progress: [] };
await call("sh", { script: "sleep 0.1; echo one!; sleep 0.2; echo two!; sleep 0.2" },
  { onprogress: (progress) => seen.progress.push(progress.message) });
seen.read = text(await call("fs_read_text_file", { path: "/workspace/notes.txt" }));
seen.denied = text(await call("fs_read_text_file", { path: "/workspace/private/plan.txt" }));
seen.pending = text(await call("risky", { script: "true" }));
const abort = new AbortController();
seen.cancelled = await call("sh", { script: "sleep 0.1; echo !; sleep 300" },
  { signal: abort.signal, onprogress: () => abort.abort() }).catch(() => true);
console.log(JSON.stringify(seen));
console.log(JSON.stringify(await announced));
await client.close();
