"""Finding the files that a driver imports."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchgate.worker.sources import _candidates


class SlowGarbage:
    """Collecting it lets another thread run, in the middle of whatever was being done."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        time.sleep(0.001)


def imported_by(number, depth):
    if depth:
        return imported_by(number, depth - 1)
    SlowGarbage()
    code = b"x = [1, 2]\n" * 500 + b"import helper%d" % number
    return _candidates(code, Path("/lab/driver.py"), Path("/lab"))


def test_drivers_that_load_side_by_side_are_each_parsed():
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(imported_by, range(20), [n % 5 for n in range(20)]))
    assert all(Path(f"/lab/helper{n}.py") in files for n, files in enumerate(found))
