"""Agents' Markdown as HTML. Raw HTML stays text, images become links, and the result is cleaned once more."""

from functools import cache, lru_cache
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup

from agent_bridge.model.text import printable

# A lexer is regular expressions, run in the daemon on anyone's text, so only common ones and only on short blocks.
LANGUAGES = {"python", "py", "javascript", "js", "typescript", "ts", "json", "bash", "sh", "shell", "diff", "sql"}
LANGUAGES |= {"toml", "yaml", "go", "rust"}
MOST_COLOURED = 4_000


@cache
def _colourer(language: str) -> tuple[Any, Any]:
    from pygments import formatters, lexers  # type: ignore[import-untyped]

    return lexers.get_lexer_by_name(language, stripnl=False), formatters.HtmlFormatter(nowrap=True)


def _colour(code: str, language: str, _: str) -> str:
    if language not in LANGUAGES or len(code) > MOST_COLOURED:
        return ""
    from pygments import highlight

    return str(highlight(code, *_colourer(language)))


@cache
def _parser(tables: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "highlight": _colour})
    # A link's definition is not shown, so agents could say things there that the human would not see.
    return parser.enable(["strikethrough", *["table"] * tables]).disable(["image", "reference"])


_CLEANER = nh3.Cleaner(
    tags={"a", "blockquote", "br", "code", "em", "hr", "li", "ol", "p", "pre", "s", "span", "strong", "ul"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "table", "tbody", "td", "th", "thead", "tr"},
    attributes={"a": {"href"}, "ol": {"start"}, "span": {"class"}},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
)


def visible(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))


@lru_cache(maxsize=512)
def markdown(text: str) -> Markup:
    text = visible(text).removeprefix("\ufeff")
    lines = text.split("\n")
    # Short rows are filled out to the header's width, so a small text could make a vast table.
    modest = len(lines) * max(line.count("|") for line in lines) <= 2 * len(text)
    return Markup(_CLEANER.clean(_parser(modest).render(text)))
