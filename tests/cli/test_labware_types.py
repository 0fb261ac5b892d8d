from collections import Counter

from tests.support.command import cli, printed


def found(lab, *words):
    """Without those from Opentrons' library, which alone have names."""
    types = printed(lab, "labware-types", *words)["types"]
    return [each["type_id"] for each in types if not each.get("name")]


def test_types_are_found_by_their_words(demo_lab):
    assert len(found(demo_lab)) > 60
    assert found(demo_lab, "Corning", "96", "360 µL") == ["cor_96_wellplate_360uL_Fb"]
    assert found(demo_lab, "nest", "trough", "12") == ["nest_12_troughplate_15000uL_Vb"]
    assert found(demo_lab, "tips", "10", "filter") == ["hamilton_96_tiprack_10uL_filter"]
    assert found(demo_lab, "gold") == []
    for volume in ("1.5", "1,5 mL", "1500uL"):
        assert found(demo_lab, "eppendorf", volume) == ["eppendorf_tube_1500uL_Vb"]
    assert found(demo_lab, "corning", "deep well", "2 mL") == ["cor_96_wellplate_2mL_Vb"]
    assert found(demo_lab, "nest", "reservoir", "12") == ["nest_12_troughplate_15000uL_Vb"]
    assert "biorad_384_wellplate_50uL_Vb" in found(demo_lab, "qPCR", "384")
    (rack,) = printed(demo_lab, "labware-types", "flex", "filter", "200")["types"]
    assert rack["type_id"] == "opentrons_flex_96_filtertiprack_200ul"


def test_the_demo_labs_other_robots_reuse_no_name(demo_lab):
    loaded = demo_lab.agent.list_containers(limit=200)["labware"]
    places = [each["address"].split("/") for each in loaded if each["kind"] != "head"]
    counts = Counter(name for _, name in places)
    for robot in ("prep-sim", "flex-sim"):
        assert {counts[name] for device_id, name in places if device_id == robot} == {1}


def test_a_list_of_moves_given_as_pairs_is_told_the_way_to_give_it(demo_lab):
    done = cli(demo_lab, "run", "prep-sim", "transfer_many", "moves.source=plate", "--check")
    assert done.returncode == 2
    assert """--args '{"moves": [{"source": "plate"}]}'""" in done.stderr
