// agent-bridge's plugin for opencode. `agent-bridge install` writes this file and `uninstall` removes it.
//
// It adds the MCP server, stamps each call with its session, reports what sessions do, and wakes them. The daemon
// decides; this only translates. No fault of the bridge may make a hook here throw or hang.

import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
import { parseArgs } from "node:util"

const SETTINGS = __SETTINGS__

// opencode shows a tool as <server>_<tool>. This dialect's names come out whole if the server supplies their start.
const NAMESAKE = SETTINGS.dialect === "opencode-agent-bridge"
const SERVER = NAMESAKE ? "agent_bridge" : "bridge"
const MCP = SETTINGS.mcp.map((word) => (NAMESAKE && word === SETTINGS.dialect ? `${word}:unprefixed` : word))
const LATE_NOTICE = "[agent-bridge] There is mail for this session. Call any tool to read it."
const MAIL_HEADING = /^m\d+ from /m

const IN_TERMINAL = /tui[\\/]worker\.[jt]s$/.test(process.argv[1] ?? "")
// `run` ends with its turn, and under `acp` an editor owns the turns.
const WAKES = !process.env.AGENT_BRIDGE_JOB && !["run", "acp"].includes(process.argv[2])
// There an MCP result goes to the model's script, which may drop it.
const CODE_MODE = process.env.OPENCODE_EXPERIMENTAL_CODE_MODE || process.env.OPENCODE_EXPERIMENTAL

const CALL_TIMEOUT = 25 * 3600_000 // the daemon ends every wait within a day
const PATIENCE = 10_000

/** The `relay` process, which outlives daemons. It starts on first use, and never keeps opencode running. */
class Relay {
  #asked = new Map()
  #number = 0
  #failedAt = -Infinity
  #child

  constructor(folder, onNote) {
    this.folder = folder
    this.onNote = onNote
  }

