// Keeping the page current. Each request names what we have, and is answered when the daemon has something else.

import { hear } from "./bell.js";
import { arrive, restoreAnswers } from "./composer.js";
import { morph } from "./morph.js";
import { $, $$, Refusal, post, request } from "./server.js";
import { divideDays, writeTimes } from "./times.js";

const digests = {};
let following = new AbortController();
let shown; // the address of the page that is on the screen
let title = "";
let stuck = true; // to the end of a conversation

function place() {
  const [, page, key = "", query = ""] = location.hash.match(/^#?\/?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?/s);
  const asked = new URLSearchParams(query);
  asked.set("page", page);
  asked.set("key", new URLSearchParams(`key=${key}`).get("key"));
  return asked;
}

export function refresh() {
  following.abort();
  const { signal } = (following = new AbortController());
  // A browser has six connections to a host, so of all the tabs in the background only one keeps its own.
  if (document.hidden && shown !== undefined) navigator.locks.request("listening", { signal }, () => follow(signal)).catch(() => {});
  else follow(signal);
}

async function follow(signal) {
  let seen = "";
  let page;
  let failures = 0;
  while (!signal.aborted) {
    const [address, asked] = [location.hash, place()];
    const staying = address === shown;
    const frame = staying && (document.hidden || Boolean(seen && page?.still));
    const keep = (staying && !stuck && $(".message")?.id.slice(1)) || 0;
    const wait = (!frame && page?.wait) || 25;
    for (const [name, value] of Object.entries({ seen, frame, keep, wait })) asked.set(name, value);
    asked.set("have", Object.entries(digests).flatMap(([name, digest]) => (staying || name !== "page" ? digest : [])));
    let answer;
    try {
      answer = await request(`/view?${asked}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(45_000)]) });
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal) connected(error.message);
      else connected("Connection lost. Trying again; nothing will be missed. If the daemon has stopped, “agent-bridge board” starts it.");
      seen = "";
      await new Promise((resume) => setTimeout(resume, Math.min(250 * 2 ** failures++, 3000)));
    }
    if (!answer || signal.aborted) continue;
    if (answer.release !== document.documentElement.dataset.release) return location.reload();
    [seen, page, failures] = [answer.version, answer.page ?? page, 0];
    connected("");
    draw(answer, address);
  }
}

function connected(problem) {
  if ($("#state").textContent && $("#lost").textContent === problem) return;
  Object.assign($("#lost"), { textContent: problem, hidden: !problem });
  Object.assign($("#state"), { textContent: problem ? "Offline" : "Live", className: `state ${problem ? "offline" : "live"}` });
}

function draw(answer, address) {
  const arriving = address !== shown;
  const focused = document.activeElement;
  if (arriving) $("#page").replaceChildren();
  for (const [name, [digest, html]] of Object.entries(answer.regions)) {
    const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
    writeTimes(content);
    divideDays(content);
    morph($(`#${name}`), content);
    digests[name] = digest;
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // it was moved
  title = answer.page?.title ?? title;
  document.title = `${answer.count ? `(${answer.count}) ` : ""}${title} · agent-bridge`;
  hear(answer.bell);
  if (!answer.regions.page) return;
  if (answer.page) arrive(address, answer.page.compose, arriving);
  restoreAnswers();
  if (arriving) settle(address);
  else keepUp();
  noteOpened();
}

const resized = new ResizeObserver(keepUp);

function settle(address) {
  const scroll = $("#scroll");
  shown = address;
  stuck = !$(".message.focus");
  if ($(".feed")) scroll.scrollTop = scroll.scrollHeight;
  $(".message.focus")?.scrollIntoView({ block: "center" });
  keepUp();
  resized.disconnect();
  resized.observe(scroll);
  let last = scroll.scrollTop;
  const scrolled = () => {
    // Only the reader's own move upwards lets go of the end; a page that grows does not.
    const was = stuck;
    stuck = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 40 || (stuck && scroll.scrollTop >= last);
    if (was && !stuck && $(".feed")) refresh(); // the request that is waiting does not ask to keep what is being read
    last = scroll.scrollTop;
    $("#latest").hidden = stuck || !$("[data-follows]");
    noteOpened();
  };
  scroll.addEventListener("scroll", scrolled);
  scrolled();
  if (document.activeElement === document.body) scroll.focus({ preventScroll: true });
}

function keepUp() {
  if (stuck && $("[data-follows]")) $("#scroll").scrollTop = $("#scroll").scrollHeight;
}

export function toLatest() {
  stuck = true;
  keepUp();
}

const noted = new Set();

// The human's mail is read once it has been in sight, in a conversation that they opened, in the window that they use.
export function noteOpened() {
  const unread = $$("[data-opens] .unread").filter((message) => !noted.has(message.id));
  if (!unread.length || document.hidden || !document.hasFocus()) return;
  const view = $("#scroll").getBoundingClientRect();
  const inSight = (box) => box.bottom > view.top && box.top < view.bottom;
  const ids = unread.filter((message) => inSight(message.getBoundingClientRect())).map((message) => message.id);
  if (!ids.length) return;
  ids.forEach((id) => noted.add(id));
  post("/note", { opened: ids.map((id) => Number(id.slice(1))) }).catch(() => ids.forEach((id) => noted.delete(id)));
}
