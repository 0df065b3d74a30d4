"""A seeded corpus of transcripts: mostly tool output, about a tenth conversation, and one session of 100 MB.

    python -m bench.corpus FOLDER [MEGABYTES]

FOLDER becomes a home folder with Claude Code and Codex sessions in 20 projects. Words follow Zipf's law over a made-up
vocabulary, a tenth of the messages hold Chinese characters, and session sizes are log-normal.
"""

import itertools
import json
import os
import random
import sys
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.json import encode

MB = 10**6
RARE, PLANTED = "reconcileLedgerQuorum", 5
SUBSTRING, ABSENT = "LedgerQuor", "marzipanstern"
IN_OUTPUT = "ECONNREFUSED_shard7741"
START = 1_780_000_000
# English letters at about their frequencies, so that trigrams are as unevenly spread as in real text.
LETTERS = "eeeeeeeeeeeetttttttttaaaaaaaaoooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrrddddllllcccuuummwwffggyyppbvkjxqz"


@dataclass
class Corpus:
    folders: list  # what ripgrep has to read
    size: int
    conversation: int
    sessions: int
    common: str
    large: Path
    small: Path


class Prose:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        words = (
            "".join(chance.choices(LETTERS, k=2 + min(rank // 25, chance.randint(1, 8)))) for rank in range(60_000)
        )
        self.words = list(dict.fromkeys(words))
        self.words += [f"{chance.choice(self.words)}_{chance.choice(self.words)}" for _ in range(20_000)]
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self.han = [chr(0x4E00 + at) for at in range(2500)]
        self.output = "\n".join(f'{line:6}\t{self.sentence(4)} = "{self.sentence(3)}"' for line in range(60_000))

    def sentence(self, words):
        return " ".join(self.random.choices(self.words, cum_weights=self.weights, k=words))

    def message(self, size):
        chance = self.random
        text = ". ".join(self.sentence(14) for _ in range(1 + int(chance.expovariate(80 / size)))) + "."
        if chance.random() < 0.1:
            text += "\n" + "".join(chance.choices(self.han, cum_weights=self.weights[:2500], k=60))
        return text

    def tool_output(self):
        start = self.random.randrange(len(self.output) // 2)
        return self.output[start : start + int(self.random.lognormvariate(7.9, 1))]

    def uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))


def stamp(at):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class ClaudeCode:
    def __init__(self, prose, home, folder, session, at):
        self.prose, self.parent, self.request = prose, None, None
        self.path = home / ".claude/projects" / str(folder).replace("/", "-") / f"{session}.jsonl"
        self.common = {"userType": "external", "cwd": str(folder), "sessionId": session, "version": "2.1.358"}
        self.header = []

    def record(self, at, role, content, **message):
        own = self.prose.uuid()
        record = {"parentUuid": self.parent, "isSidechain": False, "type": role}
        record |= {"message": {"role": role, "content": content, **message}, "uuid": own, "timestamp": stamp(at)}
        self.parent = own
        return record | self.common

    def prompt(self, at, text):
        return [self.record(at, "user", text) | {"origin": {"kind": "human"}}]

    def answer(self, at, text, final):
        return [self.block(at, {"type": "text", "text": text}, "end_turn" if final else "tool_use")]

    def block(self, at, content, reason):
        """One block of an answer. Text shares its request with the call that follows it, and repeats its usage."""
        chance = self.prose.random
        if not self.request:
            usage = {"input_tokens": chance.randrange(1, 50), "output_tokens": chance.randrange(20, 900)}
            usage["cache_read_input_tokens"] = chance.randrange(10_000, 150_000)
            usage["cache_creation_input_tokens"] = chance.randrange(4000)
            self.request = {"id": f"msg_{chance.getrandbits(96):024x}", "model": "claude-sonnet-4-5", "usage": usage}
        record = self.record(at, "assistant", [content], stop_reason=reason, **self.request)
        record["requestId"] = self.request["id"].replace("msg", "req")
        if reason == "end_turn" or content["type"] == "tool_use":
            self.request = None
        return record

    def tool(self, at, command, output):
        call = f"toolu_{self.prose.random.getrandbits(96):x}"
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        return [
            self.block(at, use, "tool_use"),
            self.record(at, "user", [{"tool_use_id": call, "type": "tool_result", "content": output}]),
        ]


class Codex:
    def __init__(self, prose, home, folder, session, at):
        self.prose, day = prose, datetime.fromtimestamp(at, UTC)
        self.path = home / f".codex/sessions/{day:%Y/%m/%d}/rollout-{day:%Y-%m-%dT%H-%M-%S}-{session}.jsonl"
        self.header = [self.record(at, "session_meta", id=session, cwd=str(folder), history_mode="paginated")]
        self.header.append(self.record(at, "turn_context", model="gpt-5"))
        self.total = Counter()

    def used(self, at):
        chance = self.prose.random
        cached, fresh, output = chance.randrange(10_000, 150_000), chance.randrange(4000), chance.randrange(20, 900)
        last = {"input_tokens": cached + fresh, "cached_input_tokens": cached, "output_tokens": output}
        last["total_tokens"] = cached + fresh + output
        self.total.update(last)
        info = {"total_token_usage": dict(self.total), "last_token_usage": last}
        return self.record(at, "event_msg", type="token_count", info=info)

    def record(self, at, kind, **payload):
        return {"timestamp": stamp(at), "type": kind, "payload": payload}

    def message(self, at, role, item, text):
        content = [{"type": "text", "text": text}]
        completed = {"type": item, "id": self.prose.uuid(), "content": content}
        return [
            self.record(at, "response_item", type="message", role=role, content=content),
            self.record(at, "event_msg", type="item_completed", item=completed),
        ]

    def prompt(self, at, text):
        return self.message(at, "user", "UserMessage", text)

    def answer(self, at, text, final):
        records = self.message(at, "assistant", "AgentMessage", text)
        return [*records, self.used(at)] if final else records

    def tool(self, at, command, output):
        ran = {"type": "CommandExecution", "command": [command], "aggregated_output": output[: len(output) // 2]}
        return [
            self.record(at, "response_item", type="function_call", name="shell", arguments=json.dumps([command])),
            self.record(at, "event_msg", type="item_completed", item=ran),
            self.record(at, "response_item", type="function_call_output", output=ran["aggregated_output"]),
            self.used(at),
        ]


def write_session(writer, prose, at, size, planted):
    """Returns how many bytes of it are conversation."""
    spoken = 0
    writer.path.parent.mkdir(parents=True, exist_ok=True)
    with writer.path.open("wb") as file:
        records = writer.header
        while file.tell() < size:
            said = [prose.message(400) + (f" {RARE}" if planted else ""), prose.message(400), prose.message(1700)]
            records += writer.prompt(at, said[0]) + writer.answer(at + 1, said[1], final=False)
            for step in range(prose.random.randint(2, 6)):
                output = f"{IN_OUTPUT} {prose.tool_output()}" if planted and not step else prose.tool_output()
                records += writer.tool(at + 2 + step, prose.sentence(6), output)
            records += writer.answer(at + 9, said[2], final=True)
            file.write(b"".join(encode(record) + b"\n" for record in records))
            spoken += sum(len(text.encode()) for text in said)
            records, planted, at = [], False, at + 10
    os.utime(writer.path, (at, at))
    return spoken


def make(home, megabytes, seed=1, files=0):
    """With `files`, there are that many sessions of equal size."""
    prose = Prose(seed)
    sizes = [min(100 * MB, megabytes * MB // 2), MB]
    if files:
        sizes = [megabytes * MB // files] * files
    while not files and (sum(sizes) < megabytes * MB or len(sizes) < PLANTED):
        sizes.append(min(int(prose.random.lognormvariate(14, 1.15)), 30 * MB, megabytes * MB // 20))
    planted = set(prose.random.sample(range(len(sizes)), PLANTED))
    paths, conversation = [], 0
    for number, size in enumerate(sizes):
        folder = home / "projects" / f"project{number % 20}"
        folder.mkdir(parents=True, exist_ok=True)
        at = START + prose.random.randrange(90 * 86_400)
        writer = (Codex if number % 4 == 3 else ClaudeCode)(prose, home, folder, prose.uuid(), at)
        conversation += write_session(writer, prose, at, size, number in planted)
        paths.append(writer.path)
    size = sum(path.stat().st_size for path in paths)
    common = next(word for word in prose.words if len(word) >= 4)
    return Corpus(
        [home / ".claude/projects", home / ".codex/sessions"], size, conversation, len(paths), common, *paths[:2]
    )


def write_long_line(home, megabytes=200):
    """A session with one tool result of that size on a single line, and the word `afterwards` behind it."""
    prose = Prose(2)
    writer = ClaudeCode(prose, home, home, prose.uuid(), START)
    writer.path.parent.mkdir(parents=True, exist_ok=True)
    head, tail = encode(writer.tool(START, "cat dump", "@@")[1]).split(b"@@")
    piece = encode(prose.output)[1:-1]
    with writer.path.open("wb") as file:
        file.write(encode(writer.prompt(START, "Show the dump")[0]) + b"\n" + head)
        while file.tell() < megabytes * MB:
            file.write(piece)
        file.write(tail + b"\n" + encode(writer.answer(START, "afterwards", final=True)[0]) + b"\n")
    return writer.path


if __name__ == "__main__":
    print(make(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 1000))
