// A click must land on what the reader aimed at. So a button that acts is deaf for a moment after an update has put it
// where it is, and the second click of a double click never acts.

import { $$ } from "./server.js";

const ACTING = "button[data-op], form[data-op] button";
const DEAF = [{ opacity: 0.5, pointerEvents: "none" }, { opacity: 1, pointerEvents: "none" }];
const MOMENT = 700;

// What a button does, and where it is. An update may reuse one element for another action.
function describe(button) {
  const { op, arguments: given } = button.closest("[data-op]").dataset;
  const { left, top } = button.getBoundingClientRect();
  return [op, given, button.value, Math.round(left), Math.round(top)].join();
}

export function steadily(update) {
  const before = new Set($$(ACTING).map(describe));
  update();
  for (const button of $$(ACTING).filter((each) => !before.has(describe(each)))) button.animate(DEAF, MOMENT);
}

function ignoreRepeat(event) {
  if (event.detail < 2 || !event.target.closest(ACTING)) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener("click", ignoreRepeat, { capture: true });
