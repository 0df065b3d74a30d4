import shutil
import subprocess
import sys

import pytest

from tests.team import Team


@pytest.fixture
def volume(team):
    """A team whose home is a file system of its own, of 8 MiB. `remount` changes its options."""
    (folder := team.sandbox.root / "volume").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "none", folder]
    if sys.platform != "linux" or not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small volume needs root on Linux")
    try:
        with Team(team.sandbox, folder / "bridge") as made:
            made.remount = lambda options: subprocess.run(["mount", "-o", f"remount,{options}", folder], check=True)
            yield made
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
