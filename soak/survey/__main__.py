"""`python -m soak.survey FOLDER...`: read a seeded sample of public protocols, and check each well.

The folders are copies of Opentrons/Protocols and Opentrons/opentrons. Their protocols are other
people's code, and are run under the confinement of an analysis.
"""

import os
import random
import sys
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

from benchgate.drivers.opentrons import environment
from benchgate.drivers.opentrons.protocols.reading import Reading
from soak import ROOT
from soak.survey import cache, comparison, library

NEEDED = 0.95
FLEX_PART = 0.2


def main() -> int:
    parser = ArgumentParser(prog="python -m soak.survey", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=100, help="of those that the simulator accepts")
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "survey")
    given = parser.parse_args()
    os.environ.setdefault(str(environment.PREREQUISITE.variable), str(ROOT / "build" / "opentrons"))
    files = library.protocols(given.folders)
    random.Random(given.seed).shuffle(files)
    flex, total = round(FLEX_PART * given.size), Counter[str]()
    for robot, size in (("Flex", flex), ("OT-2", given.size - flex)):
        counts = Counter[str]()
        for file in files:
            if counts["sampled"] < size and library.is_for_flex(file) == (robot == "Flex"):
                counts.update(_survey(file, given.cache))
        total += counts + Counter({f"{what} for the {robot}": counts[what] for what in _BY_ROBOT})
    print(f"\nOf {len(files)} protocols, with seed {given.seed}:")
    print("\n".join(f"{count:5} {what}" for what, count in total.most_common()))
    return int(total["sampled"] < given.size or total["equal"] < NEEDED * total["sampled"])


_BY_ROBOT = ("sampled", "equal")


def _survey(file: Path, folder: Path) -> set[str]:
    """What it counts as."""
    name, bundle = library.name_of(file), library.bundle_of(file)
    reference = cache.simulated(bundle, folder)
    # One that fails only because it is confined might be accepted, and so counts against us.
    if "rejected" in reference and not reference.get("confined"):
        return {"rejected by the simulator"}
    analysis = cache.analysed(bundle, folder)
    if analysis.errors:
        print(f"{name}: NOT READ: {analysis.errors[0][:300]}", flush=True)
        return {"sampled"}
    difference = comparison.difference(Reading(analysis), reference)
    print(f"{name}: {f'NOT EQUAL: {difference[:300]}' if difference else 'equal'}", flush=True)
    flags = dict(comparison.flags(Reading(analysis)))
    for kind, example in flags.items():
        print(f"    {kind}: {example[:200]}", flush=True)
    counted = {"sampled", *flags}
    if not difference:
        counted |= {"equal", *(["equal, and moving liquid"] * any(reference["net"].values()))}
    return counted | ({"refused"} if any(kind.startswith("refused") for kind in flags) else set())


sys.exit(main())
