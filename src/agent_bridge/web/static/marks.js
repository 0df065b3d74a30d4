// Marking what a search found, inside each element that names it in `data-mark`.

import { $$ } from "./server.js";

export function markFound(root) {
  for (const element of $$("[data-mark]", root)) {
    const words = element.dataset.mark.match(/[\p{L}\p{N}_]+/gu)?.slice(0, 20) ?? [];
    if (!words.length) continue;
    // Where the words stand together, marking each of them elsewhere would only hide that place.
    const together = words.join("[^\\p{L}\\p{N}_]{1,20}");
    if (!mark(element, together)) mark(element, words.sort((one, other) => other.length - one.length).join("|"));
  }
}

// Returns whether it found anything. A match may run over several nodes, as it does in coloured code.
function mark(element, pattern) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let text = "";
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.closest("summary, nav, header")) continue;
    nodes.push([walker.currentNode, text.length]);
    text += walker.currentNode.data;
  }
  const found = [...text.matchAll(new RegExp(pattern, "giu"))].slice(0, 200);
  // From the end, so that splitting a node leaves the earlier places in it as they are.
  for (const { index, 0: { length } } of found.reverse()) {
    for (const [node, start] of nodes) {
      const [from, to] = [Math.max(index - start, 0), Math.min(index + length - start, node.length)];
      if (from >= to || !node.data.slice(from, to).trim()) continue;
      const range = new Range();
      range.setStart(node, from);
      range.setEnd(node, to);
      range.surroundContents(document.createElement("mark"));
    }
  }
  return found.length > 0;
}
