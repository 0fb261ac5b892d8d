"""Rehearsing a protocol on a ledger that has just its labware, by the ledger's own rules."""

from collections.abc import Mapping

from benchgate.drivers.opentrons.protocols.actions import Place
from benchgate.drivers.opentrons.protocols.booking import Booking
from benchgate.drivers.opentrons.protocols.reading import Reading
from benchgate.drivers.opentrons.protocols.sites import ENGAGED, OFF_DECK_SITES
from benchgate.model.ledger.contents import new_tip
from benchgate.model.ledger.labware_type import Deck
from benchgate.model.ledger.mixture import Mixture, Share
from benchgate.model.ledger.snapshot import Snapshot
from benchgate.sdk import Containers, LabwareType, MoveLabware, Site, Well, exact

HEAD = LabwareType(type_id="head", kind="head", rows=8, columns=12)


def loaded(reading: Reading, volumes_ul: Mapping[Place, float]) -> Containers:
    """Each well that is given a volume has a sample of its own."""
    slots = {getattr(action, "site", None) or "off-deck" for action in reading.actions}
    sites = {name: Site(name) for name in (*slots, *OFF_DECK_SITES)}
    sites |= {slot + ENGAGED: Site(slot + ENGAGED, magnet=True) for slot in slots}
    containers = Containers(Snapshot(decks={"robot": Deck(False, sites)}), "robot")
    beside = iter(OFF_DECK_SITES)
    for mount in reading.pipettes:
        containers.imagine(mount, HEAD)
    for name, item in reading.items.items():
        labware = containers.find(containers.imagine(name, item.plain_type())).labware
        free = item.site and not containers.holder(("site", "robot", item.site))
        containers.rehearse(MoveLabware(name, "robot", item.site if free else next(beside)))
        for well in item.wells:
            place = Place(name, well)
            if item.is_rack and reading.loading.tips.get(place, True):
                containers.put_well(labware, well, Well(tip=new_tip(labware.type)))
            elif volumes_ul.get(place):
                sample = Mixture.of({str(place): Share()})
                containers.put_well(labware, well, Well(exact(volumes_ul[place]), sample))
    return containers


def rehearsed(reading: Reading, containers: Containers, *, assumed: bool) -> Booking:
    """Raises `Unmet`."""
    names = {name: name for name in (*reading.pipettes, *reading.items)}
    guessed = reading.items if assumed else ()
    booking = Booking(containers, reading.items, reading.loading, names, guessed)
    for index, action in enumerate(reading.actions):
        booking.book(index, action)
    booking.end()
    return booking
