// The composer, and the drafts that outlive a reload: one for each page, and one for each thing that needs an answer.

import { $, $$, call, recall, remember, toast } from "./server.js";

const form = $("#composer");
const fields = form.elements;
const BUTTONS = { send: "Send", delegate: "Give task", spawn: "Start job" };
let draft = "";
let defaults = null;
let sending = false;
let picked = ""; // the page of a session that was picked with the mouse, to write to

const values = () => Object.fromEntries(new FormData(form));

function fill(given) {
  form.reset();
  for (const [name, value] of Object.entries({ reply_to: "", reply_name: "", ...given })) if (fields[name]) fields[name].value = value;
  fields.worktree.checked = Boolean(given?.worktree);
  form.hidden = !given;
  show();
}

export function arrive(address, compose, fresh) {
  const untouched = !fields.text.value && fields.reply_to.value && fields.reply_to.value === defaults?.reply_to;
  defaults = compose;
  draft = `draft ${address.split("?")[0] || "#/"}`;
  if (fresh) fill(recall(draft) ?? defaults);
  else if (untouched && compose?.reply_to) set(compose); // a thread's last message has changed
  if (fresh && address === picked) fields.text.focus();
  if (fresh) picked = "";
}

function hint({ mode, to = "", priority, reply_to }) {
  if (mode !== "send") return "";
  if (priority === "fyi") return "Wakes nobody";
  if (!reply_to && /^(all(:|$)|project$)/i.test(to)) return priority === "urgent" ? "Wakes them all" : "Wakes nobody unless urgent";
  return "";
}

function show() {
  const mode = fields.mode.value;
  const reply = mode === "send" && fields.reply_to.value;
  for (const field of $$("[data-modes]", form)) field.hidden = field.disabled = field.dataset.modes !== mode;
  if (mode === "spawn" && document.activeElement !== fields.folder) fields.folder.value ||= $("#folders option")?.value ?? "";
  $(".to", form).hidden = mode === "spawn";
  $("#replying").hidden = !reply;
  $("#replying span").textContent = `Reply to ${[fields.reply_name.value, reply].filter(Boolean).join(" · ")}`;
  $("#address").hidden = Boolean(reply);
  fields.to.required = mode !== "spawn" && !reply;
  fields.text.placeholder = { send: "Write a message", delegate: "Describe the task", spawn: "What should a new background agent do?" }[mode];
  $("#send").textContent = BUTTONS[mode];
  $("#hint").textContent = hint(values());
}

function changed() {
  show();
  remember(draft, fields.text.value && values());
}

function set(given) {
  for (const [name, value] of Object.entries(given)) fields[name].value = value;
  changed();
}

export function write(given = {}) {
  form.hidden = false;
  set(given);
  (fields.to.required && !fields.to.value ? fields.to : fields.text).focus();
}

export function putAway() {
  form.hidden = !defaults && !fields.text.value;
}

export async function submit() {
  const { mode, to, text, reply_to, priority, topic, deliverable, after, client, access, folder, worktree } = values();
  const given = {
    send: () => ({ text, priority, topic, ...(reply_to ? { reply_to } : { to }) }),
    delegate: () => ({ to, prompt: text, deliverable, after: after.split(/[\s,]+/).filter(Boolean) }),
    spawn: () => ({ client, prompt: text, access, folder, worktree: Boolean(worktree) }),
  }[mode]();
  if (sending) return false;
  const from = draft;
  sending = $("#send").disabled = true;
  const result = await call(mode, given);
  sending = $("#send").disabled = false;
  if (!result) return false;
  if (mode !== "send") toast(`${mode === "spawn" ? "Job" : "Task"} ${result.id} is on its way.`);
  else if (!$(".feed") || location.hash === "#/inbox") toast(`Sent ${result.id} to ${result.to}.`);
  remember(from, null);
  if (from === draft) {
    // What was typed while the answer was on its way is the next message.
    const rest = fields.text.value.startsWith(text) ? fields.text.value.slice(text.length) : fields.text.value;
    fill({ to, ...defaults, text: rest });
    changed();
    putAway();
  }
  return true;
}

export function restoreAnswers() {
  for (const field of $$("[data-draft]")) field.value ||= recall(`draft ${field.dataset.draft}`) ?? "";
}

form.addEventListener("input", changed);
$("#sidebar").addEventListener("pointerdown", ({ target, pointerType }) => (picked = pointerType === "mouse" && target.closest(".person")?.hash));
document.addEventListener("input", ({ target }) => target.dataset.draft && remember(`draft ${target.dataset.draft}`, target.value));
