"""The cases that only `scripts/test --all` and `--newest` run, so that the usual run fits in CI's 15 minutes.

Each repeats, for a client or browser that is slow to start, a test that the usual run makes with another.
"""

import os
import re

IS_ON = bool(os.environ.get("PYTEST_ALL"))
SLOW_CLIENT = r"\[(opencode|gemini|copilot|kimi-code)\b"
CASES = (
    r"board/test_(acting|reading)\.py::.*firefox",
    r"landing/test_kills\.py::test_the_target_is_never_red.*\[[^0]\]",
    rf"install/test_doctor\.py::test_the_client_lists_our_server.*{SLOW_CLIENT}",
    rf"install/test_real_clients\.py::test_the_model_is_offered_the_skill{SLOW_CLIENT}",
    rf"install/test_versions\.py::test_doctor_reads_the_version.*{SLOW_CLIENT}",
    rf"jobs/test_logins\.py::test_a_refused_key.*{SLOW_CLIENT}",
    rf"jobs/test_real_clients\.py::test_edit_job_returns_its_diff.*{SLOW_CLIENT}",
    rf"jobs/test_real_commands\.py::.*{SLOW_CLIENT}",
    rf"real/test_limits\.py::test_a_typed_prompt_runs_out.*{SLOW_CLIENT}",
    rf"usage/test_operation\.py::test_a_real_conversation.*{SLOW_CLIENT}",
)


def is_left_out(item):
    return not IS_ON and any(re.search(case, item.nodeid) for case in CASES)
