// The plugin that opencode loads for one run. It prints what opencode.py needs to know, and asks it before each tool.

import { ChildProcess } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"

const beside = (name) => new URL(name, import.meta.url)
const print = (type, fields) => process.stdout.write(`${JSON.stringify({ ...fields, type: `wakeful.${type}` })}\n`)
const withoutAsking = (rules = {}) =>
  JSON.parse(JSON.stringify(rules), (_, action) => (action === "ask" ? undefined : action))

export default async ({ client }) => {
  const settings = JSON.parse(readFileSync(beside("settings.json"), "utf8"))
  const messages = new Map()
  const retrying = new Set()
  const refusals = new Map()
  let conversation
  let questions = 0

  // opencode counts a call only when its tools have ended. So a stop lets it wind up, and lets nothing new start.
  const stop = new AbortController()
  process.on("SIGTERM", () => {
    if (!conversation) process.exit(143)
    stop.abort()
    for (const id of retrying) client.session.abort({ path: { id } })
  })

  // It does not notice that a signal has ended a shell until the tool's timeout. An exit status it notices at once.
  const emit = ChildProcess.prototype.emit
  ChildProcess.prototype.emit = function (name, ...values) {
    const terminated = (name === "exit" || name === "close") && values[1] === "SIGTERM"
    return emit.call(this, name, ...(terminated ? [143, null] : values))
  }

  // The event for a retry has neither the status nor the body of the answer, which may hold the time of a reset.
  const send = globalThis.fetch
  globalThis.fetch = Object.assign(async (url, request) => {
    const session = new Headers(request?.headers).get("x-opencode-session-id")
    if (!session) return send(url, request)
    refusals.delete(session)
    const signal = AbortSignal.any([stop.signal, request.signal].filter(Boolean))
    const answer = await send(url, { ...request, signal })
    if (!answer.ok) {
      const responseHeaders = Object.fromEntries(answer.headers)
      refusals.set(session, { statusCode: answer.status, responseHeaders, responseBody: await answer.clone().text() })
    }
    return answer
  }, send)

  function onPart(part) {
    const { role, modelID, summary } = messages.get(part.messageID) ?? {}
    const main = part.sessionID === conversation && !summary // neither a sub-agent's nor a compaction's
    if (part.type === "step-finish") print("call", { ...part, modelID, main })
    if (part.type === "text" && part.time?.end && role === "assistant") print("text", { ...part, main })
    if (part.type === "tool" && part.state.status === "error") print("failed", { tool: part.tool, ...part.state })
  }

  function onStatus({ sessionID, status }) {
    retrying.delete(sessionID)
    if (status.type === "idle" && sessionID === conversation) print("idle")
    if (status.type === "retry") {
      retrying.add(sessionID)
      print("retry", { ...status, ...refusals.get(sessionID) })
    }
  }

  return {
    // Nobody is there to be asked, so `allow` decides instead. What the user has denied stays denied.
    async config(config) {
      delete config.permission[settings.everyTool]
      for (const scope of [config, ...Object.values(config.agent)]) {
        scope.permission = { ...withoutAsking(scope.permission), ...settings.permission }
      }
      config.mcp = { ...config.mcp, ...settings.mcp }
      config.experimental = { ...config.experimental, continue_loop_on_deny: true }
    },
    async "shell.env"(_, { env }) {
      for (const [name, value] of Object.entries(settings.shellEnv)) env[name] = value ?? undefined
    },
    async "chat.message"({ sessionID }) {
      if (!conversation) print("opened", { id: (conversation = sessionID) })
    },
    async "chat.params"() {
      stop.signal.throwIfAborted()
    },
    // opencode has read its input to the end by now, so the answer comes as a file.
    async "tool.execute.before"({ tool }, { args }) {
      const question = ++questions
      print("tool", { question, tool, args })
      while (!existsSync(beside(`${question}.yes`))) {
        if (existsSync(beside(`${question}.no`))) throw new Error(settings.refusal)
        await sleep(2, null, { signal: stop.signal })
      }
      stop.signal.throwIfAborted()
    },
    async "tool.execute.after"(_, result) {
      print("output", { text: result?.output ?? result?.content?.map((item) => item.text).join("\n") })
    },
    async event({ event: { type, properties } }) {
      if (!conversation) return // a fork announces the old calls that it copies
      if (type === "message.updated") messages.set(properties.info.id, properties.info)
      if (type === "message.part.updated") onPart(properties.part)
      if (type === "session.status") onStatus(properties)
      if (type === "session.error" && properties.sessionID === conversation) print("error", properties.error)
      if (type === "permission.asked") print("asked", properties)
    },
  }
}
