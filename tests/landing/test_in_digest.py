"""What a digest says of landings."""

import sys

import pytest

from tests.landing.repo import statuses


@pytest.mark.skipif(sys.platform == "win32", reason="the check needs a POSIX shell")
def test_it_lists_what_landed_and_what_could_not(world, lead, repo, checked):
    names = [repo.branch("good", {"good": "1\n"}), repo.branch("broken", {"bad": "1\n"})]
    assert statuses(lead.land(names, wait=60)) == {"good": "landed", "broken": "failed"}
    sections = {each.name: each.lines for each in world.human.digest(folder=str(repo.root)).sections}
    [landed], [failed] = sections["landed"], sections["failed"]
    assert (landed.ref, landed.text) == ("good", f"is in main as {repo.tip()[:7]}")
    assert (failed.ref, failed.text) == ("broken", "did not land: it fails its check")
