"""Lets these tests run by themselves: pytest puts only their own folder on the path."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
