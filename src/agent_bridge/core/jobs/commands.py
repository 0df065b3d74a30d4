"""Judging a shell command that a job asks to run. Whatever is not plainly understood matches nothing, and is asked."""

import re
import shlex
from functools import lru_cache

import re2

from agent_bridge.model.jobs import Ask

# A wildcard stands only for text in which no shell finds an operator, a substitution, a redirection or a comment.
_BARE = r"[\pL\pN_ +=:,./@%^~*?\[\]-]"
_QUOTED = r"[^'\"$`\\!\pC\x{2018}-\x{201F}]"  # PowerShell also takes typographic marks as quotes
_ARGUMENTS = f"(?:{_BARE}|'(?:{_QUOTED}|\")*'|\"(?:{_QUOTED}|')*\")*"
_SHELL = re.compile(r"(/bin/|/usr/bin/|/usr/local/bin/|/opt/homebrew/bin/)?(sh|bash|zsh|dash)")
_ONE_WORD = re.compile(r"""(?:[\w+=:,./@%-]|'[^']*'|"(?:[^"$`\\!]|\\["\\])*")+""")

LOOKING = ("log", "show", "diff", "status", "blame", "shortlog", "rev-parse", "merge-base", "ls-files", "ls-tree")
# Options are listed rather than excluded, because git has some that write files, run programs or read anywhere.
_LOOKING_OPTION = re.compile(
    r"""--|-\d+|-[nUMC]\d*|-[pswbzrtleh]|-sb|-sn|-[SGL].*|--no-(color|patch|merges|renames|ext-diff|textconv|decorate)
    |--(oneline|graph|all|branches|tags|remotes|reverse|merges|first-parent|follow|patch|cached|staged|short|branch
      |numstat|shortstat|summary|name-only|name-status|raw|check|merge-base|abbrev-ref|abbrev-commit|show-toplevel
      |verify|left-right|cherry-pick|not|function-context|ignore-all-space|ignore-space-change|others|exclude-standard
      |stat|format|pretty|date|decorate|color|word-diff|unified|find-renames|diff-filter|porcelain|untracked-files
      |max-count|skip|since|until|after|before|author|grep|abbrev)(=.*)?""",
    re.VERBOSE,
)
_LEAVES_FOLDER = re.compile(r"^[/~=]|^\w:/|(^|/)\.\.(/|$)")


def asked_for(ask: Ask) -> str:
    """Return the command that a request wants to run, if it is for one."""
    return unwrapped(ask.detail) if ask.kind == "command" else ""


def unwrapped(command: str) -> str:
    """Return the script of `bash -lc SCRIPT`, which is how Codex gives every command. Others stay as they are."""
    words = command.strip().split(" ", 2)
    if len(words) == 3 and _SHELL.fullmatch(words[0]) and words[1] in ("-c", "-lc") and _ONE_WORD.fullmatch(words[2]):
        return shlex.split(words[2])[0].strip()
    return command.strip()


def matches(pattern: str, command: str) -> bool:
    """Whether a command is the pattern, with plain arguments in place of each `*`."""
    return bool(pattern.strip() and _compiled(pattern.strip()).fullmatch(command))


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> "re.Pattern[str]":
    parts, quote, escaped = [], "", False
    ends_open = pattern.endswith(" *")
    for character in pattern:
        if character == "*":
            # Inside the pattern's own quotes, or after `$` or a backslash, a quote would not mean what it seems to.
            parts.append(f"{_BARE}*" if quote or escaped or "$" in pattern or "#" in pattern else _ARGUMENTS)
        else:
            parts.append(re2.escape(character))
        if not escaped and character in "'\"" and quote in ("", character):
            quote = "" if quote else character
        escaped = escaped or character == "\\"
    if ends_open:  # `pytest *` also covers `pytest` alone
        parts[-2:] = [f"(?: {parts[-1]})?"]
    compiled: re.Pattern[str] = re2.compile("".join(parts))
    return compiled


def only_looks(command: str) -> bool:
    """Whether it is one git command that shows commits or diffs of this repository, and can do nothing else."""
    if not matches("git *", command) or re.search(r"[*?\[]", re.sub(r"'[^']*'|\"[^\"]*\"", "", command)):
        return False  # the shell could expand a wildcard to a file whose name is an option
    words = shlex.split(command)[1:]
    if words[:1] == ["--no-pager"]:
        del words[0]
    if words[:1] == ["branch"]:  # with a name it would make one
        return set(words[1:]) <= {"-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"}
    if not words or words[0] not in LOOKING:
        return False
    for word in words[1:]:
        if _LEAVES_FOLDER.search(word) or (word.startswith("-") and not _LOOKING_OPTION.fullmatch(word)):
            return False
        if words[0] == "blame" and word.startswith("-S"):  # there it names a file to read
            return False
    return True
