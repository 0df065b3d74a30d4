// The composer, and the drafts that outlive a reload: one for each conversation, and one for each thing that needs an
// answer. All tabs share them.

import { $, $$, call, keepDraft, parse, recall, toast } from "./server.js";

const form = $("#composer");
const fields = form.elements;
const BUTTONS = { send: "Send", delegate: "Give task", spawn: "Start job" };
const PROMPTS = { send: "Write a message", delegate: "Describe the task", spawn: "What should a new background agent do?" };
// A reply may have a label of its own, a recipient other than the usual one, and words that go before the text.
export const NO_REPLY = { reply_to: "", reply_name: "", label: "", recipient: "", preface: "" };
let draft = "";
let defaults = null;
let sending = false;
let picked = ""; // the page of a session that was picked with the mouse, to write to

const values = () => Object.fromEntries(new FormData(form));

function fill(given) {
  form.reset();
  for (const [name, value] of Object.entries({ ...NO_REPLY, ...given })) if (fields[name]) fields[name].value = value;
  for (const box of $$("[type=checkbox]", form)) box.checked = Boolean(given?.[box.name]);
  form.hidden = !given;
  show();
}

// Set the composer up for a page that has been drawn.
export function offer(address, page, arriving) {
  const untouched = !fields.text.value && fields.reply_to.value && fields.reply_to.value === defaults?.reply_to && !fields.label.value;
  defaults = page.compose;
  draft = `draft ${page.draft}`;
  if (arriving) fill(recall(draft) ?? defaults);
  else if (untouched && defaults?.reply_to) set({ ...NO_REPLY, ...defaults }); // the thread has moved on
  if (arriving && address === picked) fields.text.focus();
  if (arriving) picked = "";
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
  $("#replying span").textContent = fields.label.value || `Reply to ${[fields.reply_name.value, reply].filter(Boolean).join(" · ")}`;
  $("#address").hidden = Boolean(reply);
  fields.to.required = mode !== "spawn" && !reply;
  fields.text.placeholder = PROMPTS[mode];
  $("#send").textContent = sending ? "Sending…" : BUTTONS[mode];
  $("#send").disabled = sending;
  $("#hint").textContent = hint(values());
}

function changed() {
  show();
  keepDraft(draft, fields.text.value && values());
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
  const { mode, to, text, reply_to, recipient, preface, priority, topic } = values();
  const { deliverable, after, client, access, folder, worktree, land } = values();
  const given = {
    send: () => ({ priority, topic, ...(reply_to ? { reply_to, to: recipient || null, text: preface + text } : { to, text }) }),
    delegate: () => ({ to, prompt: text, deliverable, after: after.split(/[\s,]+/).filter(Boolean) }),
    spawn: () => ({ client, prompt: text, access, folder, worktree: Boolean(worktree || land), ...(land && { land: true }) }),
  }[mode]();
  if (sending) return false;
  const from = draft;
  sending = true;
  show();
  const result = await call(mode, given, from);
  sending = false;
  show();
  if (!result) return false;
  toast(parse(result.html));
  keepDraft(from, null);
  if (from === draft) {
    // What was typed while the answer was on its way is the next message.
    const rest = fields.text.value.startsWith(text) ? fields.text.value.slice(text.length) : fields.text.value;
    fill({ to, ...defaults, text: rest });
    changed();
    putAway();
  }
  return true;
}

export const draftOf = (field) => `draft ${field.dataset.draft}`;

export function restoreAnswers() {
  for (const field of $$("[data-draft]")) field.value ||= recall(draftOf(field)) ?? "";
}

form.addEventListener("input", changed);
$("#sidebar").addEventListener("pointerdown", ({ target, pointerType }) => (picked = pointerType === "mouse" && target.closest(".person")?.hash));
document.addEventListener("input", ({ target }) => target.dataset.draft && keepDraft(draftOf(target), target.value));

// Another tab has changed a draft, or sent it.
addEventListener("storage", ({ key }) => {
  if (key === draft) fill(recall(draft) ?? defaults);
  for (const field of $$("[data-draft]")) if (key === draftOf(field)) field.value = recall(key) ?? "";
});
