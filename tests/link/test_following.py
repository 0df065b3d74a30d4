"""What a machine says of another that it has not heard from for a while."""

from tests.link.conftest import link_of, take
from tests.rig.sandbox import kill, until


def test_a_call_first_asks_the_machines_that_it_is_about(nats, homes):
    people = [home.join(name) for home, name in zip(homes, ("ana", "bo", "cy"), strict=True)]
    for home, name in zip(homes, "abc", strict=True):
        nats.link(home, name, heartbeat=0.1)
    ana = people[0]
    sent = ana.send("bo@b", "hello")

    def outlook():
        return ana.read("mail:ana").entries[0].receipts[0].outlook

    until(lambda: "on another machine" in outlook(), "this machine to stop following")
    assert "it is idle" in ana.read(sent.id).entries[0].receipts[0].outlook

    newcomer = homes[2].join("di")
    until(lambda: "on another machine" in outlook(), "this machine to stop following")
    kill(homes[1].daemon())
    ana.send("all", "to everyone")
    assert take(newcomer, 1)[0].text == "to everyone"
    assert link_of(ana)["online"] == ["c"] and "out of reach" in outlook()
