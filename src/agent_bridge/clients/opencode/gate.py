"""A shell for opencode that runs only the commands that were allowed.

opencode asks about each program in a command. A line with none, such as `> file`, it runs unasked.
"""

import os
import tempfile
from pathlib import Path

PASSES, SHELL = "AGENT_BRIDGE_PASSES", "AGENT_BRIDGE_SHELL"
SCRIPT = f"""#!/bin/sh
for pass in "${PASSES}"*; do
    if [ "$#" = 2 ] && [ -O "$pass" ] && [ "$(cat "$pass")" = "$(printf %s "$2")" ] && rm "$pass" 2>/dev/null; then
        exec "${SHELL}" "$@"
    fi
done
echo "This job runs a command only once it is allowed. Begin the line with a program, such as true." >&2
exit 126
"""


class Gate:
    def __init__(self, home: str, env: dict[str, str], shell: str) -> None:
        """Write the script, and give `env` what it needs to find the passes and the real shell."""
        self.path = Path(home, "policies", "opencode", "bash")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        (draft := self.path.with_suffix(f".{os.getpid()}")).write_text(SCRIPT)
        draft.chmod(0o700)
        draft.replace(self.path)  # another job may be running it
        self._prefix = f"agent-bridge-{os.urandom(12).hex()}-"
        env[PASSES] = os.path.join(tempfile.gettempdir(), self._prefix)
        env[SHELL] = shell

    def let_through(self, command: str) -> None:
        """Let the command run once."""
        with tempfile.NamedTemporaryFile(prefix=self._prefix, delete=False) as file:
            file.write(command.encode(errors="replace"))
