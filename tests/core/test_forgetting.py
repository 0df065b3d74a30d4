"""Text that is forgotten or withdrawn can be read nowhere, and is in none of the bridge's files."""

import shutil

import pytest

from agent_bridge.machines import long_texts, packets
from agent_bridge.model.errors import BadInput, Forbidden, NotFound, Refused, UnknownSession
from agent_bridge.model.mail import render_mail
from agent_bridge.store import machines, messages, texts
from agent_bridge.store.forgetting import erasure
from tests.history import formats
from tests.jobs.stage import spawn
from tests.rig.sandbox import until

SLIP, KEPT = "quokkaslip", "wombatkept"
RANDOM = "0" * 16


def files_with(home, word):
    found = [path for path in home.rglob("*") if path.is_file()]
    assert any(path.name == "bridge.db" for path in found)
    return [path.name for path in found if word.encode() in path.read_bytes().lower()]


def test_every_column_that_can_hold_text_is_accounted_for(world):
    """If this fails, add the column to `store/forgetting/erasure.py`: to `ERASURES` if it can hold anyone's words."""
    sql = """SELECT tables.name, columns.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
             WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*'
             AND columns.type NOT IN ('INTEGER', 'REAL')"""
    accounted = {(each.table, column) for each in erasure.ERASURES for column in each.columns}
    for listed in (erasure.HOLDS_NO_WORDS, erasure.ERASED_APART):
        accounted |= {(table, column) for table, columns in listed.items() for column in columns.split()}
    assert set(world.hub.store.tx.rows(sql)) ^ accounted == set()


def mail(ana, bo, word):
    sent = ana.send("bo", f"{word} " + f"and {word} again " * 900, topic=word, data={"label": word})
    bo.inbox()
    return [sent.id]


def task(ana, bo, word):
    given = ana.delegate("bo", f"look at {word}", deliverable=f"a {word} file")
    ana.delegate("bo", "then tidy up", after=[given.id])
    bo.inbox()
    ana.send(reply_to=given.id, text=f"also the {word} tests")
    bo.inbox()
    bo.report(given.id, "working", note=f"half of {word}")
    bo.report(given.id, "done", note=f"{word} is mended")
    ana.inbox(), bo.inbox()
    return [given.id]


def amendment(ana, bo, word):
    first = ana.delegate("bo", "first")
    second = ana.delegate("bo", "second", after=[first.id])
    amended = ana.send(reply_to=second.id, text=f"mind {word}")
    bo.report(first.id, "done", note="finished")
    return [amended.id]


def document(ana, bo, word):
    ana.save(f"On {word}", f"{word} one", context=f"about {word}", to="bo")
    saved = ana.save(f"On {word}", f"{word} two " * 3000, context=word)
    bo.ack(saved.id, note=f"{word} noted")
    return [saved.id]


def version(ana, bo, word):
    old = ana.save("Plan", f"{word} was here", context=word, to="bo")
    ana.save("Plan", "clean", context="clean")
    return [f"{old.id}.{old.version}"]


def session(ana, bo, word):
    ana.me(status=f"on {word}")
    mail(ana, bo, word), document(ana, bo, word)
    bo.send("ana", f"only for you: {word}")
    ana.cancel(ana.delegate("bo", f"do {word}").id, reason=f"no more {word}")
    return ["ana"]


@pytest.mark.parametrize("write", [mail, task, amendment, document, version, session])
def test_what_is_forgotten_is_in_no_file_and_the_rest_is_whole(team, write):
    ana, bo, cy = team.join("ana", "bo", "cy")
    kept = cy.send("human", f"{KEPT} " * 2000).id
    refs = write(ana, bo, SLIP)
    assert cy.search(SLIP, scope="all").hits or write is version
    preview = team.human.forget(refs)
    assert not preview.done and "--yes" in preview.render() and files_with(team.home, SLIP)

    assert team.human.forget(refs, yes=True).erased == preview.erased
    assert files_with(team.home, SLIP) == []
    assert cy.search(SLIP, scope="all").hits == []
    assert [hit.ref for hit in cy.search(KEPT, scope="all").hits] == [kept]
    assert cy.show(kept).text == f"{KEPT} " * 2000
    team.human.export(str(team.home / "out"))
    team.human.read("all"), team.human.overview(), ana.brief(), bo.inbox(), bo.tasks()
    assert files_with(team.home, SLIP) == []


def test_a_checks_output_is_masked_and_goes_with_its_task(team, sandbox):
    bo = team.join("bo")
    team.run("--as", "bo", "me")
    (sandbox.project / "said").write_text(f"{SLIP}\nAPI_KEY=Zq7xK29vLm4Tw\n")
    given = team.human.delegate("bo", "work", check="cat said").id
    bo.inbox(), bo.report(given, "done", note="finished")
    until(lambda: team.human.tasks([given]).tasks[0].status == "done", "the check")
    assert f"{SLIP}\nAPI_KEY=[secret]" in team.human.tasks([given]).tasks[0].checks[0].output
    team.human.forget([given], yes=True)
    assert "(forgotten)" in team.human.read(given).render() and team.human.tasks([given]).render()
    assert files_with(team.home, SLIP) == files_with(team.home, "zq7xk29") == []


