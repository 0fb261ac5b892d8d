"""What would collide is refused, and nothing is sent."""

import pytest

from benchgate import Refusal
from tests.support.opentrons_rig import DEEP, FLEX_TIPS, OT2_TIPS, PLATE, at, move

pytestmark = pytest.mark.robot


def test_idle_nozzles_are_kept_from_the_rack_behind_and_whole_columns_are_not(on_server):
    labware = {
        "tips": at("B3", FLEX_TIPS),
        "behind": at("C3", FLEX_TIPS),
        "source": at("D3", PLATE, volume_ul=200),
    }
    rig = on_server("flex", labware, pipettes={"right": "p1000_multi_flex"})

    with pytest.raises(Refusal, match="would strike behind in slot C3"):
        rig.run("transfer_many", moves=[move("source", "A1:C1", "source", "A2:C2", 30)])

    assert rig.server.current_run() is None
    rig.does("transfer_many", moves=[move("source", "A1:H1", "source", "A2:H2", 30)])
    three = [move("source", "A1:C1", "source", "A3:C3", 30)]
    with pytest.raises(Refusal, match="right can take only 3 and not strike what is behind"):
        rig.run("transfer_many", moves=three, tips="behind")


def test_eight_channels_never_get_different_volumes_or_uneven_rows(on_server):
    labware = {"tips": at("1", OT2_TIPS), "plate": at("2", PLATE, volume_ul=200)}
    rig = on_server("ot2", labware)
    moves = [move("plate", f"{r}1", "plate", f"{r}2", 21 + n) for n, r in enumerate("ABCDEFGH")]
    moves += [move("plate", f"{a}3", "plate", f"{b}4", 30) for a, b in ("AA", "BC", "CB")]

    rig.does("transfer_many", moves=moves)

    drawn = [e["params"] for e in rig.server.commands() if e["commandType"] == "aspirate"]
    assert [each["pipetteId"] for each in drawn] == ["left"] * 11


@pytest.mark.parametrize(
    ("slot", "kind", "cause"),
    [
        ("4", DEEP, "could strike the heater-shaker"),
        ("2", "opentrons_24_tuberack_nest_2ml_snapcap", "way of the heater-shaker's latch"),
    ],
)
def test_the_neighbours_of_an_ot2s_heater_shaker(opentrons, rig, slot, kind, cause):
    settings = {"robot": "ot2", "pipettes": {"right": "p300_multi_gen2"}}
    settings["modules"] = {"1": "heaterShakerModuleV1"}
    labware = {"tips": at("8", OT2_TIPS), "near": at(slot, kind, volume_ul=100)}
    bench = rig("official_simulation", settings, labware)

    with pytest.raises(Refusal, match=cause):
        bench.run("transfer_many", moves=[move("near", "A1:D1", "near", "A2:D2", 30)])
