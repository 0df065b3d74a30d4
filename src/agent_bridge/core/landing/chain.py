"""Merging the landings that wait together, each on top of the one before. No branch moves here.

Each step of the chain is a commit that the target could move to, so halving needs no further merge.
"""

from dataclasses import dataclass, field

from agent_bridge.core.landing import checkouts, merging
from agent_bridge.core.landing.target import Target
from agent_bridge.model.landing import Landing
from agent_bridge.model.text import joined, listing
from agent_bridge.runner import worktrees
from agent_bridge.system import git


@dataclass(frozen=True, slots=True)
class Step:
    landing: Landing
    commit: str  # the target, with this landing and all before it
    tree: str


@dataclass
class Chain:
    """A landing that is in none of the lists depends on one of the steps, and so waits for the next chain."""

    target: Target
    steps: list[Step] = field(default_factory=list)
    contained: list[Landing] = field(default_factory=list)  # the target has them already
    conflicting: list[tuple[Landing, list[str]]] = field(default_factory=list)  # with the target itself
    blocked: list[tuple[Landing, str]] = field(default_factory=list)  # by the state of the target's checkout
    impossible: list[tuple[Landing, str]] = field(default_factory=list)


def build(waiting: list[Landing], titles: dict[int, str]) -> Chain:
    """Merge landings that share a target, in their order. `titles` has the titles of their tasks."""
    chain = Chain(Target(waiting[0].project, waiting[0].target))
    author = git.author(chain.target.project)
    for landing in waiting:
        try:
            _add(chain, landing, titles.get(landing.task or 0, ""), author)
        except git.GitFailed as error:
            chain.impossible.append((landing, str(error)))
    return chain


def _add(chain: Chain, landing: Landing, title: str, author: dict[str, str]) -> None:
    project, tip, head = landing.project, chain.target.tip, landing.head
    if not tip:
        raise git.GitFailed(f"The branch {landing.target} no longer exists.")
    if not head:
        raise git.GitFailed(f"The branch {landing.branch} no longer exists.")
    top = chain.steps[-1].commit if chain.steps else tip
    fork = merging.fork_point(project, top, head)
    if fork == head:
        if top == tip or merging.contains(project, tip, head):
            _refuse_if_all_is_uncommitted(landing)
            chain.contained.append(landing)
        return
    merged = merging.merge(project, top, head)
    if merged.conflicts:
        # A conflict with an earlier step is none yet, since that step may turn out red.
        alone = merged if top == tip else merging.merge(project, tip, head)
        if alone.conflicts:
            chain.conflicting.append((landing, alone.conflicts))
    elif marked := _with_markers(landing, tip):
        chain.conflicting.append((landing, marked))
    elif obstacle := chain.target.obstacle(top, merged.tree):
        chain.blocked.append((landing, obstacle))
    elif fork == top:
        chain.steps.append(Step(landing, head, merged.tree))
    else:
        subject = f"Merge branch '{landing.branch.removeprefix('refs/remotes/')}' into {landing.target}"
        message = joined("\n\n", subject, title) + "\n"
        chain.steps.append(
            Step(landing, merging.commit(project, merged.tree, [top, head], message, author), merged.tree)
        )


def _refuse_if_all_is_uncommitted(landing: Landing) -> None:
    """Git would say "Already up to date" here, which is true of the branch and false of the work."""
    # The bridge commits for a job itself. What an earlier daemon landed, and was killed before it said so, is in.
    if landing.branch.startswith(worktrees.PREFIX) or landing.merged:
        return
    for each in checkouts.listed(landing.project):
        if each.branch == landing.branch and (paths := checkouts.uncommitted(each.root)):
            raise git.GitFailed(f"It has no new commit, only uncommitted work in {each.root}: {listing(paths)}.")


def _with_markers(landing: Landing, tip: str) -> list[str]:
    """Return the files of an earlier conflict that were committed with git's markers still in them."""

    def marked(commit: str) -> set[str]:
        grep = ("grep", "-l", "-z", "-E", "^(<{7}|>{7}) ", commit, "--", *landing.files.splitlines())
        found = git.attempt(landing.project, "--literal-pathspecs", *grep).stdout.decode(errors="replace")
        return {entry.removeprefix(f"{commit}:") for entry in found.split("\0") if entry}

    return sorted(marked(landing.head) - marked(tip)) if landing.files else []
