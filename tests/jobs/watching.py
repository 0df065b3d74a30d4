"""Following real jobs from outside."""

from contextlib import suppress

import psutil

from agent_bridge.model.process import JOB_VARIABLE
from tests.rig.sandbox import until


def ended(team, task):
    """The task, once its job has left."""
    until(lambda: team.human.jobs(task).jobs[0].state == "ended", lambda: team.human.jobs(task).render(), 120)
    return team.human.tasks([task]).tasks[0]


def next_approval(team):
    until(lambda: (job := team.human.jobs().jobs[0]).approvals or job.state == "ended", "an approval", 120)
    assert team.human.approvals().approvals, team.human.jobs(output=2000).render() + team.human.tasks().render()
    return team.human.approvals().approvals[0]


def job_processes(sandbox):
    """Runners, and all that they have started."""
    found = []
    for process in sandbox.processes():
        with suppress(psutil.Error, OSError):
            if JOB_VARIABLE in process.environ() or "job" in process.cmdline():
                found.append(process)
    return found


def count_running(sandbox, program):
    count = 0
    for process in job_processes(sandbox):
        with suppress(psutil.Error):
            count += process.name() == program
    return count


def runner_of(sandbox):
    return next(each for each in job_processes(sandbox) if "job" in each.cmdline())