def test_all_before_a_date_goes_but_for_work_that_is_still_open(world):
    ana, bo = world.script("ana"), world.script("bo")
    mail(ana, bo, SLIP), document(ana, bo, SLIP)
    bo.report(ana.delegate("bo", SLIP).id, "done", note=SLIP)
    still_open = ana.delegate("bo", f"{KEPT} open").id
    ana.save("Plan", SLIP, context="old")
    world.advance(3 * 86_400)
    plan = ana.save("Plan", f"{KEPT} plan", context="new").id
    late = ana.send("bo", f"{KEPT} mail").id
    world.human.forget(before="2d", yes=True)
    assert files_with(world.folder, SLIP) == []
    assert all(KEPT in bo.read(ref).render() for ref in (still_open, plan, late))
    assert [each.title for each in bo.docs().documents] == ["Plan"]


@pytest.fixture
def home(world, tmp_path_factory, monkeypatch):
    """A home for the clients' transcripts, apart from the bridge's folder."""
    folder = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    return folder


def found(world, word):
    return [hit.text for hit in world.human.search(word, scope="all").hits]


def test_mail_that_was_pushed_into_a_transcript_stays_out_of_the_index(world, home):
    ana, bo = world.script("ana"), world.agent("bo", route=None)
    sent, _ = ana.send("bo", f"first line\n\nthen {SLIP}"), ana.send("bo", KEPT)
    formats.claude(home, [("user", render_mail(bo.inbox().messages))])
    assert SLIP in world.human.read(formats.SESSION).render() and "search.db" in " ".join(
        files_with(world.folder, SLIP)
    )
    assert "transcripts of bo" in world.human.forget([sent.id], yes=True).render()
    world.restart()
    shown = world.human.read(formats.SESSION).render()
    assert found(world, SLIP) == [] and SLIP not in shown and KEPT in shown
    assert files_with(world.folder, SLIP) == []


def test_a_result_that_was_pushed_into_a_transcript_stays_out_of_the_index(world, home):
    """The bridge's own lines in a result are not quoted, so the message does not end at the first of them."""
    ana, bo = world.script("ana"), world.agent("bo", route=None)
    given = bo.delegate("ana", f"look at {SLIP}")
    ana.report(given.id, "done", note=f"first line\n\nthen {SLIP}")
    ana.send("bo", KEPT)
    formats.claude(home, [("user", render_mail(bo.inbox().messages))])
    assert SLIP in world.human.read(formats.SESSION).render()
    world.human.forget([given.id], yes=True)
    shown = world.human.read(formats.SESSION).render()
    assert found(world, SLIP) == [] and SLIP not in shown and KEPT in shown


