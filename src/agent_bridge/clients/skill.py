"""The skill that teaches an agent how to work over the bridge. It names our own tools, so a dialect goes without."""

import io
import zipfile
from pathlib import Path

from agent_bridge.clients.target import OwnFile, Setup

SOURCE = Path(__file__).with_name("SKILL.md")
PLACE = "agent-bridge/SKILL.md"


def skill_in(folder: Path, setup: Setup) -> list[OwnFile]:
    """For a client that reads skills from `folder`/skills."""
    return [] if setup.dialect else [OwnFile(folder / "skills" / PLACE, SOURCE.read_bytes(), "the skill", shown=False)]


def skill_archive(path: Path, setup: Setup) -> list[OwnFile]:
    """For a client to which the user uploads a skill."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        member = zipfile.ZipInfo(PLACE)  # Its date is fixed, so a second install finds nothing to change.
        member.external_attr = 0o644 << 16
        archive.writestr(member, SOURCE.read_bytes())
    return [] if setup.dialect else [OwnFile(path, buffer.getvalue(), "the skill, to upload", shown=False)]
