"""Short ways to write a plan's steps. Each gives a plain dict, to which keys can be added."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

from benchgate.methods.inputs import Well
from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import Labware
from benchgate.model.ledger.labware_type import Deck
from benchgate.sdk import Containers, Invalid, Unmet

Step = JsonObject
Steps = Iterator[Step]
Selection = str | Iterable[Well]
"""Wells as a move names them, or one by one."""


def run(device_id: str, capability_id: str, **arguments: Any) -> Step:
    return {"device_id": device_id, "capability_id": capability_id, "arguments": _given(arguments)}


def wait(seconds: float) -> Step:
    return {"wait_s": seconds}


def within(seconds: float, step: Step) -> Step:
    """The step, which must start no later than this after the one before it."""
    return step | {"within_s": seconds}


def branch(name: str, steps: Iterable[Step]) -> Steps:
    """Steps that follow each other but none before them, with ids such as `name-3`."""
    for number, step in enumerate(steps, 1):
        yield step | {"id": f"{name}-{number}"} | ({"after": []} if number == 1 else {})


def assume(
    address: str,
    wells: Selection,
    samples: str,
    phase: Literal["beads", "surface", "dissolved"],
    fraction: float = 1,
) -> Step:
    assumed = {"container_id": address, "wells": listed(wells), "samples": samples, "phase": phase}
    return {"assume": assumed | {"yield": fraction}}


def quantify(samples: str, **how: Any) -> Step:
    """Turn the latest reading into concentrations."""
    return {"quantify": {"samples": samples} | _given(how)}


def move(
    source: str, source_wells: Selection, target: str, target_wells: Selection, volume_ul: float
) -> JsonObject:
    """One move of `Robot.transfer`. The one well of a trough or a tube is A1."""
    return {
        "source": source,
        "source_well": listed(source_wells),
        "target": target,
        "target_well": listed(target_wells),
        "volume": round(volume_ul, 2),
    }


def listed(wells: Selection) -> str:
    """The wells in their order, with each run down a column as a range."""
    if isinstance(wells, str):
        return wells
    runs: list[list[Well]] = []
    for well in wells:
        if runs and runs[-1][-1] == (well.row - 1, well.column):
            runs[-1].append(well)
        else:
            runs.append([well])
    return ",".join(f"{each[0]}:{each[-1]}" if each[1:] else str(each[0]) for each in runs)


class Robot:
    """Writes the steps of a liquid handler.

    It sees the ledger as it is before the plan starts. Labware that an earlier step will load is
    not there yet, so nothing here depends on finding it. `expect` sees what earlier steps do.
    """

    def __init__(self, device_id: str, containers: Containers) -> None:
        self.device_id = device_id
        self._containers = containers
        self._deck = containers.decks().get(device_id) or Deck(physical=False)

    def address(self, name: str) -> str:
        return f"{self.device_id}/{self._name_of(name)}"

    def labware(self, name: str) -> Labware | None:
        """By its name on the robot, or by its barcode if it is on the robot."""
        for reference in (f"{self.device_id}/{name}", name):
            with suppress(Unmet):
                found = self._containers.find(reference).labware
                return found if found.address.partition("/")[0] == self.device_id else None
        return None

    def volume_ul(self, name: str, well: Well) -> float:
        """Raises `Unmet` if the labware has no such well."""
        there = self.labware(name) and self._containers.well(f"{self.address(name)}/{well}")
        return float(there.volume_ul) if there else 0

    def dead_ul(self, name: str) -> float:
        return float(labware.dead_ul) if (labware := self.labware(name)) else 0

    def magnet(self) -> str:
        """The first site that has one. Raises `Invalid`."""
        for site in self._deck.sites.values():
            if site.magnet:
                return site.name
        raise Invalid("robot", message=f"{self.device_id} is not a device that has a magnet")

    def expect(self, plate: str, wells: Selection, **conditions: Any) -> Step:
        """Have the wells checked as they will be at this point of the plan: see `check_wells`."""
        return self._run("check_wells", labware=plate, wells=listed(wells), **conditions)

    def expect_empty(self, plate: str, wells: Selection) -> Step:
        return self.expect(plate, wells, at_most_ul=0)

    def transfer(self, *moves: JsonObject, reuse_tips: str | None = None, **options: Any) -> Step:
        return self._run(
            "transfer_many", moves=moves, reuse_tips=reuse_tips, options=options or None
        )

    def fill(self, source: str, plate: str, wells: Selection, volume_ul: float) -> Step:
        """Hand out a reagent from above the liquid, so that one set of tips serves every well."""
        each = move(source, "A1", plate, wells, volume_ul)
        return self.transfer(each, reuse_tips="same_source", multi_dispense=True, jet=True)

    def discard(self, plate: str, wells: Selection, volume_ul: float) -> Step:
        volume = round(volume_ul, 2)
        return self._run("discard_liquid", source=plate, source_well=listed(wells), volume=volume)

    def lid(self, plate: str, lid: Literal["open", "closed"]) -> Step:
        """Open or close a plate, or have a person do so if the robot cannot."""
        if self._deck.moves_lids:
            return self._run("move_lid", labware=plate, lid=lid)
        asked = f"Put the lid on {plate}, on {self.device_id}."
        if lid == "open":
            asked = f"Take the lid off {plate}, on {self.device_id}, and keep it off the deck."
        change = {"container_id": self.address(plate), "lid": lid}
        return {"manual": asked, "set": change}

    def reaches(self, *device_ids: str) -> bool:
        """Whether it moves plates to and from all of these by itself."""
        others, reached = set(device_ids) - {self.device_id}, self._deck.reaches
        return self._deck.moves_plates and (reached is None or others <= set(reached))

    def carry(
        self,
        plate: str,
        *,
        start: str | None = None,
        to: str | None = None,
        site: str | None = None,
    ) -> Step:
        """Move a plate from the device `start` to the device `to`. Either may be the robot.

        If the robot cannot, the step is a manual one, and a person carries the plate. That
        raises `Unmet` without a site on the robot, which would look for it in the wrong place.
        """
        origin, end = start or self.device_id, to or self.device_id
        plate = self._name_of(plate)
        if self.reaches(origin, end):
            labware = f"{start}/{plate}" if start else plate
            return self._run("move_plate", labware=labware, to_device=to, to_site=site)
        if site is None and (deck := self._containers.decks().get(end)) and deck.sites:
            if end == self.device_id:
                message = f"a person must be told where on {end} to put {plate}"
                raise Unmet("site_exists", f"{message}. Load it there before the plan starts")
            site = next(iter(deck.sites))  # Its tray, and never a shelf behind that.
        where = f"{end}, and put it at the site {site}" if site else end
        change = _given({"container_id": f"{origin}/{plate}", "device_id": end, "site": site})
        return {"manual": f"Carry {plate} from {origin} to {where}.", "move": change}

    def put_back(self, plate: str, start: str | None = None) -> Step:
        """Return a plate to the site that it has now."""
        labware = self.labware(plate)
        return self.carry(plate, start=start, site=labware.position.site if labware else None)

    def read_absorbance(self, reader: str, plate: str, **arguments: Any) -> Steps:
        """Take a plate to a reader, read it, and put it back."""
        yield self.carry(plate, to=reader)
        yield run(reader, "plate_reader.read_absorbance", **arguments)
        yield self.put_back(plate, reader)

    def _name_of(self, labware: str) -> str:
        return found.address.partition("/")[2] if (found := self.labware(labware)) else labware

    def _run(self, action: str, **arguments: Any) -> Step:
        return run(self.device_id, f"liquid_handler.{action}", **arguments)


def _given(arguments: JsonObject) -> JsonObject:
    return {name: value for name, value in arguments.items() if value is not None}
