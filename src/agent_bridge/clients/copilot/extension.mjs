// agent-bridge's extension for Copilot CLI. `agent-bridge install` writes this file and `uninstall` removes it.
//
// Copilot CLI runs one for each session. It starts a turn whenever the daemon sends it a notice, and does nothing else.

import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
import { joinSession } from "@github/copilot-sdk/extension"

const [program, ...args] = __RELAY__
const RESTART_AFTER = 10_000

const session = await joinSession({})

async function wake(line) {
  const { notice } = JSON.parse(line)
  // A prompt with a source is not shown on the screen, so the human is told why a turn begins.
  const told = session.log("agent-bridge: mail has come for this session.")
  await Promise.all([told, session.rpc.send({ prompt: notice, source: "agent-bridge", billable: false })])
}

/** The `relay` process holds the connection to the daemon, and outlives daemons. It ends with this process. */
function listen() {
  const env = { ...process.env, COPILOT_AGENT_SESSION_ID: session.sessionId }
  const relay = spawn(program, args, { env, stdio: ["pipe", "pipe", "ignore"], windowsHide: true })
  relay.on("error", () => {}).on("close", () => setTimeout(listen, RESTART_AFTER).unref())
  // If a wake fails, the daemon sees that no turn began, and keeps the mail.
  createInterface({ input: relay.stdout }).on("line", (line) => wake(line).catch(() => {}))
}

listen()
