"""The heads as the ledger has them. Their wells are the channels, from `1`."""

from benchgate.sdk import Containers, Labware, LabwareType, Placement

HEAD = "head"
HEAD96 = "head96"


def head_of(containers: Containers) -> Labware:
    return containers.find(HEAD).labware


def head_labware(
    channels: int, *, head96: bool = False
) -> tuple[list[LabwareType], dict[str, Placement]]:
    """The types of a robot's heads, and the initial labware that they are."""
    kinds = {HEAD: LabwareType(type_id="pipetting_head", kind="head", rows=channels)}
    if head96:
        kinds[HEAD96] = LabwareType(type_id="pipetting_head96", kind="head", rows=8, columns=12)
    return [*kinds.values()], {name: Placement(type=kind.type_id) for name, kind in kinds.items()}
