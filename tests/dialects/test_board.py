import pytest

from tests.dialects.speaker import number
from tests.history import formats
from tests.rig.sandbox import until

WINDOW = "local_3f0c1d52-77aa-4b1e-9d20-5c6f0e8a1b11"
SECOND = "local_9b2e4c10-01bc-4f3d-8a77-2d4e6f8a0c22"


@pytest.fixture
def window(speak):
    """A window that has said who it is, from a client whose name does not tell which agent it is."""

    def opened(agent, label, cwd=None, **about):
        made = speak("board", client="ide", **({"cwd": cwd} if cwd else {}))
        made.board_status(reader=agent, sessionId=label, **about)
        return made

    return opened


def test_setting_up_and_saying_which_window_you_are(team, sandbox, speak, window):
    first = speak("board", client="ide")
    assert "Admin: Olena. Bell: off. Web interface: " in first.bridge_setup(adminName="Olena")
    assert "No watchman is needed" in first.bridge_setup(watchmanRule=True)
    about = {"canonicalId": WINDOW, "client": "claude-code", "cwd": str(sandbox.project), "title": "Payment retries"}
    assert first.get_messages(reader="Claude", sessionId="Retry Worker", **about) == "No new mail."
    first.board_status(reader="Claude", sessionId="Retry Worker", canonicalId="", title="")
    assert all(each in first.bridge_setup() for each in ("Olena", "retry-worker", WINDOW, "'Payment retries'"))

    sandbox.run("git", "worktree", "add", "-q", "-b", "feature-tax", sandbox.root / "tax")
    second = window("Gemini", "research", sandbox.root / "tax")
    addresses = ("Retry Worker", "retry-worker", WINDOW, "Payment retries")
    for address in addresses:
        second.post_message(sender="Gemini", sessionId="research", to="Claude", toSession=address, message=address)
    assert first.get_messages(reader="Claude").count("from research") == len(addresses)
    first.post_message(toSession="feature-tax", message="by branch")
    assert "> by branch" in second.get_messages()
    first.post_message(to="Olena", message="for the human")
    assert [each.text for each in team.human.inbox().messages] == ["for the human"]
    team.human.send("all", "from the human")
    assert "from Olena (the human" in first.get_messages()
    assert "list_sessions lists" in first.refused("post_message", toSession="retry-wroker", message="lost?")


def test_no_argument_signs_as_another_or_opens_its_inbox(team, window):
    honest, other, _ = window("Claude", "backend", canonicalId=WINDOW), window("Claude", "other"), team.join("cron")
    team.human.send("backend", "private")
    human = team.human.who().human
    for name in ("backend", "BACKEND ", WINDOW, "cron", "human", human, "bridge"):
        posted = other.post_message(sender=name, sessionId=name, canonicalId=name, toSession="cron", message="hello")
        assert "is taken. You are other." in posted
        assert "private" not in other.get_messages(reader=name, sessionId=name)
    assert {(each.sender, each.human) for each in team.script("cron").inbox().messages} == {("other", False)}
    assert "> private" in honest.get_messages()


def test_an_order_is_acknowledged_followed_and_finished_in_its_thread(team, window):
    lead, worker, bystander = window("Claude", "lead"), window("Gemini", "research"), window("Claude", "ui")
    ask = {"sender": "Claude", "to": "Gemini", "toSession": "research", "status": "question"}
    order = number(lead.post_message(**ask, topic="tax-rules", message="Which rates apply?"))
    aside = number(bystander.post_message(**ask, message="Which font?"))
    assert f'post_message(replyTo={order}, status="answer"' in worker.get_messages(reader="Gemini")
    assert "> Which rates apply?" in bystander.board_status()

    reply = {"sender": "Gemini", "sessionId": "research", "to": "Claude", "replyTo": order}
    assert "not woken" in worker.post_message(**reply, status="working", progress="1 of 3", message="Started.")
    status = lead.board_status()
    assert "'working: 1 of 3'" in status and "Which rates" not in status and "Which font" in status
    assert "not woken" not in worker.post_message(**reply, status="blocked", message="I need the region.")
    worker.post_message(**reply, status="done", message="They are in rates.md.")
    worker.post_message(replyTo=f"#{aside}", status="answer", message="Any serif.")
    assert "working" not in lead.list_sessions() and "No open questions." in lead.board_status()

    news = lead.get_messages(peek=True)
    assert news == lead.get_messages() and lead.get_messages() == "No new mail."
    assert news.count("topic 'tax-rules'") == 3 and "status 'working', progress '1 of 3'" in news
    assert "serif" not in news and "rates" not in bystander.get_messages(only="for_me")
    assert bystander.get_messages(only="all").count(" from ") == 6
    for choice in ({"thread": order}, {"topic": "tax-rules"}):
        assert bystander.get_messages(**choice).count(" from ") == 4
    assert lead.get_messages(since=4).count(" from ") == 1 and lead.get_messages(since="1h").count(" from ") == 3
    assert lead.get_messages(only="all", limit=2).startswith('Older ones: before="m5"')
    assert "m4 from" in lead.get_messages(only="all", before="m5", limit=1)


