"""Each well's net volume, from the run log of `opentrons.simulate`. It is a task of `program`.

It shares no code with the reading that it checks, and works in another way: from the simulator's
nested log and its live objects instead of an analysis, and by counting rows and columns instead
of by geometry. The two agree only on what air is: an `air_gap`, or a draw at the top of a well.
"""

import json
import os
import runpy
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path


def warm(home):
    global confinement
    root = Path(__file__).parents[2] / "src/benchgate/drivers"
    confinement = runpy.run_path(str(root / "confinement.py"))
    confinement["leave_network"]()
    import_module("opentrons.simulate")


def outcome(folder):
    os.chdir(folder / "files")
    confinement["confine"](folder.parent, 4 << 30, folder / "out-of-memory")
    broker, reader = sys.modules["opentrons.legacy_broker"].LegacyBroker, Reader()
    publish = broker.publish

    def listening(self, topic, message):
        reader.hear(message)
        publish(self, topic, message)

    broker.publish = listening
    try:
        with Path("protocol.py").open("rb") as code:
            sys.modules["opentrons.simulate"].simulate(code, "protocol.py", ["."])
    except BaseException as error:
        return {"rejected": str(error)[:2000], "confined": confinement["REFUSAL"] in str(error)}
    return json.loads(json.dumps({"net": reader.net, "fault": reader.fault}))


class Reader:
    """It hears each entry as it is logged, since labware and nozzles change afterwards."""

    def __init__(self):
        self.net, self.fault = Counter(), None
        self._open, self._names, self._tips, self._held = [], {}, {}, {}
        self._taken = set()

    def hear(self, message):
        name = message["name"].removeprefix("command.")
        if message["$"] == "after":
            self._open.pop()
            return
        self._open.append(name)
        try:
            self._entry(name, message["payload"])
        except Exception as error:
            self.fault = self.fault or repr(error)

    def _entry(self, name, payload):
        if "instrument" not in payload:
            return
        pipette, location = payload["instrument"], payload.get("location")
        mount, well = pipette.mount, _well_at(location)
        held = self._held.setdefault(mount, [])
        if name == "PICK_UP_TIP":
            self._pick_up(pipette, well)
        elif name.startswith("DROP_TIP"):
            held.clear()
            if well is not None and well.parent.is_tiprack:
                self._taken -= {self._key(w) for w in _under(well, self._tips[mount]) if w}
        elif name == "AIR_GAP" and pipette.api_version >= (2, 22):
            held.append([[], payload["volume"] or pipette.max_volume - pipette.current_volume])
        elif name == "ASPIRATE":
            liquid = well is not None and "AIR_GAP" not in self._open and not _at_top(location)
            tips = self._tips[mount] if liquid else []
            wet = [tip for tip in tips if _under(well, [tip])[0]]
            held.append([wet, payload["volume"]])
            self._add(wet, well, -payload["volume"])
        elif name.startswith(("DISPENSE", "BLOW_OUT")):
            left = payload.get("volume", float("inf"))
            while held and left > 0:
                part = min(left, held[-1][1])
                self._add(held[-1][0], well, part)
                left, held[-1][1] = left - part, held[-1][1] - part
                if held[-1][1] <= 0:
                    held.pop()

    def _pick_up(self, pipette, well):
        """Tips are rows and columns from the nozzle that goes to a well."""
        nozzles = [(row, 0) for row in range(pipette.channels)]
        if pipette.api_version >= (2, 16) or pipette.channels == 96:
            layout = pipette._core.get_nozzle_map()
            first = _row_and_column(layout.starting_nozzle)
            places = map(_row_and_column, layout.map_store)
            nozzles = [(row - first[0], column - first[1]) for row, column in places]
        spots = _under(well, nozzles)
        if self._key(well) in self._taken:  # The rack has been replaced.
            self._taken -= set(map(self._key, well.parent.wells()))
        keys = [spot and self._key(spot) for spot in spots]
        pairs = zip(nozzles, keys, strict=True)
        self._tips[pipette.mount] = [n for n, key in pairs if key and key not in self._taken]
        self._taken.update(filter(None, keys))
        self._held[pipette.mount] = []

    def _add(self, tips, well, volume):
        if well is None or not volume:
            return
        if "trash" not in well.parent.load_name and not well.parent.is_tiprack:
            for each in filter(None, _under(well, tips)):
                self.net[self._key(each)] += volume

    def _key(self, well):
        """Labware goes by its slot, or by its place in the order of loading if it can move."""
        core = well.parent._core
        if id(core) not in self._names:
            self._names[id(core)] = core, _first_place(well.parent)
        return f"{self._names[id(core)][1]}/{well.well_name}"


def _first_place(labware):
    core = labware._core
    if not hasattr(core, "labware_id"):
        return f"slot {labware.wells()[0].top().labware.first_parent()}"
    loaded = core._engine_client.state.labware
    vessels = [
        each.id
        for each in loaded.get_all()
        if loaded.get_definition(each.id).wells and "trash" not in each.loadName
    ]
    return f"number {vessels.index(core.labware_id)}"


def _well_at(location):
    well = getattr(getattr(location, "labware", None), "object", location)
    return well if hasattr(well, "well_name") else None


def _at_top(location):
    well = _well_at(location)
    if getattr(location, "meniscus_tracking", None):
        return False
    depth = well.top().point.z - well.bottom().point.z
    return well.top().point.z - location.point.z <= min(2, depth / 5) + 1e-6


def _row_and_column(name):
    return ord(name[0]) - ord("A"), int(name[1:]) - 1


def _under(well, tips):
    """The well of each tip, or None."""
    if len(tips) == 1 and tips[0] == (0, 0):
        return [well]
    columns = well.parent.columns()
    column = next(n for n, each in enumerate(columns) if well in each)
    row, rows = columns[column].index(well), len(columns[column])
    down, across = rows // 8, len(columns) // 12
    found = []
    for r, c in ((row + r * down, column + c * across) for r, c in tips):
        found.append(columns[c][r] if 0 <= c < len(columns) and 0 <= r < len(columns[c]) else None)
    return found
