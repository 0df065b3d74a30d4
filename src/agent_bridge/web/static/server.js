// Talking to the daemon, and what this browser remembers.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

export const recall = (name) => JSON.parse(localStorage.getItem(name));

export function remember(name, value) {
  try {
    if (value) localStorage.setItem(name, JSON.stringify(value));
    else localStorage.removeItem(name);
  } catch {
    toast("This browser has no room to keep that through a reload.", true);
  }
}

const SIGNED_OUT = "This browser is signed out. Run “agent-bridge board” to sign in again. What you wrote is kept.";
remember("seal", document.documentElement.dataset.seal); // shared, so that signing one tab in again revives the others

// The daemon answered, and said no.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function request(path, { headers, ...options } = {}) {
  const response = await fetch(path, { ...options, headers: { ...headers, "X-Board-Key": recall("key") ?? "" } });
  // Without the seal, the answer is from whoever holds the port while the daemon is down.
  if (response.status === 401) throw new Refusal(401, SIGNED_OUT);
  if (response.headers.get("X-Board-Seal") !== recall("seal")) throw new Error("That was not the daemon.");
  if (response.ok) return response.json();
  const said = await response.json().catch(() => null);
  throw new Refusal(response.status, said?.error?.message ?? "The daemon failed at this. See daemon.log in its folder.");
}

export const post = (path, body, headers) =>
  request(path, { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } });

// The result, or nothing after saying why. A call that got no answer keeps its key, so that repeating it acts once.
export async function call(operation, values) {
  const name = `unanswered ${operation}`;
  const key = recall(name) ?? crypto.randomUUID();
  remember(name, key);
  try {
    const result = await post(`/api/${operation}`, values, { "Idempotency-Key": key });
    remember(name, null);
    return result;
  } catch (error) {
    if (error instanceof Refusal) remember(name, null);
    toast(error instanceof Refusal ? error.message : "The daemon did not answer. What you wrote is kept.", true);
  }
}

let fading;

export function toast(text, bad = false) {
  Object.assign($("#toast"), { textContent: text, className: bad ? "shown bad" : "shown" });
  clearTimeout(fading);
  fading = setTimeout(() => $("#toast").classList.remove("shown"), bad ? 8000 : 3000);
}
