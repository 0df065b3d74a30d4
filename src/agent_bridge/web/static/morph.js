// Make an element's children match new ones, touching only what differs, so that focus, selection and typing survive.

export function morph(parent, wanted) {
  const ids = new Set([...wanted.children].map((child) => child.id));
  const known = new Map();
  for (const child of [...parent.children]) {
    if (child.id && ids.has(child.id)) known.set(child.id, child);
    else if (child.id) child.remove();
  }
  let at = parent.firstChild;
  for (const fresh of [...wanted.childNodes]) {
    let old = fresh.id ? known.get(fresh.id) : at && !at.id && at.nodeName === fresh.nodeName ? at : null;
    known.delete(fresh.id);
    // What has no id and stands in the way is dropped, since moving an element would take its focus.
    while (old && at !== old && !at.id) {
      at = at.nextSibling;
      at.previousSibling.remove();
    }
    if (old && old === at) at = at.nextSibling;
    else parent.insertBefore(old ?? fresh, at);
    if (old && !old.isEqualNode(fresh)) update(old, fresh);
  }
  while (at?.nextSibling) at.nextSibling.remove();
  at?.remove();
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // folding is the reader's choice
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (!old.hasAttribute("data-own")) morph(old, fresh); // such an element has fetched its own content
}
