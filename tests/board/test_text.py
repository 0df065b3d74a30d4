"""Agents' text as the board renders it: nothing runs, and nothing that was written is lost."""

import asyncio
import html
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.web import diffs, long_text
from agent_bridge.web.links import linked
from agent_bridge.web.markup import markdown
from agent_bridge.web.views.frame import labels

PIECES = ["<script>", "<img src=x onerror=y>", "</a>", "![", "[", "](", ")", "javascript:y", "java&#x09;script:y"]
PIECES += ["//host", "http://host", "<", ">", '"', " ", "\n", "\n\n", "```", "```python\n", "`", "|a|\n|-:|\n", "[a]: "]
TEXTS = st.lists(st.sampled_from([*PIECES, 'read(ref="', "t1"]) | st.text(max_size=3), max_size=14).map("".join)


def words(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup)).strip()


@given(TEXTS)
@settings(max_examples=400)
def test_text_can_neither_run_nor_load_anything(text):
    class Checker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("script", "img", "iframe", "form", "style", "svg")
            assert {name for name, _ in attributes} <= {"href", "target", "rel", "class", "value", "title", "tabindex"}
            assert dict(attributes).get("href", "http:").lower().startswith(self.allowed)

    for render, Checker.allowed in ((markdown, ("http:", "https:", "mailto:")), (linked, ("#/", "http:"))):
        Checker().feed(render(text))


@pytest.mark.parametrize(
    "text",
    [
        "[handler](src/a.py:42) and [x](/etc/hosts) and [y](file:///a)",
        "__init__.py and __main__.py, _private and snake_case_",
        "src/*.py and tests/*.py",
        "*.py or *.js, **/*.ts and docs/**",
        "f(*args, **kwargs) and g(*rest, **more)",
        "2*3*4 and a * b * c and x**2 + y**2",
        "(*.c) (*.h) test_* and *_test",
        r"C:\Users\_me\*.txt, \\server\share and ^\.\d+\$",
        "&amp; &lt; &#65; &copy",
        "[a]: unseen",
    ],
)
def test_code_in_prose_is_shown_as_it_was_written(text):
    assert words(markdown(text)) == text


def test_emphasis_and_links_still_work():
    shown = markdown("**Note:** *this* (**`x`**), ***both***. 日本**語**です [site](https://example.com)")
    for part in ("<strong>Note:</strong>", "<em>this</em>", "<strong><code>x</code></strong>", "<strong>語</strong>"):
        assert part in shown
    assert "*" not in shown and 'href="https://example.com"' in shown


def test_tables_lists_and_fences_keep_all_that_they_hold():
    assert "<td><code>a | b</code></td>\n<td>either</td>" in markdown("x|y\n-|-\n`a | b`|either")
    assert "third" in markdown("a|b\n-|-\n1|2|third")
    assert len(markdown("|a" * 500 + "\n" + "|-" * 500 + "\n" + "x\n" * 1000)) < 10_000
    assert re.findall(r'value="(\d+)"', markdown("3. a\n7. b\n100. c")) == ["3", "7", "100"]
    assert re.findall(r'class="(\w+)"', markdown("+ new\n- old")) == ["plus", "minus"]
    assert words(markdown("```src/a.py\nx = `a|b`\n```")) == "src/a.pyx = `a|b`"


def test_a_document_from_windows_renders_like_any_other():
    assert markdown("\ufeff# Plan\r\n\r\n- one\r\n- two\r\n") == markdown("# Plan\n\n- one\n- two\n")


def test_a_block_of_code_stays_one_across_parts():
    lines = [f"# line {number} of *code*" for number in range(7000)]
    text = "\n".join(["Before", "~~~~", *lines[:9], "```", *lines[9:], "~~~~", "*After*"])
    parts = [asyncio.run(long_text.part(text, number)) for number in (1, 2, 3)]
    assert parts[0].of == 3 and parts[2].html.endswith("<p><em>After</em></p>\n")
    code = "".join(re.search("<code>(.*)</code>", part.html, re.S)[1] for part in parts)
    assert code.splitlines() == [*lines[:9], "```", *lines[9:]]


@given(st.integers(0, 3 * long_text.SIZE))
@settings(max_examples=30)
def test_the_part_that_holds_a_phrase_is_chosen(place):
    filler = "the quick fox\n\n" * 14_000
    text = f"{filler[:place]} quokka, the end {filler[place:]}"
    assert "quokka" in asyncio.run(long_text.part(text, sought='"Quokka the"', raw=True)).html


LINES = st.lists(st.sampled_from(["a", "b", "c", "", "+d", "@@ -1 +1 @@"]), min_size=1, max_size=30)


@given(LINES, LINES)
def test_a_diff_of_two_texts_leads_from_one_to_the_other(old, new):
    found = list(diffs.compare("\n".join(old), "\n".join(new)))
    removed = {line.number for line in found if line.kind == "removed"}
    made = [text for number, text in enumerate(old, 1) if number not in removed]
    for line in found:
        if line.kind == "added":
            made.insert(line.number - 1, line.text)
    assert made == new
    assert all(line.text == new[line.number - 1] for line in found if line.kind == "same")


def test_a_patch_is_numbered_whatever_its_lines_look_like():
    patch = "--- a/x\n+++ b/x\n@@ -7,2 +9,2 @@ def f():\n same\n--- old\n+++ new\n\\ No newline at end of file\n"
    assert [(line.kind, line.number, line.text) for line in diffs.parse(patch)[0]][1:] == [
        ("same", 9, "same"),
        ("removed", 8, "-- old"),
        ("added", 10, "++ new"),
        ("note", 0, "No newline at end of file"),
    ]


@given(st.integers(16, 39))
def test_a_patch_reads_the_same_wherever_a_piece_of_it_ends(cut):
    patch = "@@ -1,2 +1,3 @@\n same\n-old\n+@@ new\n+more\n"
    first, place = diffs.parse(patch[:cut])
    joined = {}
    for line in first[1:] + diffs.parse(patch[cut:], place)[0]:
        joined[line.kind, line.number] = joined.get((line.kind, line.number), "") + line.text
    assert joined == {("same", 1): "same", ("removed", 2): "old", ("added", 2): "@@ new", ("added", 3): "more"}


@pytest.mark.parametrize(
    ("text", "shown", "address"),
    [
        ('Open it with read(ref="d3").', "Open d3.", "#/doc/d3"),
        ('read(ref="docs") lists them.', "Documents lists them.", "#/docs"),
        ("`who` lists them all.", "Sessions lists them all.", "#/sessions"),
        ("Prompt it, or run: agent-bridge resume a.b", "Prompt it, or settle it in Needs you", "#/needs"),
        ("Answer with: agent-bridge decide a1 allow|deny. Or not.", "Settle it in Needs you. Or not.", "#/needs"),
        ('Give up with cancel(ref="t7").', "Give up with Cancel t7.", "#/task/t7"),
        ("`agent-bridge jobs` lists them.", "Jobs lists them.", "#/jobs"),
        ("t7 has stalled in src/t8/x.", "t7 has stalled in src/t8/x.", "#/task/t7"),
    ],
)
def test_tool_syntax_becomes_a_link(text, shown, address):
    assert (words(linked(text)), re.findall('href="(.*?)"', linked(text))) == (shown, [address])


def test_projects_of_one_name_are_told_apart():
    paths = ["/a/shop/backend", "/a/blog/backend", "/b/blog/backend", "/a/site", "/backend"]
    assert sorted(labels(paths).values()) == ["/backend", "a/blog/backend", "b/blog/backend", "shop/backend", "site"]
