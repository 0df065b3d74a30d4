"""`doctor` says how each client's version stands to the one that was tested."""

import json

import pytest

from agent_bridge import clients
from agent_bridge.cli import doctor
from agent_bridge.clients.versions import TESTED, check_version
from tests.rig.sandbox import CLIENT_PROGRAMS, REPOSITORY, WINDOWS

pytestmark = pytest.mark.skipif(WINDOWS, reason="The stand-ins are shell scripts")


@pytest.mark.parametrize(
    ("printed", "said"),
    [
        ("codex-cli 2.9.0", "2.9.0, which we tested."),
        ("2.10.0 (Some Product)", "2.10.0 is newer than any that we tested (2.9.0)."),
        ("Some Product CLI 2.8.15.", "2.8.15 is older than any that we tested (2.9.0)."),
        ("2.9.0-alpha.2", "2.9.0-alpha.2 is older"),
        ("Warning: this needs Node 24.15.0 or later\nv3.0.0\r", "3.0.0 is newer"),
        ("command not found", "`codex --version` gave none."),
    ],
)
def test_a_difference_is_a_note_and_no_fault(machine, monkeypatch, printed, said):
    monkeypatch.setitem(TESTED, "codex", "2.9.0")
    (machine.home / ".agent-bridge").mkdir()
    finding = machine.call(check_version, "codex", str(machine.script("codex", f"echo '{printed}'")))
    assert finding.detail.startswith(said) and not finding.cure
    assert finding.notable == ("which we tested" not in said)


@pytest.mark.parametrize("name", clients.CLIENTS)
def test_doctor_reads_the_version_of_each_real_client(machine, client, name):
    program = client(name).program
    manifests = (CLIENT_PROGRAMS / program).resolve().parents
    installed = next(json.loads(path.read_text()) for each in manifests if (path := each / "package.json").exists())
    checks = json.loads(machine.invoke(doctor.doctor, "--json", name).stdout)["checks"]
    (version,) = [each for each in checks if each["check"] == "version"]
    assert version["ok"] and version["detail"].startswith(installed["version"])


def test_the_manual_names_the_tested_versions():
    versions = " | ".join(TESTED[name] for name in clients.CLIENTS)
    assert f"| Version tested | {versions} |" in (REPOSITORY / "docs/clients.md").read_text("utf-8")
