"""Writing routed trips as strokes."""

from collections import Counter

from benchgate.liquid.carry_over import CarryOver
from benchgate.liquid.equipment import Technique
from benchgate.liquid.pipettes import Pipette
from benchgate.liquid.stops import stops
from benchgate.liquid.strokes import StrokeWriter
from benchgate.liquid.trips import Load, Reuse, Trip
from benchgate.liquid.wells import Portion


class TripWriter:
    def __init__(
        self,
        writer: StrokeWriter,
        trips: list[Trip],
        technique: Technique,
        reuse: Reuse,
        *,
        to_waste: bool,
    ) -> None:
        self._writer, self._reuse, self._to_waste = writer, reuse, to_waste
        shares = reuse != "always" and (reuse != "never" or technique.multi_dispense)
        self._carry_over = CarryOver() if shares else None
        self._drawn: set[int] = set()
        self._undelivered = Counter(part.index for trip in trips for part in trip.parts())

    def write(self, trip: Trip) -> None:
        """A cancellation ends the run before a trip, or between the loads of reused tips."""
        writer, pipette, tips = self._writer, trip.pipette, trip.tips or {}
        path = next(trip.parts()).path
        writer.pick_up(pipette.head, tips, path, cancellable=True)
        if self._carry_over:
            self._carry_over.change_tips()
        for number, load in enumerate(trip.loads):
            if number and pipette.disposal_ul:
                writer.discard_liquid(pipette, tips)
            divisible = number > 0 and self._reuse in ("same_source", "always")
            self._aspirate(pipette, load, cancellable=divisible)
            if self._to_waste:
                writer.discard_liquid(pipette, tips)
            else:
                self._dispense(pipette, load)
        if self._reuse == "same_wells":
            writer.discard_liquid(pipette, tips)
            writer.return_tips(pipette.head, tips, path)
        else:
            writer.discard_tips(pipette.head, sorted(tips))

    def _aspirate(self, pipette: Pipette, load: Load, *, cancellable: bool) -> None:
        """A source is mixed before the first part of each move."""
        first = {c: part for layer in reversed(load.layers) for c, part in layer.items()}
        for stop in stops(pipette.head, load.sources):
            portions = []
            for channel in sorted(stop):
                part, volume_ul = first[channel], load.volumes_ul[channel]
                if volume_ul != part.volume_ul:
                    volume_ul += pipette.disposal_ul
                mixes = part.index not in self._drawn
                self._drawn.add(part.index)
                portions.append(
                    Portion(channel, part.source, volume_ul, part.path, part.index, mixes)
                )
                if self._carry_over:
                    self._carry_over.draw(channel, part.source, part.path)
            self._writer.aspirate(pipette, portions, cancellable=cancellable)
            cancellable = False

    def _dispense(self, pipette: Pipette, load: Load) -> None:
        """A target is mixed after the last part of each move."""
        for layer in load.layers:
            for stop in stops(pipette.head, {c: part.target for c, part in layer.items()}):
                portions = []
                for channel in sorted(stop):
                    part = layer[channel]
                    left = self._undelivered[part.index] = self._undelivered[part.index] - 1
                    where = (part.path, part.index, not left, part.index)
                    portions.append(Portion(channel, part.target, part.volume_ul, *where))
                contacts = self._writer.dispense(pipette, portions)
                if self._carry_over:
                    self._carry_over.give(portions, contacts)
