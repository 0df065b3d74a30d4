// The reader's place: how far a page is scrolled and what is unfolded. It survives updates, Back and a reload.
//
// A place is held by the items that are in sight, not by a distance, since what is above them may grow or go. A
// conversation has one more kind of place, its end, which it follows as it grows.

import { $, $$, recall, remember } from "./server.js";

let atEnd = true;
let visit; // names the entry in the browser's history that is on the screen
let carried; // the place that a link asked to take to the next page

const topOf = (element) => element.getBoundingClientRect().top;

export function inSight(selector) {
  const view = $("#scroll")?.getBoundingClientRect();
  return $$(`#scroll ${selector}`).filter((element) => {
    const box = element.getBoundingClientRect();
    return box.bottom > view.top && box.top < view.bottom;
  });
}

// The oldest item that the daemon must go on showing, or nothing for a reader who is at the end.
export const oldestKept = () => (atEnd ? "" : ($("[data-keep]")?.dataset.keep ?? ""));

export function here() {
  const scrolled = $("#scroll")?.scrollTop ?? 0;
  // A reader at the very top of a list stays there, and sees what is added above.
  const items = scrolled || $("[data-keep]") ? inSight("[data-item][id]") : [];
  return { atEnd, scrolled, keep: oldestKept(), tops: items.map((item) => [item.id, topOf(item)]) };
}

export function returnTo({ tops }) {
  if (follow()) return;
  const moves = tops.flatMap(([id, top]) => (document.getElementById(id) ? topOf(document.getElementById(id)) - top : []));
  // The middle one counts, so that the page does not chase a single item that has moved to another section.
  const move = moves.sort((one, other) => one - other)[moves.length >> 1];
  if (Math.abs(move) >= 1) $("#scroll").scrollTop += move;
}

function follow() {
  const following = atEnd && $("[data-follows]");
  if (following) $("#scroll").scrollTop = $("#scroll").scrollHeight;
  return following;
}

export function toLatest() {
  atEnd = true;
  follow();
}

const whole = () => ({ ...here(), folds: $$("#page details[id]").map(({ id, open }) => [id, open]) });

export function leave() {
  if (visit) remember(`place ${visit}`, whole(), sessionStorage);
  visit = null;
}

// Take the place along to another view of the same page.
export function carry() {
  if (inSight(".focus mark").length) return; // that page opens at the same words by itself
  const first = inSight("[data-position]")[0];
  const following = atEnd && !$(".focus") && Boolean($("[data-follows]"));
  carried = { ...whole(), atEnd: following, keep: following ? "" : first?.dataset.position };
}

// The place at which the page that is being fetched will open, if the reader has one there.
export const expected = () => carried ?? recall(`place ${history.state?.visit}`, sessionStorage);

const resized = new ResizeObserver(follow);

// Open a page that has just been drawn. `onScroll` is told whether the reader has just left the end.
export function arrive(onScroll) {
  const scroll = $("#scroll");
  const known = expected();
  carried = null;
  visit = history.state?.visit ?? crypto.randomUUID();
  history.replaceState({ visit }, "");
  const sought = $(".focus mark") ?? $("#scroll .focus") ?? $(".sheet .long mark") ?? $(".sheet mark");
  atEnd = known?.atEnd ?? (!sought && !$("[data-from-top]"));
  if (known) {
    for (const [id, open] of known.folds) document.getElementById(id)?.toggleAttribute("open", open);
    if (!known.keep) scroll.scrollTop = known.scrolled;
    returnTo(known);
  } else if (sought) {
    sought.scrollIntoView({ block: sought.offsetHeight > scroll.clientHeight ? "start" : "center" });
  } else if (atEnd && $("[data-keep]")) {
    scroll.scrollTop = scroll.scrollHeight;
  }
  resized.disconnect();
  resized.observe(scroll);
  let last = scroll.scrollTop;
  const scrolled = () => {
    if (!scroll.isConnected) return;
    // Only the reader's own move upwards lets go of the end; a page that grows does not.
    const was = atEnd;
    atEnd = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 40 || (atEnd && scroll.scrollTop >= last);
    last = scroll.scrollTop;
    $("#latest").hidden = atEnd || !$("[data-follows]");
    onScroll(was && !atEnd);
  };
  scroll.addEventListener("scroll", scrolled);
  // Whoever unfolds something wants to read it, and not to be carried past it.
  scroll.addEventListener("click", ({ target }) => {
    if (!atEnd || !target.closest("summary") || !$("[data-follows]")) return;
    atEnd = $("#latest").hidden = false;
    onScroll(true);
  });
  scrolled();
  if (document.activeElement === document.body) scroll.focus({ preventScroll: true });
}

addEventListener("pagehide", leave);
