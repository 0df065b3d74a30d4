import re

import pytest

from tests.real.guides import FOLDER, SCENES, Reader

# Times, hashes, ids and costs differ from run to run, and so does the order in which jobs end.
VARYING = re.compile(r"\b[0-9a-f]{7,8}\b(-[0-9a-f-]+)?|(?<=-)[0-9a-f]{4}\b|\b[A-Z][a-z]{2} \d\d [A-Z][a-z]{2}\b|\d+")


def steady(text):
    return sorted(VARYING.sub("0", text).splitlines())


@pytest.mark.parametrize("guide", SCENES)
def test_a_guides_commands_give_the_output_that_it_shows(team, model, guide):
    shown = (FOLDER / f"{guide}.md").read_text("utf-8")
    assert steady(Reader(team, model).follow(guide)) == steady(shown), "run: python -m scripts.guides"
