"""The one list of what the daemon is made of. No part registers itself by being imported."""

from agent_bridge.catalog import operations
from agent_bridge.core import exclusion, forgetting
from agent_bridge.core.check_runs import CheckRuns
from agent_bridge.core.handoff import on_limit
from agent_bridge.core.history import Indexing
from agent_bridge.core.jobs import approvals, budget, consent, masking
from agent_bridge.core.jobs import lifecycle as job_lifecycle
from agent_bridge.core.landing import conflicts, worker
from agent_bridge.core.landing import queue as landing_queue
from agent_bridge.core.mail import following, questions, urgent
from agent_bridge.core.sessions import limits
from agent_bridge.core.tasks import amendments, checks, deadlines, pools, results, waits
from agent_bridge.core.tasks import lifecycle as task_lifecycle
from agent_bridge.daemon.connections import callers, commands, runners, sdk
from agent_bridge.daemon.connections.base import Connection
from agent_bridge.daemon.settings import Settings
from agent_bridge.kernel import events
from agent_bridge.kernel.parts import Parts, by_event, on
from agent_bridge.machines import forgetting as outbox_forgetting
from agent_bridge.machines import outgoing
from agent_bridge.machines.service import Machines
from agent_bridge.web import bell
from agent_bridge.web.service import Web

PARTS = Parts(
    operations=operations(),
    services=[
        Settings,
        Machines,
        Indexing,
        forgetting.Eraser,
        budget.Budgets,
        masking.JobOutput,
        urgent.UrgentFile,
        bell.Bell,
        Web,
        runners.Runners,
        CheckRuns,
        checks.TaskChecks,
        pools.Pools,
        conflicts.Lookout,
        worker.Lander,
    ],
    subscribers=by_event(
        on(
            events.Posted,
            limits.on_posted,
            approvals.forget_commands_after_mail,
            waits.show_question,
            following.on_posted,
            amendments.on_posted,
            job_lifecycle.on_posted,
            on_limit.on_posted,
            urgent.note_urgent,
            bell.on_posted,
            outgoing.on_posted,
        ),
        on(events.Disconnected, pools.on_disconnected),
        on(events.Settled, job_lifecycle.on_settled, consent.on_settled, landing_queue.on_settled),
        on(events.RunEnded, on_limit.on_run_ended, worker.on_run_ended),
        on(
            events.Moved,
            checks.on_moved,
            waits.show_move,
            consent.on_moved,
            job_lifecycle.on_moved,
            budget.on_moved,
            outgoing.on_moved,
            on_limit.on_moved,
            landing_queue.on_moved,
        ),
        on(events.Limited, pools.on_limited, job_lifecycle.on_limited, on_limit.on_limited),
        on(events.Lifted, on_limit.on_lifted, job_lifecycle.on_lifted),
        on(events.Withdrawn, questions.on_withdrawn, forgetting.on_withdrawn, outgoing.on_withdrawn),
        on(events.LandingQueued, worker.on_queued),
        on(events.TurnEnded, conflicts.on_turn_ended),
        on(events.Forgotten, outbox_forgetting.on_forgotten),
        on(events.Regrouped, outgoing.on_regrouped),
        on(events.Saved, outgoing.on_saved),
        on(events.Acknowledged, outgoing.on_acknowledged),
        on(events.TakenOver, job_lifecycle.on_taken_over, outgoing.on_taken_over),
    ),
    sweeps=[
        limits.sweep,
        deadlines.sweep,
        pools.sweep,
        approvals.sweep,
    ],
    recoveries=[
        exclusion.drop_prompts,
        results.recover,
        task_lifecycle.cancel_stranded,
        checks.recover,
        on_limit.recover,
        worker.recover,
    ],
)

_CONNECTIONS: dict[str, type[Connection]] = {
    "api": callers.ApiConnection,
    "cli": commands.CommandConnection,
    "hook": callers.HookConnection,
    "relay": callers.RelayConnection,
    "runner": runners.RunnerConnection,
}


def connection_for(mode: str) -> type[Connection]:
    """Return the class that serves a caller of that kind."""
    if mode == "mcp":
        sdk.load()
        from agent_bridge.daemon.connections.stdio import McpConnection

        return McpConnection
    return _CONNECTIONS[mode]
