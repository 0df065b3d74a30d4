// Starting up, and what buttons and forms do. Markup names an action in `data-do`, and an operation in `data-op`.

import { NO_REPLY, draftOf, submit, write } from "./composer.js";
import "./keys.js";
import { navigate, noteOpened, refresh } from "./live.js";
import { carry, toLatest } from "./place.js";
import { commentOn } from "./pieces.js";
import { $, call, keepDraft, parse, recall, remember, toast } from "./server.js";
import { writeTimes } from "./times.js";

const root = document.documentElement;
const busy = new WeakSet();

// Call the operation of a button or a form, one call at a time.
async function perform(element, values = {}, draft = undefined) {
  const { op, arguments: fixed, then } = element.dataset;
  if (busy.has(element)) return false;
  busy.add(element);
  const result = await call(op, { ...JSON.parse(fixed), ...values }, draft);
  busy.delete(element);
  if (!result) return false;
  toast(op === "me" ? "Saved." : parse(result.html)); // what `me` says is addressed to the session itself
  if (op === "me" && values.name) location.replace(location.hash.replace(/^(#\/\w+\/)[^?]*/, `$1${encodeURIComponent(result.name)}`));
  if (then) location.hash = then;
  refresh();
  return true;
}

const ACTIONS = {
  call: ({ sure }, button) => (!sure || confirm(sure)) && perform(button),
  copy: ({ value }) => navigator.clipboard.writeText(value).then(() => toast("Copied.")),
  address: ({ value }) => write({ ...NO_REPLY, to: value }),
  reply: ({ reply }) => write({ ...NO_REPLY, mode: "send", ...JSON.parse(reply) }),
  comment: (_, button) => write({ ...NO_REPLY, mode: "send", ...commentOn(button) }),
  unreply: () => write(NO_REPLY),
  task: () => write({ mode: "delegate" }),
  job: () => write({ mode: "spawn" }),
  latest: toLatest,
  stay: carry,
  jump({ value }) {
    ACTIONS.close();
    Object.assign(document.getElementById(value), { open: true }).scrollIntoView();
  },
  show: ({ dialog }) => $(`#${dialog}`).showModal(),
  menu: () => (document.body.dataset.open = "menu"),
  panel: () => (document.body.dataset.open = "panel"),
  close: () => delete document.body.dataset.open,
  theme() {
    const dark = matchMedia("(prefers-color-scheme: dark)").matches;
    // Choosing what the system has goes back to following it.
    root.dataset.theme = root.dataset.theme ? "" : dark ? "light" : "dark";
    remember("theme", root.dataset.theme);
  },
};

document.addEventListener("click", ({ target }) => {
  const actor = target.closest("[data-do]");
  if (actor) ACTIONS[actor.dataset.do](actor.dataset, actor);
  else if (target.closest("#side a")) ACTIONS.close();
  else if (target.matches("dialog")) target.close();
});

// A form of filters or a search leads to a page, which is fetched anew even if it is the present one.
function goTo(page, values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  const before = location.hash;
  location.hash = query.size ? `${page}?${query}` : page;
  if (location.hash === before) refresh();
  ACTIONS.close();
}

document.addEventListener("change", ({ target }) => {
  if (target.form?.dataset.go && target.matches("select, [type=checkbox]")) target.form.requestSubmit();
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method === "dialog") return;
  event.preventDefault();
  const values = Object.fromEntries(new FormData(form, event.submitter));
  if (form.dataset.go) {
    goTo(form.dataset.go, values);
    if (form.id === "find") form.reset();
    document.activeElement.blur();
  } else if (!form.dataset.op) {
    if (await submit()) {
      toLatest();
      refresh();
    }
  } else {
    const field = $("[data-draft]", form);
    if (await perform(form, values.add ? { add: [values.add] } : values, field ? draftOf(field) : undefined)) {
      form.reset();
      if (field) keepDraft(draftOf(field), null);
    }
  }
});

function moved() {
  if (location.hash.startsWith("#key=")) {
    remember("key", location.hash.slice("#key=".length));
    history.replaceState(null, "", "#/");
  }
  ACTIONS.close();
  navigate();
}

root.dataset.theme = recall("theme") ?? "";
history.scrollRestoration = "manual";
addEventListener("hashchange", moved);
addEventListener("focus", noteOpened);
document.addEventListener("visibilitychange", refresh);
setInterval(() => document.hidden || writeTimes(document), 30_000);
moved();
