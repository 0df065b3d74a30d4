"""Agents' Markdown as HTML, with nothing lost that was written.

Agents write paths, globs and code in plain prose, so this is stricter than CommonMark about what counts as markup:
underscores, backslashes and entities are always text, a star makes emphasis only at the edge of a word, and a link that
cannot be followed stays as it was typed. Raw HTML stays text, images become links, and the result is cleaned once more.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markupsafe import Markup, escape

from agent_bridge.model.text import printable

# A lexer is regular expressions, run in the daemon on anyone's text, so only common ones and only on short blocks.
LANGUAGES = {"python", "py", "javascript", "js", "typescript", "ts", "json", "bash", "sh", "shell", "diff", "sql"}
LANGUAGES |= {"toml", "yaml", "go", "rust"}
MOST_COLOURED = 4_000
SCHEMES = {"http", "https", "mailto"}
BULLETS = {"+": "plus", "-": "minus", "*": "star"}

# A bar in backticks would end a table's cell. It is parsed as this control character, which `visible` has removed.
HIDDEN_BAR = "\x01"
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})[^`\n]+\1")
_BAR = re.compile(r"(?<!\\)\|")
# The edge of a word, where stars may open or close emphasis. Scripts other than Latin may have no spaces to mark it.
_OPENS = re.compile(r"""(?<![^\s(\["'~\x80-\U0010ffff])\*{1,3}(?=[^\s*./,)=])""")
_CLOSES = re.compile(r"""(?<=[^\s/*])\*{1,3}(?=$|[\s,;:!?)\]"'~\x80-\U0010ffff-]|\.(?!\w))""")


@cache
def _colourer(language: str) -> tuple[Any, Any]:
    from pygments import formatters, lexers  # type: ignore[import-untyped]

    return lexers.get_lexer_by_name(language, stripnl=False), formatters.HtmlFormatter(nowrap=True)


def _fence(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    """Render a block of code. What follows its opening fence is shown too, unless it only names a language."""
    code, label = tokens[at].content.replace(HIDDEN_BAR, "|"), tokens[at].info.strip()
    if label in LANGUAGES and len(code) <= MOST_COLOURED:
        from pygments import highlight

        return f"<pre><code>{highlight(code, *_colourer(label))}</code></pre>"
    heading = f'<span class="label">{escape(label)}</span>' if label and label not in LANGUAGES else ""
    return f"<pre>{heading}<code>{escape(code)}</code></pre>"


def _stars(state: StateInline, silent: bool) -> bool:
    """Read a run of stars as CommonMark does, but let it open or close emphasis only at the edge of a word."""
    start, known = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    for each in state.delimiters[known:]:
        each.open = each.open and bool(_OPENS.match(state.src, start))
        each.close = each.close and bool(_CLOSES.match(state.src, start))
    return True


@cache
def _parser(tables: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("strikethrough")
    # A link's definition is not shown, so agents could say things there that the human would not see.
    parser.disable(["image", "reference", "escape", "entity"])
    parser.inline.ruler.at("emphasis", _stars)
    parser.add_render_rule("fence", _fence)
    parser.validateLink = lambda url: url.partition(":")[0].lower() in SCHEMES and ":" in url  # type: ignore[method-assign]
    return parser.enable("table") if tables else parser


_CLEANER = nh3.Cleaner(
    tags={"a", "blockquote", "br", "code", "em", "hr", "li", "ol", "p", "pre", "s", "span", "strong", "ul"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "table", "tbody", "td", "th", "thead", "tr"},
    attributes={"a": {"href", "title"}, "ol": {"class"}, "ul": {"class"}, "li": {"value"}, "span": {"class"}},
    # These two scroll sideways, which a keyboard can do only where it can put the focus.
    set_tag_attribute_values={"a": {"target": "_blank"}, "pre": {"tabindex": "0"}, "table": {"tabindex": "0"}},
    url_schemes=SCHEMES,
    url_relative="deny",
)


def visible(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))


def _loses_cells(tokens: list[Token], lines: list[str]) -> bool:
    """Say whether a table has a row with more cells than its header, since those would be dropped."""
    columns = 0
    for token in tokens:
        if token.type == "table_open":
            columns = 0
        elif token.type == "tr_open" and token.map:
            cells = len(_BAR.split(lines[token.map[0]].lstrip("> \t").strip().removeprefix("|").removesuffix("|")))
            columns = columns or cells
            if cells > columns:
                return True
    return False


def _keep_markers(tokens: list[Token]) -> None:
    """Give each item of a list the bullet or the number that it was written with, and the list room for them."""
    lists: list[Token] = []
    for token in tokens:
        if token.type == "bullet_list_open":
            token.attrSet("class", BULLETS[token.markup])
        elif token.type == "ordered_list_open":
            lists.append(token)
        elif token.type == "ordered_list_close":
            lists.pop()
        elif token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)
            lists[-1].attrSet("class", max(f"digits{len(token.info)}", str(lists[-1].attrGet("class") or "")))


@lru_cache(maxsize=512)
def markdown(text: str) -> Markup:
    text = _CODE_SPAN.sub(lambda span: _BAR.sub(HIDDEN_BAR, span[0]), visible(text).removeprefix("\ufeff"))
    lines = text.split("\n")
    # Short rows are filled out to the header's width, so a small text could make a vast table.
    parser = _parser(tables=len(lines) * max(line.count("|") for line in lines) <= 2 * len(text))
    tokens = parser.parse(text)
    if _loses_cells(tokens, lines):
        tokens = _parser(tables=False).parse(text)
    _keep_markers(tokens)
    return Markup(_CLEANER.clean(parser.renderer.render(tokens, parser.options, {}).replace(HIDDEN_BAR, "|")))
