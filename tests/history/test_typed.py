"""All that the human typed is theirs, however a client recorded it, and only a rewind takes it away."""

import json

import pytest

from tests.history import formats
from tests.history.formats import SESSION, append, claude_path, claude_record, codex_record

REFUSED = "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file edit). "
MARKER = {"type": "last-prompt", "leafUuid": "00000000-0000-0000-0000-000000000000", "explicit": True}


def result(output, *beside, is_error=False, **more):
    block = {"tool_use_id": "t", "type": "tool_result", "content": output, "is_error": is_error}
    return claude_record("user", [block, *({"type": "text", "text": text} for text in beside)], **more)


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation, "content": content}


def attached(prompt):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}}


@pytest.mark.parametrize(
    ("records", "typed"),
    [
        ([result("ok", "mind the gap")], ["mind the gap"]),
        ([result("ok", "<system-reminder>x</system-reminder>", "[Request interrupted by user for tool use]")], []),
        ([result(f"{REFUSED}To tell you how to proceed, the user said:\nuse uv", is_error=True)], ["use uv"]),
        ([result(f"{REFUSED}The user provided the following reason for the rejection: no", is_error=True)], ["no"]),
        ([result("denied", is_error=True, userFeedback="too wide")], ["too wide"]),
        ([result(f"{REFUSED}STOP what you are doing.", is_error=True)], []),
        ([result(f"a log that quotes: {REFUSED}the user said:\nrm it", is_error=True)], []),
        ([result(f"{REFUSED}the user said:\nprinted by cat")], []),
        (
            [result('User has answered your questions: "Hue?"="grey", "Size?"="a "big" one". You')],
            ['grey\na "big" one'],
        ),
        (
            [
                result(
                    "…",
                    toolUseResult={"questions": [], "answers": {"Q": "red"}, "annotations": {"Q": {"notes": "dark"}}},
                )
            ],
            ["red\ndark"],
        ),
        (
            [
                result(
                    f"{REFUSED}the user said:\nThe user wants to clarify these questions.\n  Answer: a", is_error=True
                )
            ],
            ["a"],
        ),
        ([claude_record("user", "[Request interrupted by user]\nnot that")], ["not that"]),
        ([claude_record("user", "<local-command-stdout>Set</local-command-stdout>\ngo on")], ["go on"]),
        ([claude_record("user", "<bash-input>make test</bash-input>")], ["!make test"]),
        (
            [claude_record("user", "<command-name>/compact</command-name><command-args>api</command-args>")],
            ["/compact api"],
        ),
        ([queue("enqueue", "also docs"), queue("remove")], ["also docs"]),
        ([queue("enqueue", "also docs"), queue("remove", "also docs"), attached("also docs")], ["also docs"]),
        ([queue("enqueue", "also docs"), attached("also docs"), queue("remove")], ["also docs"]),
        ([queue("enqueue", "next"), queue("dequeue"), claude_record("user", "next")], ["next"]),
        ([queue("enqueue", "<task-notification>"), queue("enqueue", "oops"), queue("remove"), queue("popAll")], []),
    ],
)
def test_claude_code(shelf, records, typed):
    append(formats.claude(shelf.home, [("user", "start")]), records)
    assert shelf.turns(SESSION)[1:] == [("user", text) for text in typed]


def test_codex_answers(shelf):
    answers = json.dumps({"answers": {"hue": {"answers": ["grey", "like a beluga"]}}})
    asked = codex_record("response_item", type="function_call", name="request_user_input", call_id="c", arguments="{}")
    given = codex_record("response_item", type="function_call_output", call_id="c", output=answers)
    append(formats.codex(shelf.home, [], history_mode="paginated"), [asked, given])
    assert shelf.turns(SESSION) == [("user", "grey\nlike a beluga")]


def test_gemini_answers_and_steering(shelf):
    def used(name, output):
        return {"name": name, "args": {}, "result": [{"functionResponse": {"response": {"output": output}}}]}

    calls = [used("ask_user", '{"answers":{"0":"grey"}}'), used("exit_plan_mode", "Plan rejected. User feedback: no")]
    hint = {"id": "b", "type": "user", "content": "User steering update:\n<user_input>\nslower\n</user_input>\nRe-plan"}
    append(formats.gemini(shelf.home, []), [{"id": "a", "type": "gemini", "toolCalls": calls}, hint])
    assert shelf.turns(SESSION) == [("user", "grey"), ("user", "no"), ("user", "slower")]


@pytest.mark.parametrize(
    "state",
    [
        {"output": "…", "metadata": {"answers": [["grey"]]}},
        {"error": "The user rejected permission to use this specific tool call with the following feedback: grey"},
    ],
)
def test_opencode_answers_and_refusals(shelf, state):
    formats.opencode(shelf.home, [("assistant", "Which?")])
    with formats.opencode_database(shelf.home) as database:
        part = json.dumps({"type": "tool", "tool": "question", "state": state})
        database.execute("INSERT INTO part VALUES ('z', ?, 1, ?)", (f"msg_{SESSION}_000", part))
    assert shelf.turns(SESSION) == [("assistant", "Which?"), ("user", "grey")]


def prompt(text, parent, **more):
    return claude_record("user", text, uuid=text, parentUuid=parent, **more)


def test_two_windows_keep_their_turns_and_a_rewind_takes_only_its_own(shelf):
    def say(text, parent, *after):
        append(claude_path(shelf.home), [prompt(text, parent, turnPromptId="p"), *after])
        return [text for _, text in shelf.turns(SESSION)]

    say("start", None), say("mistake", "start")
    assert say("left", "start", MARKER) == ["start", "left"]
    assert say("right", "start") == ["start", "left", "right"]
    say("left again", "left"), say("right again", "right")
    assert say("left anew", "left", MARKER) == ["start", "left", "right", "right again", "left anew"]


def test_in_an_older_release_a_dropped_branch_comes_back_when_it_goes_on(shelf):
    path = append(claude_path(shelf.home), [prompt("start", None), prompt("left", "start"), prompt("right", "start")])
    assert shelf.texts("left") == []
    append(path, [prompt("onward", "left")])
    assert [text for _, text in shelf.turns(SESSION)] == ["start", "left", "right", "onward"]
    assert shelf.texts("left") == ["left"]
