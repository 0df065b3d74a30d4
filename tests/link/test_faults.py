"""Nothing accepted is lost or repeated, whatever happens to the server, a daemon or the network."""

import asyncio
import json
import os
import random
import shutil
import subprocess

import msgspec
import nats as nats_client
import pytest

from agent_bridge.machines import packets
from agent_bridge.model import errors
from tests.link.conftest import Nats, drained, link_of, replace_store, take
from tests.rig.sandbox import BRIDGE, need, until
from tests.team import Team


def test_numbered_mail_survives_every_kind_of_outage(nats, homes, linked):
    ana, bo, cy = linked
    chance, sent = random.Random(7), []

    def send_some():
        for _ in range(15):
            sent.append(f"{len(sent)} " + "x" * chance.choice([10, 10, 150_000]))
            ana.send("bo@b", sent[-1])
            cy.send("bo@b", sent[-1])

    def wipe():
        nats.kill()
        shutil.rmtree(nats.folder / "data")

    def nothing():
        return

    outages = [
        (nats.kill, nats.start),
        (homes[0].kill_daemon, nothing),
        (homes[1].kill_daemon, bo.status),
        (wipe, nats.start),
        (homes[1].human.unlink, lambda: (wipe(), nats.start(), until(lambda: link_of(ana)["online"]), relink())),
        (homes[0].human.unlink, lambda: nats.link(homes[0], "a")),
    ]

    def relink():
        until(lambda: link_of(ana)["connected"])
        nats.link(homes[1], "b")

    for begin, end in outages:
        send_some()
        begin()
        send_some()
        end()
    got = take(bo, 2 * len(sent))
    for sender in ("ana@a", "cy@c"):
        assert [(mail.text.split()[0], len(mail.text) + mail.more) for mail in got if mail.sender == sender] == [
            (text.split()[0], len(text)) for text in sent
        ]
    drained(ana, bo, cy)
    assert bo.inbox().messages == []


def test_mail_waits_on_the_server_when_the_two_are_never_online_together(nats, homes, linked):
    ana, bo, _ = linked
    homes[1].human.unlink()
    ana.send("bo@b", "while you were away")
    assert link_of(ana)["backlog"] == {"b": 1} and "backlog" in homes[0].run("status").stdout
    homes[0].run("stop")
    nats.link(homes[1], "b")
    assert take(bo, 1)[0].text == "while you were away"
    drained(ana)
    assert bo.inbox().messages == []


def test_a_machine_restored_from_a_backup_is_not_taken_for_a_repeat(homes, linked):
    ana, bo, _ = linked
    ana.backup(str(copy := homes[0].sandbox.root / "copy.db"))
    ana.send("bo@b", "before")
    take(bo, 1)
    drained(ana, bo)
    replace_store(homes[0], copy)
    ana.send("bo@b", "after")
    assert take(bo, 1)[0].text == "after"
    bo.send("ana@a", "welcome back")
    assert take(ana, 1)[0].text == "welcome back"


def as_machine(nats, name, work):
    """Act on the test's own server with one machine's credentials. Returns what the server complained of."""

    async def run():
        complaints = []

        async def note(error):
            complaints.append(str(error))

        client = await nats_client.connect(nats.url(name), error_cb=note, inbox_prefix=f"_INBOX_{name}")
        await work(client)
        await client.flush()
        await client.flush()
        await client.close()
        return complaints

    return asyncio.run(run())


def test_the_shipped_configuration_holds_a_machine_to_its_own_name_and_mail(nats, homes, linked):
    async def overreach(client):
        await client.publish("bridge.a.mail.b", b"x")
        await client.subscribe("bridge.a.mail.b")
        await client.subscribe("_INBOX_b.mail")
        await client.publish("$JS.API.CONSUMER.CREATE.BRIDGE.c.bridge.*.mail.b", b"{}")
        await client.publish("$JS.API.STREAM.CREATE.BRIDGE", b"{}")

    assert sum("permissions violation" in each.lower() for each in as_machine(nats, "c", overreach)) == 5
    homes[2].human.unlink()
    with Team(homes[0].sandbox, homes[0].sandbox.root / "d") as stranger:
        with pytest.raises(errors.Unavailable, match="ermissions"):
            stranger.human.link(nats.url("c"), machine="d")
        with pytest.raises(errors.Refused, match="Another machine is online as b"):
            nats.link(stranger, "b")


def test_what_arrives_is_validated_and_a_bad_packet_holds_nothing_up(nats, homes, linked):
    ana, bo, _ = linked
    task = ana.delegate("bo@b", "build")
    take(bo, 1)
    homes[2].human.unlink()
    who = packets.Who(9, "cy", "agent", "the human", "idle", 0, "", "", "", "", "")
    good = packets.Letter("m1@c/" + "0" * 16, who, ["ana"], "", None, "normal", False, "", None, None, 0, 0, {}, "fine")
    bad = [
        b"\xff\xff",
        packets.encode(msgspec.structs.replace(good, uid="m1@b/" + "0" * 16)),
        packets.encode(msgspec.structs.replace(good, sender=msgspec.structs.replace(who, name="bo@b"))),
        packets.encode(msgspec.structs.replace(good, to=["bo@b"])),
        packets.encode(msgspec.structs.replace(good, priority="\x1b[2J")),
        packets.encode(packets.Report("t1@a/" + "0" * 16, "bo", "done", "forged")),
        packets.encode(packets.Question("k", who, "export", {"folder": "out"})),
    ]

    async def speak(client):
        await client.publish("bridge.c.mail.a", b"not a piece")
        await client.publish("bridge.c.beat", b"\x81")
        for number, data in enumerate([*bad, packets.encode(good)], 1):
            await client.publish("bridge.c.mail.a", packets.encode(packets.Piece("e", number, 0, False, data)))

    as_machine(nats, "c", speak)
    [mail] = take(ana, 1)
    assert (mail.text, mail.sender, mail.client) == ("fine", "cy@c", "remote-human")
    assert ana.tasks([task.id]).tasks[0].status == "offered" and not (homes[0].sandbox.home / "out").exists()


