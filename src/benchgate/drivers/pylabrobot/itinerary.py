"""Writing trips down as steps: each is one PyLabRobot call, with its effects on the ledger."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from benchgate.drivers.pylabrobot.packing import Load, stops
from benchgate.drivers.pylabrobot.places import Stop
from benchgate.drivers.pylabrobot.technique import Stroke, Technique
from benchgate.sdk import DiscardTip, Labware, LabwareType, MoveTip, Spot, Step, Transfer, wells_of


class Itinerary:
    """A step's `data` has its `channels` (from 0), where each is `at`, and their `volumes`."""

    def __init__(self, head: Labware, technique: Technique) -> None:
        self.steps: list[Step] = []
        self._channels = [Spot(head, name).container_id for name in wells_of(head.type)]
        self._technique = technique

    def trip(self, tips: Sequence[Spot], loads: Sequence[Load], *, divisible: bool = False) -> None:
        """A cancellation ends the run before a trip, or between the loads of a `divisible` one."""
        channels, at = range(len(tips)), [tip.container_id for tip in tips]
        picked = [MoveTip(spot, self._channels[channel]) for channel, spot in enumerate(at)]
        data = {"channels": list(channels), "at": at}
        self.steps.append(Step("pick_up_tips", self._technique.tip_change_s, data, effects=picked))
        rack = tips[0].labware.type
        for number, load in enumerate(loads):
            for index, stop in enumerate(stops({c: part.source for c, part in load.items()})):
                self._stroke("aspirate", stop, load, rack, divisible and number > 0 and index == 0)
            for stop in stops({channel: part.target for channel, part in load.items()}):
                self._stroke("dispense", stop, load, rack, cancellable=False)
        self.discard(channels)

    def discard(self, channels: Sequence[int], *, cancellable: bool = False) -> None:
        dropped = [DiscardTip(self._channels[channel]) for channel in channels]
        data = {"channels": list(channels)}
        self.steps.append(
            Step("discard_tips", self._technique.tip_change_s, data, cancellable, dropped)
        )

    def _stroke(
        self, stroke: Stroke, stop: Stop, load: Load, rack: LabwareType, cancellable: bool
    ) -> None:
        self._technique.admit(stroke, next(iter(stop.values())).labware)
        volumes = {channel: load[channel].volume_ul for channel in stop}
        mixed = {
            channel: volume
            for channel in stop
            if (volume := self._technique.mixing_ul(stroke, volumes[channel]))
        }
        # Mixing changes nothing in the end. It is listed so that the ledger checks that it can be.
        mixing = self._drawn(stop, mixed) + self._given(stop, mixed, None)
        if stroke == "aspirate":
            effects = mixing + self._drawn(stop, volumes)
        else:
            effects = self._given(stop, volumes, load) + mixing
        data = {
            "channels": list(stop),
            "at": [place.container_id for place in stop.values()],
            "volumes": [float(volume) for volume in volumes.values()],
        }
        seconds = self._technique.seconds(stroke, max(volumes.values()), rack)
        self.steps.append(Step(stroke, seconds, data, cancellable, effects))

    def _drawn(self, stop: Stop, volumes: Mapping[int, Decimal]) -> list[Transfer]:
        return [Transfer(stop[c].container_id, self._channels[c], v) for c, v in volumes.items()]

    def _given(
        self, stop: Stop, volumes: Mapping[int, Decimal], load: Load | None
    ) -> list[Transfer]:
        return [
            Transfer(self._channels[c], stop[c].container_id, v, load[c].move if load else None)
            for c, v in volumes.items()
        ]