  /** The daemon's answer, or an empty one. An answer that comes after our patience goes to `onLate`. */
  ask(payload, onLate) {
    if (!this.#child && performance.now() - this.#failedAt > PATIENCE) this.#start()
    if (!this.#child) return Promise.resolve({})
    const id = ++this.#number
    const stuck = [...this.#asked.values()].some((each) => each.late)
    return new Promise((resolve) => {
      const request = { late: false, settle: (answer) => (request.late ? onLate?.(answer) : resolve(answer)) }
      const giveUp = () => {
        request.late = true
        resolve({})
      }
      request.timer = later(giveUp, stuck ? 0 : PATIENCE)
      this.#asked.set(id, request)
      this.#child.stdin.write(JSON.stringify({ id, client: "opencode", payload }, wellFormed) + "\n")
    })
  }

  close() {
    this.#child?.stdin.end()
    this.#child = undefined
    this.#failedAt = Infinity
  }

  #start() {
    const [program, ...args] = SETTINGS.relay
    const env = { ...process.env, AGENT_BRIDGE_WAKES: WAKES ? "1" : "" }
    this.#failedAt = performance.now()
    const child = spawn(program, args, { cwd: this.folder, env, stdio: ["pipe", "pipe", "ignore"], windowsHide: true })
    const gone = () => {
      if (this.#child === child) this.#child = undefined
      for (const id of this.#asked.keys()) this.#settle(id, {})
    }
    this.#child = child.on("error", gone).on("close", gone)
    child.stdin.on("error", () => {})
    createInterface({ input: child.stdout }).on("line", quietly((line) => this.#receive(JSON.parse(line))))
    for (const handle of [child, child.stdin, child.stdout]) handle.unref?.()
  }

  #receive(line) {
    return "id" in line ? this.#settle(line.id, JSON.parse(line.output || "{}")) : this.onNote(line)
  }

  #settle(id, answer) {
    const request = this.#asked.get(id)
    this.#asked.delete(id)
    clearTimeout(request?.timer)
    request?.settle(answer)
  }
}

export const AgentBridge = async ({ client, directory }) => {
  const relay = new Relay(directory, quietly(({ argv, ring }) => (argv ? launched(argv) : rung(ring))))
  const sessions = new Map()
  const home = blank("") // the home screen, which has no session until its first prompt
  let launch = {}
  let shown = ""
  let agents

  const infoOf = async (id) => (await client.session.get({ path: { id } })).data

  function blank(id, fresh = false) {
    const state = { id, fresh, busy: false, waking: false, dialogs: new Set(), answer: new Map() }
    // `mail` waits for a tool's result to carry it. `unread` is in results that no step of the model has followed.
    return Object.assign(state, { root: state, mail: [], noticed: 0, unread: [], summarised: [] })
  }

  /** What we know of a session. A subagent's `root` is the session that the bridge knows. */
  function find(id, info) {
    const load = async () => {
      const fresh = Boolean(info)
      info ??= await infoOf(id)
      if (!info) throw new Error(`no session ${id}`)
      const session = blank(id, fresh)
      return info.parentID ? Object.assign(session, { root: (await find(info.parentID)).root }) : session
    }
    if (!sessions.has(id)) sessions.set(id, load().catch((error) => (sessions.delete(id), Promise.reject(error))))
    return sessions.get(id)
  }

  function tell(session, kind, fields = {}, onLate = undefined) {
    const subagent = session.root !== session
    return relay.ask({ kind, native_id: session.root.id, folder: directory, subagent, ...fields }, onLate)
  }

  /** No event says which session a window opens with, and only the daemon can see the command line. */
  async function launched(argv) {
    const word = (short) => ({ type: "string", short })
    const flag = (short) => ({ type: "boolean", short })
    const options = { session: word("s"), model: word("m"), agent: { type: "string" }, continue: flag("c") }
    launch = parseArgs({ args: argv, options, strict: false }).values
    let info
    if (!launch.fork && launch.session) info = await infoOf(launch.session)
    else if (!launch.fork && launch.continue) {
      const roots = (await client.session.list()).data.filter((each) => !each.parentID)
      info = roots.sort((a, b) => b.time.updated - a.time.updated)[0]
    }
    shown ||= info?.id ?? ""
    const session = info ? await find(info.id) : home
    tell(session, "start", { title: titleOf(info) })
    dialog(session, "undo", Boolean(info?.revert))
  }

  /** A busy session gets its mail with a tool's result, or is rung again when its turn ends. */
  async function rung(id) {
    const session = await (id ? find(id) : home)
    if ((session === home && shown) || session.busy || session.waking || session.dialogs.size) return
    const go = quietly(({ wake }) => (wake ? start(session, wake) : (session.waking = false)))
    session.waking = true
    const answer = await tell(session, "bell", {}, go)
    await go(answer)
  }

  async function start(session, notice) {
    expectTurn(session)
    const info = session === home ? (await client.session.create({ body: {} })).data : await infoOf(session.id)
    // Without these the turn would run as the default agent, and a Plan session could edit.
    let body = { agent: info.agent, model: info.model && { providerID: info.model.providerID, modelID: info.model.id } }
    if (session === home) {
      const [providerID, ...rest] = launch.model?.split("/") ?? []
      body = { agent: launch.agent, model: providerID && { providerID, modelID: rest.join("/") } }
      await client.tui.publish({ body: { type: "tui.session.select", properties: { sessionID: (shown = info.id) } } })
    }
    if (info.model?.variant !== "default") body.variant = info.model?.variant
    body.parts = [{ type: "text", text: notice, metadata: { bridge: {} } }]
    await client.session.promptAsync({ path: { id: info.id }, body })
    if (IN_TERMINAL && info.id !== shown) {
      await client.tui.showToast({ body: { message: `Mail woke the session "${info.title}".`, variant: "info" } })
    }
  }

  /** A prompt may start no turn at all, and then no event would end it. */
  function expectTurn(session) {
    session.waking = true
    clearTimeout(session.timer)
    session.timer = later(() => {
      session.waking = false
      if (!session.busy && session !== home) tell(session, "idle")
    }, PATIENCE)
  }

  async function accessOf(name) {
    agents ??= client.app.agents()
    const rules = (await agents).data?.find((each) => each.name === name)?.permission ?? []
    const rule = rules.findLast((each) => ["*", "edit"].includes(each.permission) && each.pattern === "*")
    return { allow: "edit", ask: "ask", deny: "read" }[rule?.action] ?? ""
  }

  function dialog({ root }, id, open) {
    if (root.dialogs.has(id) === open) return
    root.dialogs[open ? "add" : "delete"](id)
    tell(root, root.dialogs.size ? "permission" : root.busy ? "busy" : "idle")
  }

  function statusChanged(session, status) {
    if (status.type === "retry") {
      // The daemon decides whether this is a usage limit.
      session.retrying = true
      tell(session, "fail", { text: status.message, retries_at: status.next, needs_action: Boolean(status.action) })
    } else if (status.type === "busy") {
      if (!session.busy) tell(session, "busy")
      clearTimeout(session.timer)
      Object.assign(session, { busy: true, waking: false, error: undefined })
    } else if (session.busy) {
      const { error, answer } = session
      const kind = !error ? "stop" : error.name === "MessageAbortedError" ? "interrupt" : "fail"
      tell(session, kind, { text: error ? (error.data?.message ?? error.name) : [...answer.values()].join("\n\n") })
      Object.assign(session, { busy: false, retrying: false, compacting: false, answer: new Map(), dialogs: new Set() })
      // `/compact` ends the turn before the model has read its last results, and leaves only a summary of them.
      session.mail.unshift(...session.summarised.splice(0))
      if (session.mail.length > session.noticed && WAKES && !error) {
        session.noticed = session.mail.length // a model that calls no tool is not prompted for ever
        return start(session, LATE_NOTICE)
      }
    }
  }

  /** A turn that has sat out a usage limit goes on with no prompt, though its work may have been handed off. */
  async function reminderAfterRetry(id) {
    const session = await find(id)
    if (!session.retried) return ""
    session.retried = false
    return (await tell(session, "busy", { carries: "notice" })).context
  }

  /** The final answer is the text of the turn's last step. */
  function partChanged(session, part) {
    if (part.type === "step-start" && session.retrying) {
      Object.assign(session, { retrying: false, retried: true })
      tell(session, "busy", { source: "retry" })
    }
    if (part.type === "step-start" && !session.compacting) Object.assign(session, { unread: [], summarised: [] })
    if (part.type === "step-start" || part.type === "tool") session.answer.clear()
    if (part.type === "text" && part.time?.end && !part.synthetic && !session.compacting) {
      session.answer.set(part.id, part.text)
    }
  }

  async function onEvent({ type, properties: about }) {
    const id = about.sessionID ?? about.part?.sessionID ?? about.info?.id
    if (type === "session.created") find(id, about.info)
    else if (!sessions.has(id) && type !== "session.status") return
    const session = await find(id)
    const [, step] = /^(?:permission|question)\.(asked|replied|rejected)$/.exec(type) ?? []
    if (step) return dialog(session, about.id ?? about.requestID, step === "asked")
    if (session.root !== session) return
    switch (type) {
      case "session.created":
        shown ||= id
        return tell(session, "start", { title: titleOf(about.info) })
      case "session.updated":
        if (about.info.time.archived) return tell(session, "end")
        // A wake would make an /undo final.
        dialog(session, "undo", Boolean(about.info.revert))
        if (titleOf(about.info) === (session.title ?? "")) return
        return tell(session, "info", { title: (session.title = titleOf(about.info)) })
      case "session.deleted":
        return tell(session, "end")
      case "session.status":
        return statusChanged(session, about.status)
      case "session.error":
        return (session.error = about.error)
      case "session.compacted":
        return (session.compacting = false)
      case "message.part.updated":
        return partChanged(session, about.part)
    }
  }

  const hooks = {
    event: ({ event }) => onEvent(event),
    dispose: () => relay.close(),

    config(config) {
      config.mcp ??= {}
      config.mcp[SERVER] = { timeout: CALL_TIMEOUT, ...config.mcp[SERVER], type: "local", command: MCP }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      const session = await find(sessionID)
      if (session.root !== session) return
      if (!session.busy) expectTurn(session)
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic && !part.metadata?.bridge)
      if (typed.length) shown = sessionID
      const source = session.fresh ? "" : "resume"
      session.fresh = true
      const text = typed.map((part) => part.text).join("\n")
      const fields = { text, human: typed.length > 0, source, access: await accessOf(message.agent), carries: "notice" }
      const { context } = await tell(session, "prompt", fields)
      // Parts are ordered by id, and this one belongs last.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}z`
      if (context) parts.push({ id, sessionID, messageID: message.id, type: "text", text: context, synthetic: true })
    },

    // The stamp is kept in the history, where the model can copy it, so it is overwritten on every call.
    async "tool.execute.before"({ tool, sessionID }, { args }) {
      if (!tool.startsWith(`${SERVER}_`)) return
      args._session = sessionID
      const { root } = await find(sessionID)
      if (root.id !== sessionID) args._session = `${root.id}/${sessionID}`
    },

    async "tool.execute.after"({ tool, sessionID, args }, result) {
      if (!result) return
      const session = await find(sessionID)
      const patched = tool === "apply_patch" ? (result.metadata?.files ?? []) : []
      const files = ["edit", "write"].includes(tool) ? [args] : patched
      const edited = files.flatMap((file) => [file.filePath, file.movePath]).filter(Boolean)
      // The relay has vouched for this mail, so it is kept until a result can carry it.
      const keep = ({ context }) => context && session.mail.push(context)
      const unseen = result.content && CODE_MODE
      keep(await tell(session, "tool", { edited, carries: unseen ? "nothing" : "mail" }, keep))
      const text = unseen ? "" : session.mail.splice(0).join("\n\n")
      if (text) session.noticed = 0
      // opencode cuts the end off a long MCP result after this hook.
      if (text && result.content) result.content.unshift({ type: "text", text })
      else if (text) result.output += `\n\n${text}`
      const ours = tool.startsWith(`${SERVER}_`) && result.content ? result.content.map((each) => each.text) : [text]
      session.unread.push(...ours.filter((each) => MAIL_HEADING.test(each)))
    },

    async "shell.env"({ sessionID }, { env }) {
      env.OPENCODE_SESSION_CWD = directory
      if (sessionID) env.OPENCODE_SESSION_ID = (await find(sessionID)).root.id
    },

    async "experimental.session.compacting"({ sessionID }) {
      const session = await find(sessionID)
      session.compacting = true
      session.summarised.push(...session.unread.splice(0))
    },

    // The brief goes on the end of the summary, since the turn may carry on with no prompt to add it to.
    async "experimental.text.complete"({ sessionID }, output) {
      const session = await find(sessionID)
      const { context } = session.compacting ? await tell(session, "start", { source: "compact" }) : {}
      if (context) output.text += `\n\n${context}`
    },
  }

  if (IN_TERMINAL) quietly(() => relay.ask({ launched: process.pid }))()
  const guarded = Object.fromEntries(Object.entries(hooks).map(([name, hook]) => [name, quietly(hook)]))
  const stamp = guarded["tool.execute.before"]
  guarded["tool.execute.before"] = async (call, output) => {
    await stamp(call, output)
    const reminder = await reminderAfterRetry(call.sessionID).catch(() => "")
    if (reminder) throw new Error(reminder) // the call does not run, and the model reads this as its result
  }
  return guarded
}

function titleOf(info) {
  return /^New session - \d/.test(info?.title) ? "" : (info?.title ?? "")
}

/** Half of a surrogate pair is no JSON that the daemon reads. */
function wellFormed(_, value) {
  return typeof value === "string" ? value.toWellFormed() : value
}

function later(work, delay) {
  return setTimeout(quietly(work), delay).unref()
}

function quietly(work) {
  return async (...args) => {
    try {
      await work(...args)
    } catch {
      // A fault of ours must not fail a tool or a prompt.
    }
  }
}