def test_broadcasts_are_quiet_and_a_p0_heads_every_answer_until_it_is_read(team, speak, window):
    sender, one, other = window("Gemini", "research"), window("Claude", "one"), window("Gemini", "other")
    silent = speak("board", "silent", client="claude-desktop")
    assert sender.post_message(to="Claude", toSession="all", message="for each Claude").count("not woken") == 2
    assert sender.post_message(to="all", priority="fyi", message="for everyone").count("not woken") == 3
    assert [each.get_messages().count("> for") for each in (one, silent, other)] == [2, 2, 1]
    assert window("Claude", "newcomer").get_messages() == "No new mail."

    trace = team.home / "P0_PENDING.txt"
    assert not trace.exists()
    assert "not woken" not in sender.post_message(to="Claude", priority="P0", message="Stop the deploy.")
    assert trace.read_text() == "URGENT m3 is unread by newcomer, one, silent.\n"
    for answer in (one.list_docs(), one.refused("read_doc", name="nothing"), one.board_status()):
        assert answer.startswith("[agent-bridge] P0 mail is unread. Call get_messages now.")
    assert "P0 m3 is unread by" in other.board_status()
    assert "> Stop the deploy." in one.get_messages() and "P0 mail" not in one.list_docs()
    assert "Marked 1 message as read." in silent.mark_read(reader="Claude")
    until(lambda: trace.read_text() == "URGENT m3 is unread by newcomer.\n", "the file to follow")
    team.kill_daemon()
    team.human.cancel("m3")
    assert not trace.exists()


def test_a_worker_that_falls_silent_is_flagged(team, window):
    team.configure("stall_after = 0.2")
    worker, lead = window("Gemini", "research"), window("Claude", "lead")
    worker.post_message(status="working", progress="step 1", message="Starting.")
    until(lambda: "'working: step 1' SILENT" in lead.board_status(), "the flag")
    assert lead.board_status().count("SILENT") == 1


def test_a_line_carries_mail_and_a_snapshot_from_window_to_window(window):
    home, asker = window("Claude", "monday", canonicalId=WINDOW), window("Gemini", "research")
    linked = home.link_sessions(line="Claude Mixer", members=[WINDOW, SECOND], agent="Claude")
    assert linked.startswith(f"Line claude-mixer: monday. No session is called {SECOND!r} yet")
    work = window("Claude", "account-2", canonicalId=SECOND)
    assert "cannot be on a line" in home.refused("link_sessions", line="Other", members=[WINDOW, "human"])
    assert "is taken" in home.board_status(sessionId="Claude Mixer")
    work.save_session_context(agent="Claude", sessionId="account-2", summary="An older state.")
    lists = {"decisions": ["float samples"], "openTasks": "the limiter", "paths": ["dsp/"], "gotchas": ["denormals"]}
    home.save_session_context(agent="Claude", project="mixer", summary="Gain is done.", topics=["loudness"], **lists)
    assert "Line claude-mixer: monday, account-2." in asker.list_sessions()
    home.leave("monday")

    restored = work.load_session_context(line="Claude Mixer")
    assert all(each in restored for each in ("> Gain is done.", "> - the limiter", "> - denormals", "Project: mixer"))
    assert "older state" in work.load_session_context()
    assert "document from monday" in asker.find_session(query="loudness")
    asker.post_message(toSession="Claude Mixer", message="to the line")
    asker.post_message(toSession=WINDOW, message="to the closed member")
    news = work.get_messages()
    assert "> to the line" in news and "> to the closed member" in news

    tomorrow = window("Claude", "tuesday", canonicalId=WINDOW)
    assert "Line claude-mixer: tuesday, " in tomorrow.list_sessions()
    assert "to the line" not in tomorrow.get_messages()
    assert "Gain is done." in tomorrow.load_session_context(sessionId="tuesday")


def test_a_label_used_again_finds_its_snapshot(window):
    today = window("Claude", "Облік")
    today.save_session_context(summary="Totals are wrong for refunds.")
    assert "has saved no snapshot" in window("Claude", "unrelated").load_session_context()
    today.leave("ide-project")
    assert "> Totals are wrong" in window("Claude", "Облік").load_session_context(sessionId="Облік")


def test_documents_and_long_messages_outlive_a_clearing(window):
    author, reader = window("Claude", "author"), window("Gemini", "research")
    body = "# Rates\n" + "a row\n" * 9000 + "the last row"
    document = {"sender": "Claude", "to": "Gemini", "toSession": "research", "topic": "tax", "title": "Tax rates"}
    assert "context" in author.refused("put_doc", **document, body=body)
    author.put_doc(**document, body=body, context="The shop, in tax/.")
    author.post_message(toSession="research", message=body)
    assert "Archived 2 messages" in author.clear_messages()
    assert author.get_messages(only="all") == "No messages."
    assert "the last row" not in reader.get_messages(peek=True) and 'read_doc(name="m2")' in reader.get_messages()
    assert author.get_messages(thread=2, full=True).endswith("> the last row")
    assert "d1 'Tax rates'" in reader.list_docs(reader="Gemini")
    read = reader.read_doc(reader="Gemini", name="tax rates")
    assert "> The shop, in tax/." in read and read.endswith("> the last row")
    reader.ack_doc(reader="Gemini", name="Tax rates", note="merged")
    assert "Tax rates" not in reader.list_docs() and "'merged'" in author.list_docs(archived=True)
    assert "merged" in author.get_messages() and reader.read_doc(name="d1").endswith("> the last row")


