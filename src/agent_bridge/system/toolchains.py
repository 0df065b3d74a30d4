"""Guessing from a project's files how it is set up and tested. The guess is only ever shown, never run."""

import json
import re
from contextlib import suppress
from pathlib import Path

# Each lock file, with the command that installs what it pins and the prefix that runs a program from there.
_PYTHON = {
    "uv.lock": ("uv sync", "uv run "),
    "poetry.lock": ("poetry install", "poetry run "),
    "pdm.lock": ("pdm install", "pdm run "),
    "Pipfile.lock": ("pipenv sync --dev", "pipenv run "),
}
_NODE = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install", "yarn test"),
    "bun.lock": ("bun install", "bun run test"),
    "package-lock.json": ("npm ci", "npm test"),
}
_OTHERS = {
    "Cargo.toml": ("", "cargo test"),
    "go.mod": ("", "go test ./..."),
    "gradlew": ("", "./gradlew test"),
    "pom.xml": ("", "mvn -q test"),
    "mix.exs": ("mix deps.get", "mix test"),
    ".rspec": ("bundle install", "bundle exec rspec"),
    "Package.swift": ("", "swift test"),
}
_TASK_RUNNERS = {"Makefile": "make", "justfile": "just", "Justfile": "just"}


def suggest(project: str) -> dict[str, str]:
    """Return a `check` and a `setup`, where the files at the top of the project point to one."""
    top = Path(project)
    others = (commands for name, commands in _OTHERS.items() if (top / name).exists())
    setup, check = _python(top) or _node(top) or next(others, ("", ""))
    # A target that the project has named for itself says more than its language does.
    for name, program in _TASK_RUNNERS.items():
        if targets := re.findall(r"^(check|test) *:(?!=)", _text(top / name), re.M):
            check = f"{program} {max(targets)}"
    return {key: value for key, value in {"check": check, "setup": setup}.items() if value}


def _python(top: Path) -> tuple[str, str] | None:
    named = any("pytest" in _text(top / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    files = ("pytest.ini", "conftest.py", "test_*.py", "test*/test_*.py")
    if not (named or any(any(top.glob(pattern)) for pattern in files)):
        return None
    setup, prefix = next((commands for name, commands in _PYTHON.items() if (top / name).exists()), ("", ""))
    return setup, f"{prefix}pytest -q"


def _node(top: Path) -> tuple[str, str] | None:
    with suppress(ValueError, LookupError, TypeError):
        if "no test specified" not in json.loads(_text(top / "package.json"))["scripts"]["test"]:
            locked = (commands for name, commands in _NODE.items() if (top / name).exists())
            return next(locked, ("npm install", "npm test"))
    return None


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    return ""
