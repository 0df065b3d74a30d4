"""Copilot CLI and Kimi Code where the bridge is broken, and where folders have been moved to awkward names."""

import pytest

from tests.jobs.test_user_settings import add_server
from tests.real.notices import obey
from tests.rig.clients import CLIENTS
from tests.rig.sandbox import REPOSITORY, until
from tests.rig.script import Say, Shell
from tests.team import Team

FOLDERS = {"copilot": (".copilot", "COPILOT_HOME"), "kimi-code": (".kimi-code", "KIMI_CODE_HOME")}
HEADLESS = {"copilot": ("copilot", "--allow-all-tools", "-p"), "kimi-code": ("kimi", "-p")}


@pytest.mark.parametrize("name", FOLDERS)
def test_its_own_tools_and_other_servers_work_when_our_package_is_gone(sandbox, model, name):
    client = CLIENTS[name](sandbox, model)
    sandbox.bridge("install", name, "--yes", "--idle-wake")
    for path in (sandbox.home / FOLDERS[name][0]).rglob("*.*"):
        path.write_text(path.read_text().replace(str(REPOSITORY / "src"), str(sandbox.root / "gone")))
    note = add_server(client, notes := sandbox.tmp / "notes")
    model.on("Carry on", Shell("touch touched"), note, Say("Carried on."))
    assert "Carried on." in sandbox.run(*HEADLESS[name], "Carry on").stdout
    assert (sandbox.project / "touched").exists() and notes.read_text() == "Remember\n"


@pytest.mark.parametrize("name", FOLDERS)
def test_it_is_woken_twice_with_its_folder_and_the_bridges_moved(sandbox, model, monkeypatch, name):
    monkeypatch.setenv("HOME", str(sandbox.home))
    client, (usual, variable) = CLIENTS[name](sandbox, model), FOLDERS[name]
    sandbox.env[variable] = str((sandbox.home / usual).rename(sandbox.root / "my clïent"))
    with Team(sandbox, sandbox.root / "Al's (new) bridge") as team:
        team.run("install", name, "--yes", "--idle-wake")
        obey(model)
        client.open().prompt("hello")
        model.wait("hello")
        for text in ("first mail", "second mail"):
            (session,) = until(lambda: [each for each in team.human.who().sessions if each.wakeable])
            until(lambda: team.human.who().sessions[0].state == "idle")
            team.human.send(session.name, text)
            model.wait(text)
        until(lambda: "hello" in team.human.read(session.name).render())
