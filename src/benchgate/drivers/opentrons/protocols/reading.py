"""A protocol as it has been read: all that follows from its analysis, with no ledger."""

from math import inf

from benchgate.drivers.opentrons.protocols.actions import Draw, Give, Load, PickUp, Place, Relocate
from benchgate.drivers.opentrons.protocols.analysis import Analysis
from benchgate.drivers.opentrons.protocols.loading import Loading
from benchgate.drivers.opentrons.protocols.replay import Replay
from benchgate.drivers.opentrons.protocols.timing import duration_s
from benchgate.drivers.opentrons.protocols.usage import Usage


class Reading:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.robot = "flex" if analysis.robot.startswith("OT-3") else "ot2"
        replay = Replay(self.robot)
        done = [command for command in analysis.commands if command.status == "succeeded"]
        self.actions = replay.of_all(done)
        self.items = replay.deck.items
        self.pipettes = {each.mount: each.name for each in replay.pipettes.values()}
        self.loading = Loading(self.actions)
        self.duration_s = duration_s(done)
        self.usage = Usage.of(done, self.actions)

    def cleared_mm(self) -> float:
        """The height that its tips always pass over: that of its highest labware at the time."""
        items, sites = iter(self.items.values()), dict[str, str | None]()
        lowest_mm = max((item.height_mm for item in self.items.values()), default=inf)
        standing_mm = 0.0
        for action in self.actions:
            match action:
                case Load(what="labware", site=site):  # It takes the place of what stood there.
                    sites = {name: at for name, at in sites.items() if at != site or not at}
                    sites[next(items).name] = site
                case Relocate(labware=name, site=site):
                    sites[name] = site
                case PickUp() | Draw() | Give():
                    lowest_mm = min(lowest_mm, standing_mm)
                    continue
            standing_mm = max((self.items[n].height_mm for n in sites if sites[n]), default=0)
        return lowest_mm

    def start_ul(self) -> dict[Place, float]:
        """The loading list: what the protocol declares, and enough in each supply, if that fits.

        A well that feeds only one other may be over-drawn on purpose, so its declaration stands.
        """
        volumes_ul = {
            Place(name, well): volume_ul
            for name, item in self.items.items()
            for well, volume_ul in item.declared_ul.items()
            if well in item.wells
        }
        for place, needed_ul in self.loading.supplies_ul.items():
            if place not in volumes_ul or self.loading.feeds_several(place):
                volumes_ul[place] = max(needed_ul, volumes_ul.get(place, 0))
        return {
            place: min(volume_ul, self.items[place.labware].capacity_ul(str(place.well)))
            for place, volume_ul in volumes_ul.items()
        }
