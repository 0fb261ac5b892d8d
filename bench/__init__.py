"""benchgate, measured side by side with other servers. docs/performance.md gives the method."""

from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / "bench"
