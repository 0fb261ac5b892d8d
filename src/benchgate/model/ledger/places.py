"""Where labware may stand, and putting it there. Each function raises `Unmet` if it may not."""

from msgspec.structs import replace

from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.labware import Labware, Position, barcode_key
from benchgate.model.ledger.labware_type import Site
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.refusal import MAX_CHOICES, suggestion


def move(
    draft: Draft, labware: Labware, device_id: str, site: str | None, name: str | None
) -> Labware:
    """Put labware on a device, with no doubt left about where it is."""
    if labware.type.kind == "head" and labware.position.device_id:
        raise Unmet("container_type", f"{labware.address} is part of its device")
    check_barcode(draft, labware)
    return put_at(draft, labware, place_for(draft, labware, device_id, site, name or labware.name))


def put_at(draft: Draft, labware: Labware, position: Position) -> Labware:
    """Enter a move, and check nothing."""
    to = f"{position.device_id}/{position.name}"
    data = {"from": labware.address, "to": to, "site": position.site}
    return draft.enter("moved", replace(labware, position=position, doubt=None), data)


def place_for(
    draft: Draft, labware: Labware, device_id: str, site: str | None, name: str
) -> Position:
    """Where labware would stand on a device: with no `site`, at the first that is free for it."""
    if (deck := draft.decks().get(device_id)) is None:
        message = f"there is no device {device_id!r}.{suggestion(device_id, draft.decks())}"
        raise Unmet("device_exists", message)
    if deck.physical != labware.physical:
        raise Unmet("same_world", "labware cannot pass between simulated devices and hardware")

    def taken(kind: str, value: str) -> bool:
        own_lid = kind == "site" and labware.position.lid_at == (device_id, value)
        return own_lid or draft.holder((kind, device_id, value)) not in (None, labware.labware_id)

    if taken("name", name):
        raise Unmet("name_free", f"{device_id} already has labware named {name!r}")
    if deck.sites and labware.type.kind != "head":
        if site is None:
            fitting = (n for n, each in deck.sites.items() if each.takes(labware.type))
            if (site := next((n for n in fitting if not taken("site", n)), None)) is None:
                message = f"{device_id} has no free site for a {labware.type.type_id}"
                raise Unmet("site_free", message)
        _check_fit(labware, device_id, site, deck.sites)
    if site and taken("site", site):
        check_free(draft, device_id, site)
    return replace(labware.position, name=name, device_id=device_id, site=site)


def on_magnet(draft: Draft, labware: Labware) -> bool:
    deck = draft.decks().get(labware.position.device_id or "")
    site = deck.sites.get(labware.position.site or "") if deck else None
    return site is not None and site.magnet


def check_free(draft: Draft, device_id: str, site: str) -> None:
    if holder := draft.holder(("site", device_id, site)):
        occupant = draft.find(holder).labware
        part = "the lid of " if occupant.position.lid_at == (device_id, site) else ""
        raise Unmet("site_free", f"site {site} of {device_id} holds {part}{occupant.name}")


def check_barcode(draft: Draft, labware: Labware) -> None:
    """No other labware that is loaded may have the same one."""
    barcode = labware.barcode
    other = barcode and draft.holder(barcode_key(barcode, physical=labware.physical))
    if other and other != labware.labware_id:
        message = f"{draft.find(other).address} already has the barcode {barcode!r}"
        raise Unmet("barcode_free", message)


def _check_fit(labware: Labware, device_id: str, site: str, sites: dict[str, Site]) -> None:
    if site not in sites:
        message = f"{device_id} has no site {site!r}.{suggestion(site, sites)}"
        raise Unmet("site_exists", f"{message} Its sites: {', '.join(list(sites)[:MAX_CHOICES])}")
    if not sites[site].takes(labware.type):
        accepts = ", ".join(sites[site].accepts[:MAX_CHOICES])
        raise Unmet("container_type", f"site {site} of {device_id} takes only: {accepts}")
