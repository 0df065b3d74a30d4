"""Edits change what they name and no other byte, however the file is laid out."""

import json

import json5
import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.install.jsonc import JsonDocument
from agent_bridge.install.toml import TomlDocument

GAPS = st.sampled_from(["", "", " ", "\n", "\n\t", "\r\n  ", ' // a, "b }\n', "/* ], */", " /* x\n */\n"])
WORDS = st.sampled_from(["a", "b", "é", "//", "/*", ",}", 'q"', "\\"])


@st.composite
def json_text(draw, depth=0):
    kind = draw(st.sampled_from("{" if depth == 0 else "{[s" if depth < 3 else "s"))
    if kind == "s":
        return json.dumps(draw(WORDS | st.integers(0, 9)), ensure_ascii=False)
    parts = [
        draw(GAPS) + (json.dumps(name) + draw(GAPS) + ":") * (kind == "{") + draw(json_text(depth + 1)) + draw(GAPS)
        for name in draw(st.lists(WORDS, max_size=3, unique=True))
    ]
    return kind + ",".join(parts) + "," * (bool(parts) and draw(st.booleans())) + draw(GAPS) + "}]"[kind == "["]


def containers(value, key=()):
    if isinstance(value, dict | list):
        yield key, value
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from containers(inner, (*key, step))


def keeps(longer, shorter):
    rest = iter(longer)
    return all(character in rest for character in shorter)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(json_text(), st.data())
def test_json_gains_and_loses_one_value_and_nothing_else(text, data):
    document, expected = JsonDocument(text.encode()), json5.loads(text)
    key, container = data.draw(st.sampled_from(list(containers(expected))))
    step = "ours" if isinstance(container, dict) else len(container)
    document.set((*key, step), {"x": [1]})
    assert keeps(document.text, text)
    assert dict(containers(json5.loads(document.text)))[key][step] == {"x": [1]}
    document.remove((*key, step))
    assert "".join(document.text.split()) == "".join(text.split())
    if container:
        step = data.draw(st.sampled_from(list(container) if isinstance(container, dict) else range(len(container))))
        document.remove((*key, step))
        del container[step]
    assert json5.loads(document.text) == expected


def test_json_follows_the_files_indent_line_ends_and_comments():
    document = JsonDocument(b'\xef\xbb\xbf{\r\n\t"a": 1 // why\r\n}')
    document.set(("b", 0), "c")
    assert document.content() == b'\xef\xbb\xbf{\r\n\t"a": 1, // why\r\n\t"b": [\r\n\t\t"c"\r\n\t]\r\n}'


@pytest.mark.parametrize("text", ["{", "[]", '{"a":1,,}', "{,}", '{"a":1} x', "{'a':1}", '{"a":1 /* }'])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(ValueError):
        JsonDocument(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment\n",
        "a = 1\r\n\r\n[servers.x] # mine\r\nc = 'x'\r\n",
        "[servers]\nx.c = 'x'\n",
        "servers.x.c = 'x'\n[other]\n",
        "servers = { x = { c = 'x' } } # inline\n",
        '[servers.x]\nenv = {\n  A = "\\e", # TOML 1.1\n}\nat = 07:30\n',
        "[[p]]\nn = 1\n[servers.x]\n[[p]]\nn = nan\n[servers.y]\n",
        'note = """\n[servers.ours]\nc = 1\n"""\n"a=b" = [\n  [1],\n]\n',
    ],
)
def test_toml_gains_changes_and_loses_a_table(text):
    document = TomlDocument(text.encode())
    document.set(("servers", "ours"), {"c": "old"})
    document.set(("servers", "ours", "c"), "C:\\new é")
    document.set(("servers", "ours", "args"), ["a"])
    assert tomli.loads(document.text)["servers"]["ours"] == {"c": "C:\\new é", "args": ["a"]}
    assert keeps(document.text, text)
    assert "\r" not in text or document.text.count("\n") == document.text.count("\r\n")
    document.remove(("servers", "ours"))
    assert document.text.replace(" ", "") == text.replace(" ", "")
