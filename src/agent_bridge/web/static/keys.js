// Keyboard shortcuts. The list that people see is in shell.html.

import { putAway, write } from "./composer.js";
import { inSight } from "./place.js";
import { $, $$ } from "./server.js";

const PAGES = { y: "today", n: "needs", i: "inbox", a: "", t: "tasks", j: "jobs", r: "review", d: "docs", s: "sessions", u: "usage", c: "cost" };
let going = false;

const item = () => document.activeElement.closest("[data-item]");

function step(items, current, by, first) {
  const at = items.indexOf(current);
  return at < 0 ? items.at(first) : items[at + by];
}

// With no item chosen, start from the one that the page was opened at, or else from those in sight.
function move(by) {
  const from = item() ?? inSight(".focus")[0];
  const next = from ? step($$("[data-item]"), from, by) : inSight("[data-item]").at(by > 0 ? 0 : -1);
  (next ?? from ?? $("[data-item]"))?.focus();
}

const visit = (by) => step($$("#sidebar .person"), $("#sidebar .person[aria-current]"), by, by > 0 ? 0 : -1)?.click();

const KEYS = {
  c: () => write({ mode: "send" }),
  t: () => write({ mode: "delegate" }),
  j: () => move(1),
  k: () => move(-1),
  r: () => item() && ($("textarea", item())?.focus(), $("[data-do=reply]", item())?.click()),
  "]": () => visit(1),
  "[": () => visit(-1),
  "/": () => {
    document.body.dataset.open = "menu";
    $("#find input").focus();
  },
  "?": () => $("#keys").showModal(),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing || $("dialog[open]")) return;
  if (key === "Escape") {
    delete document.body.dataset.open;
    $("#scroll")?.focus({ preventScroll: true });
    putAway();
  } else if (target.matches("input, textarea, select")) {
    if (key !== "Enter" || event.shiftKey) return;
    if (target.matches("#address input")) {
      event.preventDefault();
      write();
    } else if (target.matches("textarea:not([data-no-enter])") && !matchMedia("(pointer: coarse)").matches) {
      event.preventDefault();
      target.form.requestSubmit();
    }
  } else if (!event.ctrlKey && !event.metaKey && !event.altKey) {
    if (going && key in PAGES) location.hash = `#/${PAGES[key]}`;
    else if (key === "Enter" && target.matches("[data-item]:not(a)")) $("[data-open], summary", target)?.click();
    else if (key in KEYS) {
      event.preventDefault();
      KEYS[key]();
    }
    going = key === "g";
  }
});
