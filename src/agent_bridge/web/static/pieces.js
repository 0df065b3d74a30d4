// A diff comes in pieces, so that one of any size opens at once. An element with `data-piece` stands for one.
//
// Pieces near the screen come first. The others follow by themselves, up to a limit, so that the browser's own search
// finds their text.

import { here, returnTo } from "./place.js";
import { $, $$, parse, request, toast } from "./server.js";

const MOST_UNASKED = 20_000; // lines on the page
let loading = false;

function next() {
  const waiting = $$("details[open] [data-piece]");
  const near = ({ top, bottom }) => bottom > -innerHeight && top < 2 * innerHeight;
  const wanted = waiting.find((each) => near(each.getBoundingClientRect()));
  return wanted ?? ($$(".diff .line").length < MOST_UNASKED ? waiting[0] : undefined);
}

export async function loadPieces() {
  if (loading || !$("[data-piece]")) return;
  loading = true;
  try {
    for (let piece = next(); piece; piece = next()) {
      const { html } = await request(`/piece?${piece.dataset.piece}`, { signal: AbortSignal.timeout(45_000) });
      const place = here();
      piece.replaceWith(parse(html));
      returnTo(place);
    }
  } catch (error) {
    toast(`The rest of the diff could not be fetched. ${error.status ? error.message : "Scroll to try again."}`, true);
  }
  loading = false;
}

for (const event of ["scroll", "toggle"]) document.addEventListener(event, loadPieces, { capture: true });

// The reply that a click on a line's number starts. It tells the assignee the file, the line and what stands there.
export function commentOn(button) {
  const line = button.closest(".line");
  const reply = JSON.parse(button.closest("[data-reply]").dataset.reply);
  const place = `${button.closest("[data-path]").dataset.path}:${button.textContent}`;
  const removed = line.matches(".removed") ? " (a line that you removed)" : "";
  const quoted = $("code", line).textContent.slice(0, 300);
  return { ...reply, label: `Comment on ${place}`, preface: `On ${place}${removed}:\n\n    ${quoted.trim()}\n\n` };
}
