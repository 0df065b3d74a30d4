"""The cases that only `scripts/test --all` and `--newest` run, so that the usual run fits in CI's 15 minutes.

Each repeats a test of the usual run with another seed or setting, or with a client or browser that is slow to start.
"""

import os
import re

IS_ON = bool(os.environ.get("PYTEST_ALL"))
SLOW_CLIENT = r"\[(opencode|gemini|copilot|kimi-code)\b"
CASES = (
    r"board/test_(acting|reading|review)\.py::.*firefox",
    r"faults/test_crashes\.py::test_200_kills.*through_python",
    rf"history/test_real_clients\.py::test_a_conversation_and_its_continuation{SLOW_CLIENT}",
    r"landing/test_kills\.py::test_the_target_is_never_red.*\[[^0]\]",
    rf"install/test_doctor\.py::test_the_client_lists_our_server.*{SLOW_CLIENT}",
    rf"install/test_real_clients\.py::test_the_model_is_offered_the_skill{SLOW_CLIENT}",
    rf"install/test_versions\.py::test_doctor_reads_the_version.*{SLOW_CLIENT}",
    rf"jobs/test_logins\.py::test_a_refused_key.*{SLOW_CLIENT}",
    rf"jobs/test_real_clients\.py::test_(ask|edit)_job.*{SLOW_CLIENT}",
    rf"jobs/test_real_commands\.py::.*{SLOW_CLIENT}",
    rf"jobs/test_user_settings\.py::test_another_servers_tool.*{SLOW_CLIENT}",
    r"jobs/test_user_settings\.py::test_a_codex_job_cannot_read.*-edit",
    r"jobs/test_user_settings\.py::test_a_projects_rules.*\[in a",
    rf"real/test_limits\.py::.*{SLOW_CLIENT}",
    r"real/test_unusual_set_ups\.py::test_it_is_woken_twice.*kimi",
    rf"usage/test_operation\.py::test_a_real_conversation.*{SLOW_CLIENT}",
)


def is_left_out(item):
    return not IS_ON and any(re.search(case, item.nodeid) for case in CASES)
