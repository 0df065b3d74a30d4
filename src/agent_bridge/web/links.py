"""The addresses of the board's pages, and links in place of the tool syntax that the bridge writes for models."""

import re
from urllib.parse import quote, urlencode

from markupsafe import Markup, escape

from agent_bridge.core.mail.posting import hints_in
from agent_bridge.model import hints, refs
from agent_bridge.model.mail import Message
from agent_bridge.web.markup import visible

PAGE_OF_ID = {"m": "thread", "t": "task", "d": "doc"}
# The operations that list something, each with the page that does the same.
PAGE_OF_OPERATION = {
    "who": ("sessions", "Sessions"),
    "tasks": ("tasks", "Tasks"),
    "jobs": ("jobs", "Jobs"),
    "docs": ("docs", "Documents"),
    "inbox": ("inbox", "Inbox"),
    "read": ("", "All traffic"),
    "search": ("search", "Search"),
    "needs": ("needs", "Needs you"),
    "approvals": ("needs", "Needs you"),
    "conflicts": ("review", "Review"),
    "landings": ("review", "Review"),
    "brief": ("today", "Today"),
    "digest": ("today", "Today"),
    "usage": ("usage", "Usage"),
}
# The operations on one item that its page can do, each with the words for that.
BUTTONS = {"read": "", "tasks": "", "diff": "Review", "send": "Reply to", "cancel": "Cancel", "reassign": "Reassign"}
BUTTONS |= {"land": "Land", "ack": "Acknowledge"}
ID = f"(?=[mtd]){refs.SHAPE}"  # an approval has no page of its own
_SYNTAX = re.compile(
    r"(?P<opening>Open it with )?\bread\(ref=\"(?P<read>[^\"\n]{1,200})\"[^)\n]{0,200}\)"
    r"|(?P<settle>(?:(?:Answer with|[Rr]un):? )?(?:agent-bridge (?:decide|resume) \S+?(?: allow\|deny)?(?=\.?(?:\s|$))"
    r"|decide\(approval=[^)\n]{0,200}\)))"
    rf"|\b(?P<op>{'|'.join(hints.POSITIONAL)})\((?P<arguments>\w+=[^)\n]{{1,200}})\)"
    r"|`(?P<code>[^`\n]{1,200})`"
    rf"|(?<![\w/.-])(?P<id>{ID})(?![\w/@-])"
)


def link(page: str, key: object = "", **options: object) -> str:
    """Return the address of a page. Options that are empty are left out."""
    address = f"#/{page}/{quote(str(key), safe='')}" if key else f"#/{page}"
    given = {name: 1 if value is True else value for name, value in options.items() if value}
    return f"{address}?{urlencode(given)}" if given else address


def is_item(ref: str) -> bool:
    return bool(re.fullmatch(ID, ref))


def item_link(ref: str, **options: object) -> str:
    """Return the address of a message, a task or a document."""
    return link(PAGE_OF_ID[ref[0].lower()], ref.lower(), **options)


def _anchor(address: str, label: str) -> Markup:
    return Markup('<a class="link" href="{}">{}</a>').format(address, label)


def _step(op: str, arguments: str) -> Markup | None:
    """Return a link to where the board does what a call or a command would do, if it does that anywhere."""
    if op in ("decide", "resume", "handoff"):
        return _anchor("#/needs", "Needs you")
    if op in BUTTONS and (about := re.search(rf"(?<![\w/.-]){ID}(?![\w/@-])", arguments)):
        return _anchor(item_link(about[0]), f"{BUTTONS[op]} {about[0]}".strip())
    if op in PAGE_OF_OPERATION and not arguments.strip():
        page, label = PAGE_OF_OPERATION[op]
        return _anchor(link(page), label)
    return None


def _replacement(found: re.Match[str]) -> Markup:
    if found["settle"]:
        verb = "Settle it" if found["settle"][0].isupper() else "settle it"
        return Markup("{} in {}").format(verb, _anchor("#/needs", "Needs you"))
    if found["op"]:
        return _step(found["op"], found["arguments"]) or Markup("<code>{}</code>").format(found[0])
    if command := re.fullmatch(r"agent-bridge (\w+)(.*)", found["code"] or ""):
        return _step(*command.groups()) or Markup("<code>{}</code>").format(command[0])
    name = found["read"] or found["code"] or found["id"]
    if name.startswith("diff:") and is_item(task := name.removeprefix("diff:")):
        return _anchor(item_link(task), f"review {task}")
    if is_item(name):
        return _anchor(item_link(name), f"Open {name}" if found["opening"] else name)
    if name in PAGE_OF_OPERATION and (page := _step(name, "")):
        return page
    if found["code"]:
        return Markup("<code>{}</code>").format(name)
    if name.startswith("mail:"):
        return _anchor(link("session", name.removeprefix("mail:")), "its Mail tab")
    return _anchor(link("transcript", name), name)


def _hint_link(hint: hints.Hint) -> Markup:
    step = _step(hint.op, " ".join(map(str, hint.arguments.values())))
    return step or Markup("<code>{}</code>").format(hints.COMMANDS.spell(hint))


def linked_notice(message: Message) -> Markup:
    """Return one of the bridge's messages as HTML, in which each hint is a link to the page where it is done."""
    if not (placed := hints_in(message)):  # it may be from 0.1.0, which kept no hints beside the text
        return linked(message.text)
    parts = hints.parts(message.text, placed)
    return Markup("").join(linked(part) if isinstance(part, str) else _hint_link(part) for part in parts)


def linked(text: str) -> Markup:
    """Return the bridge's own words as HTML, in which ids, calls and commands are links to their pages."""
    text, pieces, end = visible(text), [], 0
    for found in _SYNTAX.finditer(text):
        pieces += [escape(text[end : found.start()]), _replacement(found)]
        end = found.end()
    return Markup("").join([*pieces, escape(text[end:])])


def linked_reads(html: Markup) -> Markup:
    """Turn the calls of `read` that the bridge has added to an agent's rendered words into links.

    Only text can match, since a quotation mark inside a tag is always escaped.
    """
    return Markup(re.sub(rf'\bread\(ref="(?:diff:)?{ID}"\)', lambda found: linked(found[0]), str(html)))
