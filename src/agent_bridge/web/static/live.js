// Keeping the page current. Each request names what we have, and is answered when the daemon has something else.

import { hear } from "./bell.js";
import { offer, restoreAnswers } from "./composer.js";
import { markFound } from "./marks.js";
import { morph } from "./morph.js";
import { loadPieces } from "./pieces.js";
import * as place from "./place.js";
import { $, Refusal, parse, post, request } from "./server.js";
import { steadily } from "./steady.js";
import { divideDays, writeTimes } from "./times.js";

const digests = {};
let following = new AbortController();
let shown; // the address of the page that is on the screen
let title = "";

const pause = (time) => new Promise((resume) => setTimeout(resume, time));

function queryOf(address) {
  const [, page, key = "", query = ""] = address.match(/^#?\/?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?/s);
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

// Draw the page anew, even if the reader has come back before another was drawn.
export function navigate() {
  place.leave();
  if (shown !== undefined) shown = null;
  refresh();
}

async function follow(signal) {
  let seen = "";
  let page;
  let failures = 0;
  while (!signal.aborted) {
    const address = location.hash;
    const asked = queryOf(address);
    const staying = address === shown;
    const frame = staying && (document.hidden || Boolean(seen && page?.still));
    const keep = staying ? place.oldestKept() : place.expected()?.keep;
    const wait = (!frame && page?.wait) || 25;
    for (const [name, value] of Object.entries({ seen, frame, keep, wait })) if (value) asked.set(name, value);
    asked.set("have", Object.entries(digests).flatMap(([name, digest]) => (staying || name !== "page" ? digest : [])));
    let answer;
    try {
      answer = await request(`/view?${asked}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(45_000)]) });
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal) connected(error.message);
      else connected("Connection lost. Trying again; nothing will be missed. If the daemon has stopped, “agent-bridge board” starts it.");
      seen = "";
      await pause(Math.min(250 * 2 ** failures++, 3000));
    }
    if (!answer || signal.aborted) continue;
    if (answer.release !== document.documentElement.dataset.release) return location.reload();
    if (answer.instead) return location.replace(answer.instead);
    [seen, page, failures] = [answer.version, answer.page ?? page, 0];
    connected("");
    draw(answer, address);
    if (page?.dear) await pause(1000);
  }
}

function connected(problem) {
  if ($("#state").textContent && $("#lost").textContent === problem) return;
  Object.assign($("#lost"), { textContent: problem, hidden: !problem });
  Object.assign($("#state"), { textContent: problem ? "Offline" : "Live", className: `state ${problem ? "offline" : "live"}` });
}

function draw(answer, address) {
  const focused = document.activeElement;
  title = answer.page?.title ?? title;
  document.title = `${answer.count ? `(${answer.count}) ` : ""}${title} · agent-bridge`;
  hear(answer.bell);
  if (address !== shown) {
    $("#page").replaceChildren();
    drawRegions(answer, address, true);
    shown = address;
    place.arrive(scrolled);
  } else if (answer.regions.page) {
    const was = place.here();
    steadily(() => {
      drawRegions(answer, address, false);
      place.returnTo(was);
    });
  } else {
    drawRegions(answer, address, false);
  }
  if (document.activeElement === document.body) focused.focus({ preventScroll: true }); // it was moved
  loadPieces();
  noteOpened();
}

function drawRegions(answer, address, arriving) {
  for (const [name, [digest, html]] of Object.entries(answer.regions)) {
    const content = parse(html);
    writeTimes(content);
    divideDays(content);
    markFound(content);
    morph($(`#${name}`), content);
    digests[name] = digest;
  }
  if (!answer.regions.page) return;
  offer(address, answer.page, arriving);
  restoreAnswers();
}

function scrolled(leftTheEnd) {
  if (leftTheEnd && $("[data-keep]")) refresh(); // the request that is waiting does not ask to keep what is being read
  noteOpened();
}

const noted = new Set();

// The human's mail is read once it has been in sight, in a conversation that they opened, in the window that they use.
export function noteOpened() {
  if (document.hidden || !document.hasFocus()) return;
  const ids = place.inSight("[data-opens] .unread").map(({ id }) => id).filter((id) => !noted.has(id));
  if (!ids.length) return;
  ids.forEach((id) => noted.add(id));
  post("mark_read", { ids }).catch(() => ids.forEach((id) => noted.delete(id)));
}
