"""One file of tests for each scenario."""

import os

SIZE = int(os.environ.get("BENCHGATE_SOAK_SIZE", "1"))
"""What it counts is in the table of `soak/__main__.py`."""
