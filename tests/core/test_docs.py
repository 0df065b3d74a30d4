import re
import subprocess
import sys
import tomllib

import msgspec

from agent_bridge.config import Config
from scripts import reference
from tests.rig.sandbox import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text("utf-8"), re.S | re.M)


def sections(page):
    """Return the page's headings as a link names them."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.text(), "run: python -m scripts.reference"


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not section or section in sections(target), f"{page.name}: {file}#{section}"


def test_the_configuration_page_shows_every_setting_with_its_default():
    shown, defaults = tomllib.loads(blocks("docs/configuration.md", "toml")[0]), msgspec.to_builtins(Config())
    assert shown == defaults | {"transport": "unix"}


def test_the_examples_of_the_mail_and_tasks_pages_run(team):
    team.configure('human = "you"')
    env = team.sandbox.env | {"PYTHONPATH": str(REPOSITORY / "src")}
    for page in ("docs/tasks.md", "docs/mail.md"):
        for block in blocks(page, "console"):
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                done = team.sandbox.run("sh", "-c", command, cwd=team.sandbox.home)
                assert re.sub(r"\b([mtd])\d+", r"\1", done.stdout) == re.sub(r"\b([mtd])\d+", r"\1", shown), command
        for block in blocks(page, "python"):
            subprocess.run([sys.executable, "-c", block], env=env, check=True, timeout=60)
        team.run("stop")
        for file in team.home.glob("bridge.db*"):
            file.unlink()
