import json
import os

import pytest

from tests.history import formats
from tests.history.formats import OTHER, SESSION

DIALECT = "claude-bridge"
TALK = [
    ("user", "Which queue do we take?"),
    ("assistant", "The ledger migration needs ordering, so call inbox first."),
    ("user", "Then write it down."),
    ("assistant", "It is in the notes."),
]


def code(speaker, tool, **arguments):
    return speaker.refused(tool, **arguments)["code"]


@pytest.fixture
def reader(sandbox, speak):
    """Its sister chat is running. Two older chats have ended, one of them in another project."""
    formats.codex(sandbox.home, TALK, "sister-id", cwd=str(sandbox.project))
    formats.codex(sandbox.home, TALK, "own-id", cwd=str(sandbox.project))
    os.utime(formats.claude(sandbox.home, TALK, folder=sandbox.project), (1e9, 1e9))
    formats.claude(sandbox.home, TALK[:2], OTHER, folder="/elsewhere")
    speak("", thread="sister-id").me(name="sister")
    return speak(DIALECT, thread="own-id")


def test_a_manager_asks_two_workers_and_the_replies_come_with_its_next_call(speak):
    manager, audit, tests = (speak(DIALECT, name) for name in ("manager", "audit", "tests"))
    listed = manager.peer_list()
    assert (listed["self"]["name"], [each["id"] for each in listed["peers"]]) == ("manager", ["audit", "tests"])
    first = manager.peer_ask(to="audit", content="Look over the login code.")["msgId"]
    second = manager.peer_ask(to="tests", content="Run the slow suite.")["msgId"]
    audit.peer_list()
    assert f"{first} from manager" in audit.added and "> Look over the login code." in audit.added
    assert "use peer_reply with inReplyTo" in audit.added
    assert audit.peer_inbox_read()["count"] == 0
    audit.peer_reply(inReplyTo=first, content="Nothing is wrong.")
    tests.peer_reply(inReplyTo=second, content="Two fail.")
    replies = [(each["from"], each["inReplyTo"], each["content"]) for each in manager.peer_inbox_read()["messages"]]
    assert replies == [("audit", first, "Nothing is wrong."), ("tests", second, "Two fail.")] and not manager.added
    assert code(manager, "peer_ask", to="nobody", content="hello") == "peer_not_found"
    assert code(manager, "peer_ask", to="manager", content="hello") == "self_send"
    assert code(manager, "peer_ask", to="audit") == "bad_input"
    for wrong in ("m999", "a-typo"):
        assert code(manager, "peer_reply", inReplyTo=wrong, content="hello") == "original_not_found"


def test_a_title_is_a_name_until_two_chats_share_it(team, speak):
    asker, twins = speak(DIALECT, "asker"), [speak("", thread=id) for id in ("one", "two")]
    twins[0].hook("UserPromptSubmit", prompt="Fix the cart")
    assert asker.peer_ask(to="fix-the-cart", content="first")["ok"]
    twins[1].hook("UserPromptSubmit", prompt="Fix the cart")
    assert code(asker, "peer_ask", to="fix-the-cart", content="which?") == "ambiguous_peer"
    asker.peer_ask(to="two", content="second")
    assert "> first" in twins[0].inbox() and "> second" in twins[1].inbox()


def test_reading_and_searching_other_chats(speak, reader):
    def texts(**options):
        return [each["text"] for each in reader.peer_chat_read(to="sister", format="json", **options)["messages"]]

    said = [text for _, text in TALK]
    assert texts(sinceLastUserPrompt=True) == said[2:] and texts(lastN=3) == said[1:]
    assert texts(query="ledger migration", contextLines=1) == said[:3]
    assert texts(query="n[a-z]tes", queryRegex=True) == said[3:]
    assert f"> {said[1]}" in reader.peer_chat_read(to="sister-id")
    assert f"assistant: {said[1]}" in reader.peer_chat_read(to="sister", format="compact").splitlines()
    assert 'More: peer_chat_read(to="sister", cursor=' in reader.peer_chat_read(to="sister", lastN=1)

    near = reader.peer_chat_search(query="ledger migration", contextLines=1)
    assert "sister" in near and SESSION in near and f"> {said[0]}" in near and OTHER not in near
    assert near.count(f"> {said[1]}") == 2
    assert OTHER in reader.peer_chat_search(query="ledger migration", scope="all-projects")
    assert 'Try scope="all-projects"' in reader.peer_chat_search(query="pondering")

    speak("", thread="new-id").me(name="newborn")
    speak("", "script").me()
    for to, expected in {
        "own-id": "self_read",
        "newborn": "session_file_not_found",
        "script": "session_file_not_found",
        "nobody": "peer_not_found",
    }.items():
        assert code(reader, "peer_chat_read", to=to) == expected
    assert code(reader, "peer_chat_read", to="sister", query="(", queryRegex=True) == "invalid_query_regex"
    assert code(reader, "peer_chat_search", query="(", queryRegex=True) == "invalid_query_regex"


