// Usage: node official_client.mjs CLIENTS_FOLDER (URL TOKEN | - COMMAND...)
import { createRequire } from "node:module"

const [folder, url, ...rest] = process.argv.slice(2)
const require = createRequire(`${folder}/`)
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client")
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio")

const client = new Client({ name: "typescript", version: "1" })
await client.connect(
  url === "-"
    ? new StdioClientTransport({ command: rest[0], args: rest.slice(1), env: process.env })
    : new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } }),
)
const { tools } = await client.listTools()
const sent = await client.callTool({ name: "send", arguments: { to: "human", text: `${tools.some(tool => tool.name === "inbox")}` } })
console.log(sent.content[0].text)
await client.close()