@pytest.mark.parametrize(
    ("url", "options", "says"),
    [
        ("nats://u:p@nats.invalid:4222", {}, "must be encrypted"),
        ("tls://nats.invalid:4222", {}, "must be authenticated"),
        ("http://127.0.0.1:4222", {}, "not a NATS address"),
        ("nats://127.0.0.1:4222", {"machine": "A B"}, "cannot name a machine"),
    ],
)
def test_an_unsafe_or_malformed_link_is_refused_before_any_connection(team, url, options, says):
    with pytest.raises(errors.BridgeError, match=says):
        team.human.link(url, **{"machine": "a"} | options)
    assert not (team.home / "link.json").exists()


def test_secrets_stay_out_of_logs_and_listings_and_an_unused_link_loads_nothing(nats, team):
    assert "link" not in team.human.status().details
    refused = team.run("link", f"nats://a:wrong-secret@{nats.address}", "--machine", "a", check=False)
    assert "Authorization" in refused.stderr and "wrong-secret" not in refused.stderr
    said = team.run("link", f"nats://a@{nats.address}", "--machine", "a", "--password", "-", input=nats.password("a"))
    nats.kill()
    until(lambda: not link_of(team.human)["connected"])
    texts = [said.stdout, team.run("status").stdout, team.run("status", "--json").stdout]
    texts += [(team.home / "daemon.log").read_text(), team.run("doctor", check=False).stdout]
    assert all(nats.address in each and nats.password("a") not in each for each in texts)
    assert (team.home / "link.json").stat().st_mode & 0o077 == 0
    team.run("unlink")
    assert not [
        path for path in team.home.iterdir() if path.is_file() and nats.password("a").encode() in path.read_bytes()
    ]


@pytest.fixture
def hosts(sandbox):
    """Two network namespaces of the test's own, joined by a cable. Yields a function that runs `ip` in one."""
    ip = need("ip")
    names = {side: f"ab{os.getpid()}{side}" for side in "ab"}
    if subprocess.run([ip, "netns", "add", names["a"]], capture_output=True).returncode:
        pytest.skip("making network namespaces needs root")

    def run(side, *arguments):
        subprocess.run([ip, "-n", names[side], *arguments], check=True)

    try:
        subprocess.run([ip, "netns", "add", names["b"]], check=True)
        run("a", "link", "add", "cable", "type", "veth", "peer", "cable", "netns", names["b"])
        for number, side in enumerate("ab", 1):
            run(side, "address", "add", f"10.77.0.{number}/24", "dev", "cable")
            run(side, "link", "set", "cable", "up")
            run(side, "link", "set", "lo", "up")
        run.inside = lambda side: [ip, "netns", "exec", names[side]]
        yield run
    finally:
        for name in names.values():
            subprocess.run([ip, "netns", "delete", name], capture_output=True)


def test_a_partition_between_hosts_over_tls_loses_nothing(homes, hosts):
    sandbox, (a, b, _) = homes[0].sandbox, homes
    cert, key = sandbox.root / "cert.pem", sandbox.root / "key.pem"
    subject = [
        "-subj",
        "/CN=nats",
        "-addext",
        "subjectAltName=IP:10.77.0.1",
        "-addext",
        "keyUsage=digitalSignature,keyCertSign",
    ]
    sandbox.run(
        need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, *subject
    )
    server = Nats(sandbox, host="10.77.0.1", options=["--cert", cert, "--key", key], prefix=hosts.inside("a"))
    for home, name in ((a, "a"), (b, "b")):
        assert json.loads(sandbox.run(*hosts.inside(name), *BRIDGE, "status", "--json", env=home.env).stdout)["pid"]
        url = f"tls://{name}:{server.password(name)}@{server.address}"
        with pytest.raises(errors.Unavailable, match="certificate"):
            home.human.link(url, machine=name)
        home.human.link(url, machine=name, ca=str(cert), heartbeat=0.3)
    ana, bo = a.join("ana"), b.join("bo")
    until(lambda: len(ana.who().sessions) == len(bo.who().sessions) == 2)
    for number in range(30):
        if number == 10:
            hosts("b", "link", "set", "cable", "down")
        if number == 20:
            until(lambda: not link_of(ana)["online"] and not link_of(bo)["connected"])
            b.human.send("bo", "alone")
            assert "alone" in [mail.text for mail in bo.inbox(sender="human").messages]
        ana.send("bo@b", str(number))
        bo.send("ana@a", str(number))
    hosts("b", "link", "set", "cable", "up")
    for reader in (ana, bo):
        assert [mail.text for mail in take(reader, 30)] == [str(number) for number in range(30)]
    drained(ana, bo)
    server.kill()
