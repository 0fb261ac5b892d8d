// An MCP host on the official TypeScript SDK. It reads where the lab is, and prints what it saw.
import { json } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

async function experiment(transport) {
  const client = new Client({ name: "typescript-host", version: "1" });
  client.onerror = (error) => {
    if (error.name !== "AbortError") throw error;
  };
  await client.connect(transport);
  await client.listTools(); // From here on the SDK checks each result against its output schema.
  const call = async (name, args) =>
    (await client.callTool({ name, arguments: args })).structuredContent;

  const [{ device_id }] = (await call("list_devices", {})).data;
  const [{ capability_id }] = (await call("describe_device", { device_id })).data.capabilities;
  const hold = (target_celsius) =>
    call("submit_execution", {
      request: { device_id, capability_id, arguments: { target_celsius, duration_s: 0.01 } },
    });
  const submitted = (await hold(37)).data;
  const ended = (await call("get_execution", { run_id: submitted.run_id, wait_s: 25 })).data;
  const refused = (await hold(120)).error;
  await client.close();
  return { submitted: submitted.status, ended: ended.status, refused: refused.code };
}

const lab = await json(process.stdin);
const requestInit = { headers: { Authorization: `Bearer ${lab.token}` } };
const stdio = await experiment(new StdioClientTransport(lab.stdio));
const http = await experiment(new StreamableHTTPClientTransport(new URL(lab.url), { requestInit }));
console.log(JSON.stringify({ stdio, http }));
