"""A tool call as text that a person would search for, and the files that it reads or changes.

Clients name their tools and arguments differently, but few names are in use, so one table serves them all.
"""

import os
import re
from collections.abc import Iterator

import msgspec

from agent_bridge.model.transcript import Said

PATH_ARGUMENTS = ("file_path", "filePath", "absolute_path", "notebook_path", "path", "paths")
COMMAND_ARGUMENTS = ("command", "cmd")
FOLDER_ARGUMENTS = ("workdir", "dir_path", "directory", "cwd")
PATCH_ARGUMENTS = ("input", "patch", "patchText", *COMMAND_ARGUMENTS)
CHANGING_TOOL = re.compile("write|edit|replace|patch|create|delete|insert", re.IGNORECASE)
PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)

READING_PROGRAMS = {"cat", "head", "tail", "nl", "less", "bat", "wc", "diff"}
FILTERS = {"sed", "awk", "grep", "rg", "jq"}  # Their first argument is an expression.
CHANGING_PROGRAMS = {"touch", "rm", "mv", "tee"}
NAMES_A_FILE = re.compile(rf">|\b(?:cp|{'|'.join(sorted(READING_PROGRAMS | FILTERS | CHANGING_PROGRAMS))}) ")
SHELL_WRAPPER = re.compile(r"^\S*\b(?:ba|z)?sh -l?c ")
SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|(&&|\|\||[;|\n]|[0-9&]?>>?)|([^\s;|>'"]+)""")
LONGEST_COMMAND = 4000
LONGEST_PATH = 1000


def call(name: object, arguments: object) -> Said:
    """Describes a call. Its arguments may be an object, that object as JSON text, or any other text."""
    if isinstance(arguments, str) and arguments.startswith("{"):
        try:
            arguments = msgspec.json.decode(arguments)
        except (ValueError, RecursionError):
            arguments = {"input": arguments}
    if not isinstance(arguments, dict):
        arguments = {"input": arguments}
    values = {key: _plain(value) for key, value in arguments.items() if value is not None}
    text = f"{name} " + "\n".join([f"{key}: {value}" for key, value in values.items()])
    folder = next((values[key] for key in FOLDER_ARGUMENTS if key in values), "")
    files: dict[str, bool] = {}
    for path, changed in _files(str(name), arguments, values):
        if 0 < len(path) <= LONGEST_PATH and path.isprintable():
            path = os.path.join(folder, path)
            files[path] = changed or files.get(path, False)
    return Said("tool", "call", text, files or None)


def _plain(value: object, depth: int = 0) -> str:
    """Writes a value without JSON's escapes, so that a quote or a line break is found as it was typed."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and depth < 8:
        return " ".join([_plain(each, depth + 1) for each in value])
    if isinstance(value, dict) and depth < 8:
        return "\n".join([f"{key}: {_plain(each, depth + 1)}" for key, each in value.items()])
    return msgspec.json.encode(value).decode()


def _files(tool: str, arguments: dict[str, object], values: dict[str, str]) -> Iterator[tuple[str, bool]]:
    for key, text in values.items():
        if key in PATH_ARGUMENTS:
            changed = bool(CHANGING_TOOL.search(tool)) and values.get("command") != "view"
            paths = arguments[key]
            for path in paths if isinstance(paths, list) else [paths]:
                if isinstance(path, str):
                    yield path, changed
        elif key in PATCH_ARGUMENTS and "*** Begin Patch" in text:
            for path in PATCHED_FILE.findall(text):
                yield path.strip(), True
        elif key in COMMAND_ARGUMENTS and NAMES_A_FILE.search(text, 0, LONGEST_COMMAND):
            yield from _files_of_script(text)


def _files_of_script(script: str) -> Iterator[tuple[str, bool]]:
    """Finds the files that plain shell commands name. What another program opens by itself is not known."""
    script = SHELL_WRAPPER.sub("", script[:LONGEST_COMMAND])
    # The lines after `<<` are data.
    before, marker, after = script.partition("<<")
    script = before + marker + after.partition("\n")[0]
    folder, redirected = "", False
    words: list[str] = []
    for single, double, operator, bare in SHELL_WORD.findall(script + ";"):
        word = single or double or bare
        if operator.endswith(">"):
            redirected = True
        elif redirected:
            redirected = False
            if not word.startswith(("&", "/dev/")):
                yield os.path.join(folder, word), True
        elif not operator:
            words.append(word)
        elif words:
            if words[0] == "cd" and words[1:]:
                folder = os.path.join(folder, words[1])
            for path, changed in _files_of_command(words[0], words[1:]):
                yield os.path.join(folder, path), changed
            words = []


def _files_of_command(program: str, words: list[str]) -> list[tuple[str, bool]]:
    names = [word for word in words if word and not word.startswith(("-", "<")) and not word.isdigit()]
    if program in FILTERS:
        in_place = program == "sed" and any(word.startswith("-i") for word in words)
        return [(name, in_place) for name in names[1:]]
    if program == "cp":
        return [(name, name == names[-1]) for name in names]
    if program in READING_PROGRAMS or program in CHANGING_PROGRAMS:
        return [(name, program in CHANGING_PROGRAMS) for name in names]
    return []
