"""Every operation, called with odd arguments that fit its schema, gives a result or a refusal that names its cause."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.catalog import operations
from agent_bridge.daemon.dispatch import FAILED
from agent_bridge.model import errors

# These start programs or open connections, and have tests of their own.
OUTWARD = {"link", "spawn", "prune", "search", "index", "transcripts", "projects", "stats"}
PLACES = {"file", "folder"}
KNOWN = ["ana", "BO", "me", "human", "bridge", "dsp", "#g", "g", "all", "all:script", "project", "docs", "id-bo"]
KNOWN += ["m1", "m2", "m3", "m4", "t1", "t2", "t3", "T4", "d1", "d1.1", "a1", "topic:x", "mail:bo", "open", "done", "1"]
ODD = ["", " ", "#", "@", "all:", "topic:", "mail:", "m0", "t0", "d1.", "d1.0", "m1.1", " t1 ", "m²", "t٣", "٣", "-1"]
ODD += ["m" + "9" * 30, "9" * 30, "before:", "before:2", "bo@b", "m1@b", "a\0b", "%_*[", "\x1b[2J", "é" * 1999, "7d"]
ODD += ["0000-01-01", "9999-12-31", "99999999999d", "~nobody", "İ"]
WORDS = st.one_of(st.sampled_from(KNOWN), st.sampled_from(KNOWN), st.sampled_from(ODD), st.text(max_size=5))
NUMBERS = st.sampled_from([0, 1, 2, 100, -1, 2**31, 2**63, 10**30])


def values(name, schema):
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if name == "wait":
        return st.sampled_from([0, 1e-9, -1])
    return {
        "string": WORDS,
        "integer": NUMBERS,
        "number": NUMBERS | st.sampled_from([1e-9, 1e308]),
        "boolean": st.booleans(),
        "array": st.lists(WORDS, max_size=3),
        "object": st.dictionaries(WORDS, WORDS | NUMBERS, max_size=2),
    }[schema["type"]]


def calls(op):
    given = {each: values(each, op.parameters[each].schema) for each in op.parameters}
    required = {each: given.pop(each) for each in list(given) if op.parameters[each].required}
    return st.fixed_dictionaries(required, optional=given)


@pytest.mark.parametrize("name", sorted(set(operations()) - OUTWARD - {"watch"}))
def test_no_call_ends_in_the_generic_failure(world, tmp_path, name):
    ana, bo, cy = world.script("ana"), world.agent("bo"), world.script("cy")
    bo.me(line="dsp")
    ana.group("g", add=["bo", "cy", "dsp", "human"])
    ana.send("bo", "x" * 5000, topic="x", ask=True)
    ana.delegate("#g", "one")
    ana.delegate("dsp", "two", after=["t1"])
    bo.delegate("ana", "three")
    ana.report("t3", "done")
    cy.delegate("human", "four")
    ana.save("Plan", "x", context="y", to="bo")

    callers = {"ana": ana, "bo": bo, "cy": cy, "human": world.human}

    @settings(max_examples=40)
    @given(st.sampled_from(list(callers)), calls(operations()[name]))
    def check(caller, arguments):
        for key in PLACES & set(arguments):  # whatever is written stays in the test's folder
            arguments[key] = str(tmp_path / f"out-{arguments[key].replace('/', '')}")
        reply = world.run(callers[caller].begin(name, **arguments))
        assert not reply.error or reply.error.message != FAILED, arguments
        assert msgspec.json.encode(reply.json_form()) and (reply.error or isinstance(reply.result.render(), str))

    check()


@pytest.mark.parametrize("name", ["a\0b", "x" * 300, "bridge.db/below"], ids=["null", "long", "below a file"])
def test_a_place_that_cannot_exist_is_bad_input(world, tmp_path, name):
    for write in (world.human.export, world.human.backup):
        with pytest.raises(errors.BadInput, match="another place"):
            write(str(tmp_path / name))
