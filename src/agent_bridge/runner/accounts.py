"""Makes a job that copies or continues a session run in the account that has that session."""

import os
from pathlib import Path
from typing import cast

from agent_bridge import clients
from agent_bridge.clients.driver import ClientFailed
from agent_bridge.model.jobs import Plan
from agent_bridge.model.transcript import Bookmark, Facts, Reader
from agent_bridge.system import exclusions, repos

# A transcript's address holds at least so much of its session's id.
ID_PART = 8


def enter(plan: Plan) -> None:
    """Sets this process's variables. If the session is in no known account, the caller's own stays."""
    session = plan.resume or plan.fork
    reader = cast(Reader | None, clients.parts("transcript").get(plan.client)) if session else None
    if not reader:
        return
    package = clients.package(plan.client)
    current = str(package.data_folder(os.environ))
    # Where accounts share their transcripts, the one that the session was seen in wins.
    seen_in = [each for each in plan.accounts if plan.transcript and Path(plan.transcript).is_relative_to(each)]
    for part in session, session[:ID_PART]:
        for account in [*sorted(seen_in, key=len, reverse=True), current, *plan.accounts]:
            if found := reader.find(account, part):
                address = max(found, key=lambda each: found[each].modified_ns)
                if plan.fork and plan.excluded:
                    _refuse_excluded(reader, address, plan.excluded)
                if account != current:
                    os.environ.pop(package.FOLDER_VARIABLE, None)
                    os.environ.update(clients.account_variables(plan.client, account))
                if hasattr(reader, "variables"):
                    os.environ.update(reader.variables(address))
                return


def _refuse_excluded(reader: Reader, address: str, excluded: list[str]) -> None:
    """The daemon cannot tell where a session began that never met the bridge, but its transcript can."""
    mark = Bookmark(Facts())
    for _ in reader.read(address, mark):
        if mark.facts.folder:
            break
    if exclusions.of(excluded).cover(mark.facts.folder, repos.locate(mark.facts.folder).project):
        raise ClientFailed("That session belongs to a project that is excluded from history.")
