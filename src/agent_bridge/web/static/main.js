// Starting up, and what buttons and forms do. Markup names an action in `data-do`, and an operation in `data-op`.

import { submit, write } from "./composer.js";
import "./keys.js";
import { noteOpened, refresh, toLatest } from "./live.js";
import { $, call, recall, remember, toast } from "./server.js";
import { writeTimes } from "./times.js";

const root = document.documentElement;

async function perform({ op, arguments: fixed }, values = {}) {
  const result = await call(op, { ...JSON.parse(fixed), ...values });
  if (!result) return false;
  toast(result.note ?? (op === "send" ? `Sent ${result.id} to ${result.to}.` : "Done."));
  if (op === "me" && values.name) location.replace(location.hash.replace(/^(#\/\w+\/)[^?]*/, `$1${encodeURIComponent(result.name)}`));
  refresh();
  return true;
}

const ACTIONS = {
  call: (data) => (!data.sure || confirm(data.sure)) && perform(data),
  copy: ({ value }) => navigator.clipboard.writeText(value).then(() => toast("Copied.")),
  address: ({ value }) => write({ to: value, reply_to: "" }),
  reply: ({ value, name }) => write({ mode: "send", reply_to: value, reply_name: name }),
  unreply: () => write({ reply_to: "", reply_name: "" }),
  task: () => write({ mode: "delegate" }),
  job: () => write({ mode: "spawn" }),
  latest: toLatest,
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
  if (actor) ACTIONS[actor.dataset.do](actor.dataset);
  else if (target.closest("#side a")) ACTIONS.close();
  else if (target.matches("dialog")) target.close();
});

const busy = new WeakSet();

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method === "dialog") return;
  event.preventDefault();
  const values = Object.fromEntries(new FormData(form, event.submitter));
  if (form.dataset.go) {
    location.hash = `#/${form.dataset.go}?${new URLSearchParams(values)}`;
    form.reset();
    document.activeElement.blur();
  } else if (!form.dataset.op) {
    if (await submit()) {
      toLatest();
      refresh();
    }
  } else if (!busy.has(form)) {
    busy.add(form);
    if (await perform(form.dataset, values.add ? { add: [values.add] } : values)) {
      form.reset();
      remember(`draft ${$("[data-draft]", form)?.dataset.draft}`, null);
    }
    busy.delete(form);
  }
});

function navigate() {
  if (location.hash.startsWith("#key=")) {
    remember("key", location.hash.slice("#key=".length));
    history.replaceState(null, "", "#/");
  }
  ACTIONS.close();
  refresh();
}

root.dataset.theme = recall("theme") ?? "";
addEventListener("hashchange", navigate);
addEventListener("focus", noteOpened);
document.addEventListener("visibilitychange", refresh);
setInterval(() => document.hidden || writeTimes(document), 30_000);
navigate();