@pytest.mark.parametrize("how", ["session", "stranger", "job's task", "date"])
def test_a_forgotten_transcript_does_not_come_back_but_its_new_words_do(world, home, how):
    session = "id-bo" if how == "session" else formats.SESSION
    world.agent("bo").prompt(f"look at {SLIP}" if how == "session" else "look")
    job = spawn(world.human, SLIP if how == "job's task" else "Work")
    if how == "job's task":
        job.tell(native_id=session, output=SLIP), job.asks(command=SLIP)
    job.finish(SLIP if how == "job's task" else "Done")
    formats.claude(home, [("user", SLIP), ("assistant", f"{SLIP} it is")], session)
    assert found(world, SLIP)
    refs = {"session": ["bo"], "stranger": [session[:8]], "job's task": [job.task], "date": []}[how]
    world.human.forget(refs, before="" if refs else "0m", yes=True)
    formats.claude(home, [("user", KEPT)], session, first=int(world.clock.wall - formats.START) // 10 + 1)
    assert (found(world, SLIP), found(world, KEPT)) == ([], [KEPT])
    assert SLIP not in world.human.read(session, tools=True).render()
    assert files_with(world.folder, SLIP) == []


def test_forgotten_mail_that_was_unread_is_not_delivered_and_ids_are_not_used_again(world):
    ana, bo = world.script("ana"), world.script("bo")
    sent = ana.send("bo", SLIP, ask=True, priority="urgent")
    assert world.human.forget([sent.id], yes=True).unread == 1
    assert bo.texts() == [] and bo.show(sent.id).text == "(forgotten)"
    assert ana.send("bo", "next").id != sent.id


def test_forget_refuses_with_the_cause_and_then_erases_nothing(world):
    ana, _ = world.script("ana"), world.script("bo")
    sent, given = ana.send("bo", SLIP).id, ana.delegate("bo", "work").id
    with pytest.raises(Forbidden):
        ana.forget([sent], yes=True)
    refusals = {given: Refused, "bo": Refused, "human": Refused, "m99": NotFound, "nobody": UnknownSession}
    for ref, error in refusals.items():
        with pytest.raises(error):
            world.human.forget([sent, ref], yes=True)
    for arguments in ({}, {"before": "2999-01-01"}, {"before": "soon"}):
        with pytest.raises(BadInput):
            world.human.forget(**arguments, yes=True)
    assert ana.show(sent).text == SLIP


def test_the_command_asks_first(team):
    ana, _ = team.join("ana", "bo")
    sent = ana.send("bo", SLIP).id
    silent = team.run("forget", sent, input="", check=False)
    assert silent.returncode and "1 message: m1" in silent.stdout and "--yes" in silent.stderr
    assert "Nothing was erased" in team.run("forget", sent, input="n\n").stdout
    assert team.json("forget", sent)["done"] is False and ana.show(sent).text == SLIP
    assert "exports and backups" in team.run("forget", sent, input="y\n").stdout
    assert files_with(team.home, SLIP) == []


def test_a_packet_that_waits_for_another_machine_is_emptied_but_keeps_its_numbers(world):
    ana, _ = world.script("ana"), world.script("bo")
    ana.send("bo", SLIP)
    who = packets.Who(3, "ana", "script", "", "idle", 0, "", "", "", "", "")

    def offer(number, text):
        return packets.Offer(f"t{number}@desk/{RANDOM}", f"m{number}@desk/{RANDOM}", who, "bo", "Work", "", text)

    def queue(ctx):
        letter = packets.Letter(
            f"m1@desk/{RANDOM}", who, ["bo"], "", None, "normal", False, "", None, None, 0, 0, {}, ""
        )
        letter.text = long_texts.field(texts.keep(ctx.tx, SLIP * 20_000))
        machines.cross(ctx.tx, 1, letter.uid)
        for packet in (letter, offer(9, KEPT)):
            machines.enqueue(ctx.tx, "laptop", *long_texts.encode(ctx.tx, packet))

    world.run(world.hub.run(queue))
    assert "linked machines" in world.human.forget(["m1"], yes=True).render()
    assert files_with(world.folder, SLIP) == []
    *letter, last = machines.outbox(world.hub.store.tx, "laptop", 0, 10)
    assert [number for number, _, _ in letter] == [1, 2, 3, 4, 5, 6]
    assert packets.decode(b"".join(piece for _, _, piece in letter)).text == "(forgotten)"
    assert packets.decode(last[2]) == offer(9, KEPT)


@pytest.mark.parametrize("write", [mail, amendment])
def test_withdrawn_mail_cannot_be_read_probed_or_exported(team, write):
    ana, bo, cy = team.join("ana", "bo", "cy")
    (ref,) = write(ana, bo, SLIP)
    assert cy.search(SLIP, scope="all").hits
    ana.cancel(ref)
    assert ref not in [hit.ref for hit in cy.search(SLIP, scope="all").hits]
    until(lambda: not any(name.startswith("search") for name in files_with(team.home, SLIP)), "the index to lose it")
    assert cy.search(SLIP, scope="all").hits == []
    assert cy.read("all", query=f"mind {SLIP}").entries == cy.read("all", query=f"{SLIP} again").entries == []
    cy.export(str(team.sandbox.tmp / "out"))
    exported = "".join(path.read_text() for path in (team.sandbox.tmp / "out").glob("*.jsonl"))
    assert "(withdrawn)" in exported and SLIP not in exported.replace(f'"topic":"{SLIP}"', "")


def test_withdrawn_mail_is_not_found_in_the_transcript_that_it_reached(world, home):
    ana, bo = world.script("ana"), world.agent("bo", route=None)
    sent = ana.send("bo", SLIP)
    formats.claude(home, [("user", render_mail(bo.inbox().messages)), ("assistant", KEPT)])
    assert SLIP in world.human.search(KEPT, scope="all", around=1).render()
    ana.cancel(sent.id)
    assert found(world, SLIP) == []
    [hit] = world.human.search(KEPT, scope="all", around=1).hits
    assert hit.before == []


def test_withdrawn_mail_that_had_continued_a_job_leaves_its_task_too(world):
    job = spawn(world.human)
    job.finish()
    sent = world.human.send(job.name, SLIP)
    assert SLIP in world.human.read("t2").render()
    world.human.cancel(sent.id)
    assert SLIP not in world.human.read("t2").render() + world.human.tasks().render() + world.human.jobs().render()


def test_mail_that_an_earlier_release_withdrew_is_hidden_too(world):
    ana, bo = world.script("ana"), world.script("bo")
    ana.send("bo", SLIP, data={"label": SLIP})
    world.run(world.hub.run(lambda ctx: ctx.tx.update("messages", {"withdrawn": True}, id=1)))
    assert messages.get(world.hub.store.tx, 1).text == SLIP
    assert bo.read("all", query=SLIP).entries == []
    bo.export(str(world.folder / "out"))
    assert SLIP not in (world.folder / "out/messages.jsonl").read_text()


def test_forget_names_the_store_that_a_restore_set_aside(team):
    team.run("--as", "bot", "send", "human", SLIP)
    team.run("backup", backup := team.sandbox.tmp / "copy.db")
    team.run("restore", backup)
    [aside] = team.home.glob("before-restore-*")
    assert f"delete {aside}" in team.run("forget", "m1", "--yes").stdout
    assert files_with(aside, SLIP)
    shutil.rmtree(aside)
    assert files_with(team.home, SLIP) == []
