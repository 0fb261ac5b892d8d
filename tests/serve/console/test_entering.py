"""What the console says about pasted cells, corrections and worklists, without a browser."""

import re
from html import unescape

import pytest

from benchgate.model.sheets.pasted import has_headings
from benchgate.serve.console.pages.labware import HISTORY_PAGE
from benchgate.serve.console.wording import glimpse, shortened
from tests.serve.console.busy import PLATE, SCRIPT, STAR, columns
from tests.serve.console.plain import words
from tests.support.labs import LiveLab

LAB = f"""
[labware_types.uv96]
kind = "plate"
rows = 8
columns = 12
capacity_ul = 340
material = "UV-transparent COC"
{STAR}
{STAR.replace("star-sim", "other")}
[devices.store]
driver = "demo-dispenser"
mode = "mock"
"""
NO_WELLS = "Sample\tVolume\tConc\n" + "".join(f"S{n}\t120\t50.5\n" for n in range(1, 25))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("entering") / "lab", LAB)
    yield lab
    lab.end()


@pytest.fixture
def plate(lab):
    item = {"device_id": "store", "name": "morning", "type": PLATE, "replace": True}
    return lab.operator.load_labware([item])["labware"][-1]["container_id"]


def paste(web, plate, text, cells="Sample", corner="A1"):
    data = {"container_id": plate, "pasted": text, "cells": cells, "corner": corner}
    return web.post("/sheet/check", data=data)


@pytest.mark.parametrize("cells", ["Sample", ""])
def test_a_list_with_no_wells_has_one_problem(web, plate, cells):
    [problem] = re.findall("<li>(.*?)</li>", paste(web, plate, NO_WELLS, cells).text)
    assert problem.startswith("The table has no column of wells. Add one headed Well")


def test_headings_are_told_from_the_names_of_samples():
    lists = [NO_WELLS, "Sample\na\nb", "Sample ID\tLot\na\t7", "Lot\tName\tVolume (uL)\n7\ta\t5"]
    blocks = ["Sample 1\tSample 2\nx\ty", "sample\tblank\nsample\tblank", "a\tb\nc\td", "5\t6", ""]
    assert [text for text in lists + blocks if has_headings(text)] == lists


def test_problems_of_a_block_cite_the_rows_that_were_pasted(web, plate):
    said = words(paste(web, plate, "5\t5\t5\n5\t5\tlots\n", "Volume (uL)", "C4"))
    assert re.findall(r"[Rr]ow \d+[^,:]*", said) == ["Row 2 (well D6)"]
    said = words(paste(web, plate, NO_WELLS.partition("\n")[2]))
    assert "row 9 of the cells runs off the plate, which ends at H12" in said


def test_what_a_correction_leaves_blank_stays_and_the_history_has_what_changed(lab, web, plate):
    def correct(wells, **fields):
        fields |= {"in_wells": wells, "expected_revision": get(plate)["revision"]}
        data = {f"items/0/{name}": text for name, text in fields.items()}
        return web.post(f"/labware/{plate}/correct", data=data | {"note": "Looked."})

    def held(well):
        [sample] = get(f"{plate}/{well}")["samples"]
        return [sample.get(key) for key in ("sample_id", "concentration", "unit", "attributes")]

    get, lot = lab.agent.get_container, {"lot": "7"}
    wells = {
        "A1": {
            "samples": [{"sample_id": "a", "concentration": 5, "unit": "mM", "attributes": lot}]
        },
        "B1": {"sample": "b", "concentration": 6, "unit": "nM"},
        "C1": {"samples": [{"sample_id": "a"}, {"sample_id": "b"}]},
    }
    wells = {name: each | {"volume_ul": 50} for name, each in wells.items()}
    lab.operator.set_container(container_id=plate, wells=wells, note="Plated.")
    correct("A1:B1", concentration="9")
    assert (held("A1"), held("B1")) == (["a", 9, "mM", lot], ["b", 9, "nM", None])
    correct("B1", unit="uM")
    assert held("B1") == ["b", 9, "uM", None]
    assert "C1 does not hold just one sample" in correct("A1:C1", concentration="1").text
    assert "needs a `unit`" in correct("A1", sample="acid", concentration="1").text
    assert held("A1") == ["a", 9, "mM", lot]
    history = words(web.get(f"/labware/{plate}"))
    assert "to 50 µL of b 9 nM (was 50 µL of b 6 nM)" in history
    assert "to 50 µL of b 9 uM (was 50 µL of b 9 nM)" in history


