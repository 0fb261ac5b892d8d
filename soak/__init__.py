"""Long and rough runs of real labs, on loopback. They are tests, but too slow for the suite."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