def test_two_reports_to_different_readers_stay_two_documents(team, window):
    ana, bo, cy, di = (window("Claude", name) for name in ("ana", "bo", "cy", "di"))
    ana.put_doc(title="Report", body="for cy", context="tax", toSession="cy")
    assert "d1 has that title too" in bo.put_doc(title="Report", body="for di", context="tax", toSession="di")
    assert cy.read_doc(name="Report").endswith("> for cy") and di.read_doc(name="Report").endswith("> for di")
    assert "d1 'Report'" in cy.list_docs() and "d2 'Report'" in cy.list_docs()
    assert "d1, version 2" in ana.put_doc(title="Report", body="again", context="tax")
    assert "d3, version 1" in ana.put_doc(title="Report", body="for bo", context="tax", toSession="bo")
    revised = team.join("editor").save("d1", "corrected", context="tax")
    assert (revised.id, revised.version) == ("d1", 3) and cy.read_doc(name="Report").endswith("> corrected")


def test_two_chats_on_one_connection_have_an_inbox_and_a_signature_each(team, speak):
    desktop, _ = speak("board", client="claude-ai"), team.join("cron")
    for label in ("Tax chat", "ui"):
        desktop.get_messages(sessionId=label)
        team.human.send(label, f"for {label}")
    team.kill_daemon()
    for label in ("ui", "Tax chat"):
        news = desktop.get_messages(sessionId=label)
        assert news.count("> for") == 1 and f"> for {label}" in news
        desktop.post_message(sessionId=label, toSession="cron", message="hello")
    assert [each.sender for each in team.script("cron").inbox().messages] == ["ui", "tax-chat"]
    assert "tax-chat, ui" in desktop.refused("get_messages", reader="Claude")
    assert "is taken" in desktop.refused("get_messages", sessionId="cron")
    assert "No documents" in desktop.list_docs()
    desktop.leave("ui")
    assert team.state("tax-chat") == "offline"


def test_a_message_to_the_only_open_claude_wakes_it(team, speak, window):
    sender, claude = window("Gemini", "research"), window("Claude", "only")
    assert "not woken" not in sender.post_message(to="Claude", message="Your turn.")
    assert "not woken" in sender.post_message(to="Claude", toSession="all", message="For all of you.")
    assert "m1 from research (ide):" in claude.get_messages()
    speak("", "desk", client="claude-desktop").me()
    assert team.human.send("Claude", "By its client.").to == "desk"
    assert sender.post_message(to="Claude", message="Now there are two.").count("not woken") == 2


def test_a_member_of_a_line_is_told_its_window_and_line_and_listed_with_its_account(sandbox, speak, window):
    window("Claude", "monday").link_sessions(line="Mixer", members=["monday", "thread-id", SECOND])
    member = speak("board", thread="thread-id")
    path = str(formats.codex(sandbox.home, [("user", "Mix it")], "thread-id"))
    for source in ("startup", "resume"):
        told = member.hook("SessionStart", source=source, transcript_path=path)
        assert "in the window thread-id, on the line Mixer. load_session_context(" in told
    assert f"codex-project (account {sandbox.home / '.codex'})" in member.list_sessions()
    hookless = speak("board", client="ide")
    assert "You are tuesday, on the line Mixer." in hookless.get_messages(sessionId="tuesday", canonicalId=SECOND)


def test_the_human_is_asked_for_a_name_while_only_a_login_is_known(team, speak):
    team.human.me(name="root")
    first = speak("board", client="ide")
    assert "name is unknown" in first.get_messages(sessionId="first") and "name is unknown" in first.board_status()
    assert "name is unknown" not in first.bridge_setup(adminName="admin") + first.board_status()


def test_a_humans_reply_restarts_the_count_of_a_chain(team, window):
    pair, last = [window("Claude", "ana"), window("Gemini", "bo")], 1
    pair[0].post_message(toSession="bo", message="Begin.")
    for turn in range(1, 30):
        last = number(pair[turn % 2].post_message(replyTo=last, toSession=("bo", "ana")[turn % 2], message="More."))
        if turn == 15:
            last = team.human.send("ana", "Go on.", reply_to=f"m{last}").id
    assert last == 31


def test_the_file_of_pending_p0s_is_kept_only_where_this_dialect_is_in_use(team, speak):
    team.join("script")
    team.human.send("script", "Stop.", priority="urgent")
    trace = team.home / "P0_PENDING.txt"
    assert team.human.status() and not trace.exists()
    speak("board", "watcher").board_status()
    until(trace.exists, "the file")
