"""The benchmark measures this checkout, whichever one the virtual environment was installed from."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
