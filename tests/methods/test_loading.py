"""A rehearsal's loading list, above all while the lab is short of something."""

from tests.methods.demo import NOTE
from tests.support.command import cli

TROUGH = "hamilton_1_trough_60mL_Vb"


def check(demo, *steps):
    forecast = demo.data("check_plan", plan={"name": "loading", "steps": steps})
    return forecast, {each["address"]: each for each in forecast["loading"] or ()}


def fill(source, wells, volume_ul, target="assay_plate", **more):
    move = {"source": source, "source_well": "A1", "target": target, "target_well": wells}
    arguments = {"moves": [move | {"volume": volume_ul}], **more}
    return {"device_id": "star-sim", "capability_id": "liquid_handler.transfer_many"} | {
        "arguments": arguments
    }


def state(demo, **wells):
    items = [{"container_id": address, **contents} for address, contents in wells.items()]
    demo.operate("set_container", items=items, note=NOTE)


def test_a_step_that_is_refused_for_a_short_trough_is_still_counted(demo):
    state(demo, **{"star-sim/enzyme": {"volume_ul": 1500}})
    steps = (fill("enzyme", "A1:H1", 100), fill("enzyme", "A2:H3", 100), fill("enzyme", "A4", 50))
    forecast, loading = check(demo, *steps)
    assert [problem["step_id"] for problem in forecast["problems"]] == ["2"]
    dead_ul = demo.data("get_container", container_id="star-sim/enzyme")["dead_ul"]
    need_ul = 24 * 100 + 50 + dead_ul
    wells = {"wells": "A1", "volume_ul": need_ul, "short_ul": need_ul - 1500, "samples": ["enzyme"]}
    assert loading["star-sim/enzyme"] == {
        "address": "star-sim/enzyme",
        "site": "reagents-1",
        "type": TROUGH,
        "contents": [wells],
    }
    assert loading["star-sim/tip_rack"]["tips"] == 25
    assert loading["star-sim/assay_plate"].keys() == {"address", "site", "type"}

    state(demo, **{"star-sim/enzyme": {"volume_ul": need_ul - 1}})
    assert not check(demo, *steps)[0]["ok"]
    state(demo, **{"star-sim/enzyme": {"volume_ul": need_ul}})
    assert check(demo, *steps)[0]["ok"]


def test_an_empty_deck_gets_the_list_that_a_full_one_does(demo):
    steps = demo.plan_of("bead_cleanup")["steps"]
    full = check(demo, *steps)[0]["loading"]
    racks = [f"prep-sim/tips_50_{number}" for number in (1, 2, 3, 4)]
    racks += [f"prep-sim/tips_300_{number}" for number in range(1, 11)]
    state(
        demo,
        **{item["address"]: {"volume_ul": 0, "samples": []} for item in full if "contents" in item},
        **{address: {"tip": False} for address in [*racks, "prep-sim/tips_10"]},
    )
    forecast, loading = check(demo, *steps)
    assert not forecast["ok"]
    for item in (each for each in full if "contents" in each):
        (wells,) = item["contents"]
        lacking = {"wells": wells["wells"], "short_ul": wells["volume_ul"], "samples": []}
        assert loading[item["address"]]["contents"] == [lacking | {"volume_ul": wells["volume_ul"]}]
    assert sum(each.get("short_tips", 0) for each in loading.values()) == 384
    shown = cli(demo.lab, "method", "bead_cleanup", "--example", "--check").stdout
    assert "54000 uL in A1: ADD 54000 uL" in shown
    assert "96 tips: ADD 96" in shown


def test_the_preview_of_96_samples_starts_at_a1_and_cuts_their_waste_short(demo):
    shown = cli(demo.lab, "method", "bead_cleanup", "--example", "--check").stdout.splitlines()
    after = shown[shown.index("Afterwards:") :]
    assert "A1: 40 uL of dna-101" in next(line for line in after if "eluate_plate" in line)
    (waste,) = (line for line in after if "liquid_waste" in line)
    assert (waste.count("dna-"), "more samples" in waste) == (12, True)


def test_a_need_beyond_what_labware_holds_asks_for_a_refill(demo):
    plates = ("assay_plate", "dest_plate", "normalised_plate")
    steps = [fill("reservoir", "A1:H12", 300, p, reuse_tips="same_source") for p in plates]
    _, loading = check(demo, *steps)
    assert loading["star-sim/reservoir"]["refill"]
    assert loading["star-sim/reservoir"]["contents"][0]["volume_ul"] > 3 * 96 * 300

    refill = {
        "manual": "Refill it.",
        "set": {"container_id": "star-sim/reservoir", "volume_ul": 6e4},
    }
    forecast, loading = check(demo, steps[0], refill, *steps[1:])
    assert forecast["ok"]
    assert loading["star-sim/reservoir"]["contents"][0]["short_ul"] == 0


def test_there_is_no_list_while_a_step_is_refused_for_another_reason(demo):
    onward = fill("curve_plate", "A1", 50)
    forecast, _ = check(demo, fill("no_such_trough", "A1", 100, "curve_plate"), onward)
    assert (forecast["problem_count"], forecast["loading"]) == (2, None)