def test_surveying_the_machine_and_reading_an_ended_chat(reader):
    listed = {each["sessionId"]: each for each in reader.list_sessions(includeMeta=True, limit=100)["sessions"]}
    counts = {id: (each["active"], each["userPrompts"], each["assistantReplies"]) for id, each in listed.items()}
    assert counts == {"sister-id": (True, 2, 2), "own-id": (True, 2, 2), SESSION: (False, 2, 2), OTHER: (False, 1, 1)}
    assert listed[OTHER]["aiTitle"] == TALK[0][1]
    assert "aiTitle" not in reader.list_sessions(limit=1)["sessions"][0]
    assert sorted(each["sessions"] for each in reader.list_projects()["projects"]) == [1, 3]
    assert [each["sessionId"] for each in reader.list_sessions(project=listed[OTHER]["project"])["sessions"]] == [OTHER]
    ended = reader.peer_chat_read(to=OTHER, crossProject=True, lastN=50)
    assert f"> {TALK[1][1]}" in ended and "pondering" not in ended
    assert "> pondering" in reader.peer_chat_read(to=OTHER, includeThinking=True)
    stats = reader.session_stats(sessionId=SESSION)
    assert (stats["totalEvents"], stats["toolCalls"], stats["userPrompts"]) == (8, 2, 2)


def test_a_chat_is_found_by_the_title_that_claude_code_gave_it(team, sandbox, speak):
    path = formats.claude(sandbox.home, TALK, folder=sandbox.project)
    chat = speak("", client="claude-code", env={"CLAUDE_CODE_SESSION_ID": SESSION})
    asker, name = speak(DIALECT, "asker"), chat.me().split()[2]
    for title, address in (("Order the Ledger", "order-the-ledger"), ("Облік черги", "облік черги")):
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"type": "ai-title", "aiTitle": title, "sessionId": SESSION}) + "\n")
        assert asker.peer_ask(to=address, content="hello")["to"] == {"id": SESSION, "name": name}
        assert team.human.send(title, "hello").to == name
    refused = asker.refused("peer_ask", to="order-the-ledger", content="hello")
    assert refused["code"] == "peer_not_found" and [each["id"] for each in refused["details"]["activePeers"]] == [
        SESSION
    ]


def test_the_arguments_and_fields_that_programs_rely_on(sandbox, speak, reader):
    def page(**options):
        return reader.peer_chat_read(to=SESSION, format="json", **options)

    said = [text for _, text in TALK]
    assert [each["text"] for each in page(rolesOnly=["user"], lastN=2)["messages"]] == said[::2]
    assert page(sinceTimestamp="2999-01-01T00:00:00Z")["returnedCount"] == 0
    whole = page(sinceTimestamp="1999-01-01T00:00:00.000Z")
    assert whole["returnedCount"] == whole["scanned"]["matchedMessages"] == 4 and whole["peer"]["id"] == SESSION
    assert page(lastN=1)["truncated"] == {"byLastN": True, "byBytes": False, "bySinceLastUserPrompt": False}
    assert code(reader, "peer_chat_read", to=SESSION, sinceTimestamp="soon") == "invalid_timestamp"
    formats.codex(sandbox.home, [("user", "ledger " * 100), ("assistant", "ledger " * 100)] * 4, "long-id")
    short = reader.peer_chat_read(to="long-id", format="json", maxBytes=1000)
    assert short["truncated"]["byBytes"] and 0 < short["returnedCount"] < 8
    assert len(reader.peer_chat_search(query="ledger", scope="all-projects", maxBytes=2000, contextLines=0)) <= 2000

    folder = next(each["projectDir"] for each in reader.list_projects()["projects"] if each["path"] == "/elsewhere")
    [listed] = reader.list_sessions(project=folder, includeActive=False)["sessions"]
    assert listed["filename"] == f"{OTHER}.jsonl" and "active" not in listed
    assert reader.session_stats(sessionId=OTHER, project=folder)["instances"][0]["file"] == listed["file"]
    assert code(reader, "session_stats", sessionId=SESSION, project=folder) == "session_not_found"

    [sister] = reader.peer_list()["peers"]
    assert sister["displayName"] == "sister" and sister["pid"]
    other = speak(DIALECT, "other")
    asked = reader.peer_ask(to="other", content="hello")["msgId"]
    [envelope] = other.peer_inbox_read()["messages"]
    assert (envelope["id"], envelope["from"], envelope["kind"]) == (asked, "own-id", "ask")
    assert other.peer_reply(inReplyTo=asked, content="hi")["to"] == {"id": "own-id", "name": envelope["fromName"]}
