"""Finds what the human typed in Claude Code's `user` records, which also carry tools' results and notices."""

import re
from typing import Any

from agent_bridge.clients import records
from agent_bridge.clients.records import Record, string
from agent_bridge.model.transcript import Said

# Bounded by the next opening tag, so that many unclosed tags cost no more than one.
CONTEXT = re.compile(r"<(system-reminder|ide_[a-z_]+|local-command-[a-z]+)>(?:[^<]++|<(?!/?\1>))*+</\1>\s*")
INTERRUPTION = re.compile(r"\A\s*\[Request interrupted by user[^\]]*\]")
COMMAND = re.compile(r"<command-(?:name|args)>((?:[^<]++|<(?!/?command-))*+)")
# Lines that begin with `!` run in the shell, and those that begin with `#` go into the project's memory.
PREFIXED = {"bash-input": "!", "user-memory-input": "#"}
FROM_PEER = ("<cross-session-message", "<teammate-message", "Another Claude session sent a message")
PEER_MESSAGE = re.compile(r"<((?:cross-session|teammate)-message)([^<>]*)>((?:[^<]++|<(?!/?\1))*+)</\1>")
SENDER = re.compile(r'(?:from-name|teammate_id)="([^"]*)"')
FROM_CLIENT = (
    *("<command-", "<local-command-", "<bash-", "<task-notification", "<user-prompt-submit-hook"),
    *("Caveat: The messages below were generated", "Stop hook feedback:"),
    *("This session is being continued from a previous conversation", "Tool loaded.", "<tool_use_error>"),
)
REFUSAL = re.compile(
    r"(?:Error: )?(?:The user doesn't want to|Permission for this tool use was denied).{0,400}?"
    r"(?:the user said:|reason for the rejection:)\s*",
    re.DOTALL,
)
AFTER_REFUSAL = "\n\nNote: The user's next message may contain"
# If the human leaves a dialog of questions half answered, the client words the refusal and lists those answers.
CLARIFICATION = ("The user wants to clarify these questions", "The user has indicated they have provided enough")
ANSWER_SO_FAR = re.compile(r"^ *(?:Answer|User notes): (.+)", re.MULTILINE)
ANSWERS = ("User has answered your questions:", "The user answered:", "Your questions have been answered:")
QUOTED_ANSWER = re.compile(r'"="(.*?)"(?=, "|\. [A-Z]|\.?$| user notes:| selected )', re.DOTALL)
PLAN_FEEDBACK = "User feedback on this plan: "
MID_TURN = re.compile(
    r"<system-reminder>\s*The user sent (?:the following message|a new message while you were working):\s*(.*?)"
    r"\s*(?:Please address this message|IMPORTANT: After completing|</system-reminder>)",
    re.DOTALL,
)


def read(record: Record, content: Any, delegated: bool) -> list[Said]:
    """Tells apart what a record holds. In a subagent's conversation, which is `delegated`, a peer gives the prompts."""
    blocks = records.items(content)
    if results := [block for block in blocks if block.get("type") == "tool_result"]:
        return _results(record, results, records.texts(content))
    text = "\n".join(records.texts(content))
    origin = record["origin"].get("kind") if isinstance(record.get("origin"), dict) else None
    if origin == "peer" or text.startswith(FROM_PEER) or records.from_bridge(text):
        return [Said("peer", "text", _unwrapped(text))]
    if origin in (None, "human") and (mid_turn := MID_TURN.match(text)):
        return [Said("user", "text", mid_turn[1])]
    typed = _as_typed(text, origin == "human")
    injected = record.get("isMeta") or record.get("isCompactSummary") or record.get("commandMode", "prompt") != "prompt"
    if injected or origin not in (None, "human") or typed.startswith(FROM_CLIENT):
        return [Said("tool", "notice", text)]
    if not typed and any(block.get("type") == "image" for block in blocks):
        typed = "[image]"
    if not typed:
        return [Said("tool", "notice", text)]
    return [Said("peer" if delegated and origin != "human" else "user", "text", typed)]


def _unwrapped(text: str) -> str:
    """Gives peers' messages without the client's long warning around them. Our own mail names its sender itself."""
    messages = []
    for _, attributes, body in PEER_MESSAGE.findall(text):
        sender = SENDER.search(attributes)
        messages.append(
            body.strip() if records.from_bridge(body) or not sender else f"From {sender[1]}: {body.strip()}"
        )
    return "\n\n".join(messages) or text


def _as_typed(text: str, is_human: bool = False) -> str:
    text = INTERRUPTION.sub("", text)
    if "<" not in text:
        return text.strip()
    typed = CONTEXT.sub("", text).strip()
    if typed.startswith("<command-"):
        words = [word for each in COMMAND.findall(typed) if (word := each.strip())]
        # A command that prompts the model begins with its message. A bare /cost or /clear says nothing.
        if typed.startswith("<command-message>") or is_human or len(words) > 1:
            return " ".join(words)
    for tag, prefix in PREFIXED.items():
        if typed.startswith(f"<{tag}>"):
            return prefix + typed.removeprefix(f"<{tag}>").removesuffix(f"</{tag}>")
    return typed


def _results(record: Record, results: list[Record], beside: list[str]) -> list[Said]:
    """Gives tools' results, and then what the human typed into the dialogs about those tools."""
    outputs = ["\n".join(records.texts(block.get("content"))) for block in results]
    typed = [_from_dialog(record, block, output) for block, output in zip(results, outputs, strict=True)]
    if not record.get("isMeta"):
        # A note that goes with an approval is a text of its own beside the result.
        texts = [mid_turn[1] if (mid_turn := MID_TURN.match(text)) else text for text in beside]
        notes = [_as_typed(text).removeprefix(PLAN_FEEDBACK) for text in texts]
        typed += [note for note in notes if not note.startswith(FROM_CLIENT)]
    said = [Said("tool", "result", output) for output in outputs]
    # The bridge answers a job's dialogs, and its words are not the human's.
    return said + [
        Said("user", "text", text) for text in dict.fromkeys(typed) if text and not records.from_bridge(text)
    ]


def _from_dialog(record: Record, block: Record, output: str) -> str:
    """Only the client's own fields and the start of a result count, since a tool can print anything."""
    outcome: Any = record.get("toolUseResult")
    match outcome:
        case {"questions": list(), "answers": dict(answers)}:
            annotations = outcome["annotations"].values() if isinstance(outcome.get("annotations"), dict) else ()
            notes = [each.get("notes") for each in records.items(list(annotations))]
            return records.answered([answers, notes, outcome.get("response")]).text
        case None | {"answers": _} if output.startswith(ANSWERS):
            return "\n".join(QUOTED_ANSWER.findall(output[:20_000]))
    feedback = string(record.get("userFeedback"))
    if not feedback and block.get("is_error") and (refusal := REFUSAL.match(output)):
        feedback = output[refusal.end() :]
    if feedback.startswith(CLARIFICATION):
        return "\n".join(ANSWER_SO_FAR.findall(feedback))
    return _as_typed(feedback.partition(AFTER_REFUSAL)[0])
