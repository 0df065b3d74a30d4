"""What `agent-bridge --help` and `agent-bridge help` show."""

from collections.abc import Callable, Iterable

import click

# Each has a line written for a person, since an operation's own summary is written for a model.
EVERYDAY = {
    "Start": {
        "up": "Connect your clients, start the daemon and open the board.",
        "board": "Open the board in a browser.",
        "doctor": "Check the set-up, and say how to mend it.",
        "settings": "Show or set this project's check and other settings.",
    },
    "See what is going on": {
        "who": "List the sessions, and what each is doing.",
        "needs": "List what waits on you.",
        "digest": "Say what has happened since you last looked.",
        "tasks": "List tasks, or show some in full.",
        "watch": "Follow your mail, or with --all the whole team's.",
        "usage": "Show tokens and estimated cost.",
    },
    "Talk and give work": {
        "send": "Send a message to a session.",
        "inbox": "Read your new mail.",
        "delegate": "Give a session a task.",
        "spawn": "Start a background agent on a task.",
        "decide": "Allow or deny what a job asks for.",
        "diff": "Show what a job has changed.",
        "land": "Test finished work, and merge it.",
        "handoff": "Pass a session's work on, as at a usage limit.",
        "cancel": "Cancel tasks, or withdraw messages.",
    },
    "Look things up": {
        "search": "Search every agent's history, mail and documents.",
        "read": "Read a transcript, thread, task or document.",
    },
}
# For `help --all`. A command that is in none of these comes last.
SECTIONS = {
    "Set-up": "up board doctor settings status stop install uninstall",
    "Sessions and mail": "who needs digest inbox send watch cancel me group pause resume",
    "Tasks and jobs": "delegate tasks report reassign handoff brief spawn jobs diff approvals decide",
    "Merging": "land landings conflicts prune",
    "History and documents": "search read transcripts projects stats usage save docs ack forget",
    "Several machines": "link unlink retire nats-config",
}


def write_everyday(formatter: click.HelpFormatter) -> None:
    for title, commands in EVERYDAY.items():
        with formatter.section(title):
            formatter.write_dl([(f"{name:9}", summary) for name, summary in commands.items()])
    formatter.write_paragraph()
    formatter.write_text("`help --all` lists every command, and `help COMMAND` explains one.")


def write_all(formatter: click.HelpFormatter, names: Iterable[str], summary: Callable[[str], str]) -> None:
    sections = {title: listed.split() for title, listed in SECTIONS.items()}
    placed = {name for listed in sections.values() for name in listed}
    sections["For scripts and upkeep"] = sorted(set(names) - placed)
    for title, listed in sections.items():
        with formatter.section(title):
            formatter.write_dl([(f"{name:11}", summary(name)) for name in listed])
