"""How a process is named. A job's runner needs this before it has loaded any other record."""

Process = tuple[int, float]  # pid and start time, because pids are reused
NO_PROCESS: Process = (0, 0.0)

JOB_VARIABLE = "AGENT_BRIDGE_JOB"  # marks every process of a run, however it has detached itself


def mark(runner: Process) -> str:
    """The value of JOB_VARIABLE."""
    return "" if runner == NO_PROCESS else f"{runner[0]}@{runner[1]}"
