"""The shape of the source: no circle of imports, however it is written, and no crowded folder."""

import ast
import graphlib
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "src" / "agent_bridge"
MOST_FILES = 20


def modules_in(package):
    """Map each module's dotted name to its file."""
    found = {}
    for path in package.rglob("*.py"):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        found[name.removesuffix(".__init__")] = path
    return found


def imported_by(name, path, modules):
    """Return the modules that a file imports by a statement anywhere in it, or names in a string."""
    top = name.partition(".")[0]
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                found.add(submodule if submodule in modules else source)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "." in node.value:
            found |= {node.value, f"{top}.{node.value}", f"{package}{node.value}"}
    return (found & modules.keys()) - {name}


def circle_in(package):
    modules = modules_in(package)
    graph = {name: imported_by(name, path, modules) for name, path in modules.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_source_files_import_each_other_in_a_circle():
    circle = circle_in(PACKAGE)
    assert not circle, " imports ".join(circle)


@pytest.mark.parametrize(
    "way_back",
    [
        "import shop.till.cash",
        "from .till import cash",
        "if TYPE_CHECKING:\n    from shop.till.cash import Coin",
        "def later():\n    from shop.till import cash",
        "importlib.import_module('shop.till.cash')",
        "PARTS = {'cash': 'till.cash'}",
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path, way_back):
    shop = tmp_path / "shop"
    (shop / "till").mkdir(parents=True)
    (shop / "till" / "cash.py").write_text("from shop import stock")
    (shop / "stock.py").write_text("")
    assert not circle_in(shop)
    (shop / "stock.py").write_text(way_back)
    assert set(circle_in(shop)) == {"shop.stock", "shop.till.cash"}


def test_no_folder_holds_over_twenty_source_files():
    sizes = Counter(str(path.parent.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.py"))
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES} == {}
