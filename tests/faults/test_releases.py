import msgspec
import pytest

from agent_bridge.daemon.dispatch import Reply
from agent_bridge.daemon.releases import Release
from agent_bridge.kernel.context import Awaited


@pytest.mark.parametrize(
    ("older", "newer"), [("0.2.0rc1", "0.2.0"), ("0.2.0.dev1", "0.2.0rc1"), ("0.9.0", "0.10.0"), ("0.1.0", "0.2.0rc1")]
)
def test_releases_are_ordered_as_pip_orders_them(older, newer):
    older, newer = Release(older, "", ""), Release(newer, "", "")
    assert newer.newer_than(older) and not older.newer_than(newer) and not newer.newer_than(newer)


def test_a_wait_that_the_first_release_stored_is_understood():
    reply = msgspec.json.decode(b'{"result": 1, "wait": [60.0, [4, -7]]}', type=Reply[int])
    assert reply.wait == Awaited(60, sessions={4}, tasks={7})
