"""Each page, with a realistic team on it: it fits its screen, and axe-core finds no serious fault in either theme."""

from tests.board.browser import visit
from tests.board.cast import PAGES, play
from tests.rig.sandbox import CLIENT_PROGRAMS, need

ON_EACH_SCREEN = True
AXE = CLIENT_PROGRAMS.parent / "axe-core" / "axe.min.js"
# Only colours differ between the themes, so the second run checks only those.
FAULTS = """async () => {
  const found = [];
  document.getAnimations().forEach((each) => each.finish());
  for (const [theme, options] of [["light", {}], ["dark", { runOnly: ["color-contrast", "link-in-text-block"] }]]) {
    document.documentElement.dataset.theme = theme;
    const { violations } = await axe.run({ ...options, resultTypes: ["violations"], preload: false });
    for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
      for (const { html, any } of nodes.slice(0, 3)) found.push(`${theme} ${id}: ${html} ${any[0]?.message}`);
    }
  }
  const scroll = document.querySelector("#scroll");
  if (scroll.scrollWidth > scroll.clientWidth) found.push("It is wider than the screen.");
  const top = document.querySelector("#top");
  if (top.scrollWidth > top.clientWidth) found.push("Its header is wider than the screen.");
  return found;
}"""


def faults_of(page):
    if not page.evaluate("Boolean(window.axe)"):
        need("claude")  # axe-core is installed with the clients
        page.evaluate(f"() => {{ {AXE.read_text('utf-8')} }}")
    return page.evaluate(FAULTS)


def test_every_page_fits_and_is_accessible(team, tab):
    play(team)
    page, faults = tab(team), {}
    for place in PAGES:
        visit(page, place)
        if found := faults_of(page):
            faults[place] = found
    assert not faults, "\n".join(f"{place}: {each}" for place, found in faults.items() for each in found)