def test_a_worklist_has_no_robot_until_one_is_chosen_and_asks_for_a_unit_once(web):
    page = web.get("/worklist").text
    assert re.findall('<option value="(.*?)"', page)[:3] == ["", "star-sim", "other"]
    data, file = {"device_id": "star-sim"}, "source,source_well,target,target_well,volume\n"
    files = {"file": ("picks.csv", f"{file}source_plate,A1,dest_plate,A1,20\n")}
    preview = web.post("/worklist/check", data=data, files=files).text
    assert (page + preview).count("<span>Unit of volume") == 1


def test_types_are_offered_in_words_with_those_in_use_first(web):
    page = web.get("/deck/store").text
    groups = dict(re.findall('<optgroup label="(.*?)">(.*?)</optgroup>', page, re.DOTALL))
    assert next(iter(groups)) == "In use in this lab"
    assert f"96-well plate, 360 µL, flat bottom ({PLATE})" in groups["In use in this lab"]
    assert "96-well plate, 340 µL, UV-transparent COC (uv96)" in groups["96-well plates"]


def test_moves_and_long_names_are_shortened_to_what_tells_them_apart():
    move = {"source": "stock", "target": "plate", "target_well": "A1:H1", "volume": 12.5}
    assert glimpse({"moves": [move] * 3}) == "12.5 µL from stock to plate A1:H1, and 2 more"
    assert glimpse({"hold_s": 5, "rate_ul_s": 2}) == "hold: 5 s · rate ul s: 2"
    assert [shortened(f"tips_300_filter_{n}", 9) for n in (1, 2)] == ["tips…er_1", "tips…er_2"]


def test_a_history_gives_its_total(lab, web, plate):
    for volume in range(1, 21):
        well = f"{plate}/{'A1' if volume <= 17 else 'B1'}"
        lab.operator.set_container(container_id=well, volume_ul=volume, sample="Often", note="Yes.")
    for path, asked, total in (
        (f"/labware/{plate}", {"container_id": plate}, 21),
        (f"/labware/{plate}?well=A1", {"container_id": f"{plate}/A1"}, 18),
        (f"/labware/{plate}?well=B1", {"container_id": f"{plate}/B1"}, 4),
        ("/samples?name=Often", {"sample_id": "Often"}, 20),
    ):
        assert len(lab.agent.trace_sample(**asked, limit=100)["history"]) == total
        first = web.get(path)
        assert f"{total} events in all" in words(first)
        if total > HISTORY_PAGE:
            older = re.search(r'href="([^"]+)">Older', first.text)
            second = web.get(path.partition("?")[0] + unescape(older[1]))
            assert f"{total} events in all" in words(second)


def test_a_sheet_says_that_it_has_more_problems_than_are_listed(web, plate):
    text = "Well\tVolume (uL)\n" + "".join(f"Z{n}\t5\n" for n in range(1, 131))
    assert "Only the first 100 problems are listed" in paste(web, plate, text, "").json()["html"]


def test_a_method_takes_its_plates_in_rows(web):
    form = web.get("/methods/elisa").text
    assert "JSON" not in form
    assert 'name="arguments/plates/0/value"' in form
    blank = {"arguments/plates/0/name": "", "arguments/plates/0/value": ""}
    problems = web.post("/methods/elisa/check", data=blank).json()["problems"]
    assert {p["message"] for p in problems if p["where"] == "plates"} == {"Give at least 1."}


def test_what_blocks_a_preview_has_a_link_and_no_command(lab, web):
    lab.write("protocols/copy.py", SCRIPT)
    lab.operator.emergency_stop("other")
    move = {"source": "source_plate", "source_well": "A1", "target": "dest_plate"}
    move |= {"target_well": "A1", "volume": "5"}
    dry_run = {f"arguments/moves/0/{name}": text for name, text in move.items()} | {
        "capability_id": "liquid_handler.transfer_many",
        "revision": lab.agent.describe_device("other")["descriptor_revision"],
    }
    for path, data in (
        ("/devices/other/check", dry_run),
        ("/worklist/check", {"device_id": "other"}),
        ("/protocol/check", {"device_id": "other", "name": "copy"}),
    ):
        html = web.post(path, data=data, files={"file": ("a.csv", columns(1))}).json()["html"]
        assert "Only an operator can lift it." in html
        assert 'href="/devices/other"' in html
    lab.operator.reset_device("other")


def test_pasted_volumes_are_shown_with_the_samples_that_stay(lab, web, plate):
    sample = {"sample_id": "ctrl-1", "concentration": 5, "unit": "nM"}
    lab.operator.set_container(
        container_id=f"{plate}/A1", volume_ul=80, samples=[sample], note="Filled."
    )
    said = words(paste(web, plate, "70", "Volume (uL)"))
    assert "80 µL of ctrl-1 5 nM70 µL of ctrl-1 5 nM" in said
