// Talking to the daemon, and what this browser remembers.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
export const parse = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

export const recall = (name, storage = localStorage) => JSON.parse(storage.getItem(name));

export function remember(name, value, storage = localStorage) {
  try {
    if (value) storage.setItem(name, JSON.stringify(value));
    else storage.removeItem(name);
  } catch {
    toast("This browser has no room to keep that through a reload.", true);
  }
}

const SIGNED_OUT = "This browser is signed out. Run “agent-bridge board” to sign in again. What you wrote is kept.";
const PATIENCE = 15_000; // for the answer to a call
const DAEMON_REMEMBERS = 55 * 60_000; // the keys of calls, for an hour
remember("seal", document.documentElement.dataset.seal); // shared, so that signing one tab in again revives the others

// The daemon answered, and said no.
export class Refusal extends Error {
  constructor(status, message, html) {
    super(message);
    Object.assign(this, { status, html });
  }
}

export async function request(path, { headers, ...options } = {}) {
  const response = await fetch(path, { ...options, headers: { ...headers, "X-Board-Key": recall("key") ?? "" } });
  if (response.status === 401) throw new Refusal(401, SIGNED_OUT);
  // Without the seal, the answer is from whoever holds the port while the daemon is down.
  if (response.headers.get("X-Board-Seal") !== recall("seal")) throw new Error("That was not the daemon.");
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => null);
  throw new Refusal(response.status, answer?.error?.message ?? "The daemon failed at this. See daemon.log in its folder.", answer?.html);
}

export function post(operation, values, headers) {
  const options = { method: "POST", body: JSON.stringify(values), signal: AbortSignal.timeout(PATIENCE) };
  return request(`/api/${operation}`, { ...options, headers: { ...headers, "Content-Type": "application/json" } });
}

// Returns the result, or nothing after saying why. A call that got no answer keeps its key, so that repeating it acts
// once. The key belongs to the `draft` that the call was made from, or else to that very call.
export async function call(operation, values, draft = `${operation} ${JSON.stringify(values)}`) {
  const name = `unanswered ${draft}`;
  const attempt = recall(name) ?? { key: crypto.randomUUID(), at: Date.now() };
  const forgotten = Date.now() - attempt.at > DAEMON_REMEMBERS;
  if (forgotten && !confirm("You tried this a while ago and got no answer, so it may have gone through. Try again?")) return;
  remember(name, attempt);
  try {
    const result = await post(operation, values, { "Idempotency-Key": attempt.key });
    remember(name, null);
    return result;
  } catch (error) {
    // Only the operation's own refusal shows that no earlier try went through.
    if (error.html && error.status < 500) remember(name, null);
    if (error instanceof Refusal) toast(error.html ? parse(error.html) : error.message, true);
    else toast("The daemon did not answer. What you wrote is kept, and sending it again sends it once.", true);
  }
}

export function keepDraft(draft, value) {
  remember(draft, value);
  if (!value) remember(`unanswered ${draft}`, null); // the same words, written anew, are a new message
}

let fading;

// `content` is text or nodes.
export function toast(content, bad = false) {
  $("#toast").replaceChildren(content);
  $("#toast").className = bad ? "shown bad" : "shown";
  clearTimeout(fading);
  fading = setTimeout(() => ($("#toast").className = ""), bad ? 8000 : 4000);
}
