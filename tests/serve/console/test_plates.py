"""Filling, correcting and finding plates, and their readings and files, in a real browser."""

import csv
import json
import re
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from tests.serve.console.browser import press
from tests.serve.console.busy import CAMERA, PLATE, STAR
from tests.support.labs import LiveLab, request, until

pytestmark = pytest.mark.browser

LAB = f"""
[labware_types.vat]
kind = "trough"
capacity_ul = 5000

[labware_types.chip]
kind = "plate"
rows = 32
columns = 48
capacity_ul = 10
{STAR.replace("pace = 0.02", "")}
[devices.store]
driver = "demo-dispenser"
mode = "mock"

[devices.heater]
driver = "demo-heater"
mode = "mock"

[devices.camera]
driver = "camera:Camera"
mode = "mock"

[devices.cycler]
driver = "plr-thermocycler"
mode = "mock"

[devices.reader]
driver = "plr-plate-reader"
mode = "mock"
limits.read_absorbance.wavelength_nm = {{ min = 220, max = 1000 }}
settings.speed = 1000
settings.absorbers = [
    {{ samples = "dna-*", unit = "ng/uL", peak_nm = 260, width_nm = 18, au_per_cm = 0.02 }},
]
"""

READ = request("reader", "plate_reader.read_absorbance", wavelength_nm=260)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LiveLab(tmp_path_factory.mktemp("plates") / "lab", LAB, {"camera.py": CAMERA})
    yield lab
    lab.end()


def load(lab, name, device_id="store", kind=PLATE, **contents):
    item = {"device_id": device_id, "name": name, "type": kind, "replace": True, **contents}
    return lab.operator.load_labware([item])["labware"][-1]["container_id"]


def held(lab, container_id):
    well = lab.agent.get_container(container_id)
    return well["volume_ul"], *((s["sample_id"], s.get("concentration")) for s in well["samples"])


def well(page, name):
    return page.locator(f"#map [data-well={name}]")


def correct(page, **fields):
    press(page, "Correct…")
    for name, text in fields.items():
        page.locator(f"[name='items/0/{name}']").fill(text)
    page.get_by_label("How you know").fill("I looked.")
    press(page, "Record it")


def saved(page, link):
    with page.expect_download() as saving:
        page.get_by_role("link", name=link).click()
    return saving.value.path()


def read(lab):
    return lab.agent.run("reader", READ["capability_id"], READ["arguments"])["run_id"]


def assay(lab):
    """Standards in the first column, a blank, and two unknowns of 15 and 30 ng/uL."""
    wells = {
        f"{row}1": {"sample": f"dna-std{n}", "concentration": 10 * n, "unit": "ng/uL"}
        for n, row in enumerate("ABCDE", 1)
    }
    for name, sample, hidden in (("A2", "dna-u1", 15), ("B2", "dna-u2", 30)):
        wells[name] = {"sample": sample, "simulated_concentration": hidden, "unit": "ng/uL"}
    wells["H1"] = {"sample": "water"}
    wells = {name: each | {"volume_ul": 200} for name, each in wells.items()}
    return load(lab, "assay", "reader", barcode="P-77", wells=wells)


def test_a_trough_that_is_given_its_own_samples_name_keeps_its_concentration(lab, new_page):
    vat = load(lab, "vat", kind="vat", volume_ul=900, sample="salt", concentration=5, unit="mM")
    page = new_page(lab, path=f"/labware/{vat}?well=A1")
    correct(page, volume_ul="800", sample="salt")
    expect(page.locator("#holds")).to_have_text("800 µL of salt 5 mM.")
    correct(page, sample="salt", concentration="7", unit="mM")
    expect(page.locator("#holds")).to_have_text("800 µL of salt 7 mM.")
    correct(page, sample="sugar")
    expect(page.locator("#holds")).to_have_text("800 µL of sugar (traces of salt).")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"expected_revision": None}, "say which wells"),
        ({"in_wells": "A1"}, "has changed since"),
        ({"in_wells": "A1", "expected_revision": "0"}, "has changed since"),
        ({"in_wells": "Z9", "expected_revision": None}, "not a well or a range"),
    ],
)
def test_a_correction_without_its_wells_or_its_revision_is_refused(lab, web, fields, words):
    plate = load(lab, "bound", volume_ul=50)
    now = lab.agent.get_container(plate)["revision"]
    data = {f"items/0/{name}": text or now for name, text in (fields | {"volume_ul": "5"}).items()}
    assert words in web.post(f"/labware/{plate}/correct", data=data | {"note": "Hm."}).text
    assert lab.agent.get_container(plate)["volume_ul"] == 96 * 50


def test_wells_are_selected_on_the_map_and_only_those_are_corrected(lab, new_page):
    plate = load(lab, "picked")
    page = new_page(lab, path=f"/labware/{plate}")
    said = page.locator("#selecting > output")
    well(page, "A1").drag_to(well(page, "B3"))
    well(page, "D5").click(modifiers=["Control"])
    press(page, "Column 12")
    expect(said).to_have_text("15 wells selected: A1:B3, D5, A12:H12")
    lab.operator.set_container(container_id=f"{plate}/H1", volume_ul=1, note="Meanwhile.")
    expect(page.locator(".history")).to_contain_text("Meanwhile.")
    expect(page.locator("[data-selected]")).to_have_count(15)
    correct(page, volume_ul="20", sample="dye", concentration="2", unit="uM")
    expect(page.locator("#contents > h2")).to_contain_text("16 wells")
    assert [held(lab, f"{plate}/{w}") for w in ("B3", "C3")] == [(20, ("dye", 2)), (0,)]

    well(page, "A1").focus()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#history h2")).to_contain_text("Well A2")
    expect(well(page, "A2")).to_be_focused()
    for key in ("Shift+ArrowDown", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(said).to_have_text("4 wells selected: A2:B3")


def test_a_sheets_columns_are_assigned_and_only_what_was_previewed_is_recorded(lab, new_page):
    plate = load(lab, "sheeted")
    page = new_page(lab, path=f"/labware/{plate}")
    page.get_by_role("link", name="Paste or upload a sheet").click()
    text = b"Well,Accession,Qty,Lot,Patient\nA1,s-1,10,L7,Ann\nB1,s-2,12,L8,Bo\n"
    page.get_by_label("Upload a file").set_input_files(
        {"name": "lims.csv", "mimeType": "text/csv", "buffer": text}
    )
    press(page, "Preview")
    for label, choice in {
        "What Accession is": "sample",
        "What Qty is": "volume",
        "What Patient is": "ignore",
        "Unit of volume": "uL",
    }.items():
        expect(page.locator(".answer")).not_to_contain_text("`")
        with page.expect_response("**/sheet/check"):
            page.get_by_role("combobox", name=label).select_option(choice)
        expect(page.locator("#sheet[aria-busy]")).to_have_count(0)
    expect(page.locator(".changes")).to_contain_text("12 µL of s-2 · Lot: L8")

    lab.operator.set_container(container_id=f"{plate}/A1", volume_ul=3, note="Meanwhile.")
    press(page, "Record 2 wells")
    expect(page.locator(".answer")).to_contain_text("has changed since the preview")
    assert held(lab, f"{plate}/B1") == (0,)
    press(page, "Record 2 wells")
    well(page, "B1").click()
    expect(page.locator("#samples")).to_contain_text(
        re.compile(r"s-2\s+Phase\s*dissolved\s+Lot\s*L8")
    )
    expect(page.locator("main")).not_to_contain_text("Patient")


def test_cells_are_pasted_at_the_selected_well(lab, new_page):
    plate = load(lab, "pasted", volume_ul=30)
    page = new_page(lab, path=f"/labware/{plate}?well=C4")
    page.evaluate("""() => {
        const clipboardData = new DataTransfer();
        clipboardData.setData("text/plain", "p1\\tp2\\n\\tp,4\\n");
        document.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    }""")
    press(page, "Record 3 wells")
    expect(well(page, "D5")).to_have_accessible_name("D5: 30 µL of p,4")
    assert [held(lab, f"{plate}/{w}") for w in ("C4", "D4")] == [(30, ("p1", None)), (30,)]


def test_a_sample_has_its_total_and_a_way_to_every_well(lab, new_page):
    for name, wells in (("many", "A1:H12"), ("more", "A1:F9")):
        load(lab, name, wells={wells: {"volume_ul": 5, "sample": "everywhere"}})
    page = new_page(lab, path="/samples?name=everywhere")
    expect(page.locator("#now h2")).to_have_text("It is in 150 wells")
    found, cursor = set(), None
    while not found or cursor:
        some = lab.agent.locate_sample("everywhere", 48, cursor)
        found |= {each["address"] for each in some["locations"]}
        cursor = some["next_cursor"]
    assert len(found) == 150
    page.get_by_role("link", name="More wells").click()
    expect(page.locator("#now dt")).to_have_count(48)


def test_a_pool_leads_to_all_its_sources_and_a_well_omits_work_on_other_wells(lab, new_page):
    names = [f"{row}{column}" for column in range(1, 5) for row in "ABCDEFGH"][:26]
    wells = {name: {"volume_ul": 50, "sample": f"lib-{name}"} for name in names}
    source = load(lab, "source_plate", "star-sim", wells=wells)
    target = load(lab, "dest_plate", "star-sim")
    for sources, into in (("A1:H3", "A1"), ("A4", "H12")):
        move = {"source": "source_plate", "target": "dest_plate", "volume": 5}
        moves = [move | {"source_well": sources, "target_well": into}]
        last = lab.agent.run("star-sim", "liquid_handler.transfer_many", {"moves": moves})
    page = new_page(lab, path=f"/labware/{target}?well=A1")
    expect(page.locator("#history")).not_to_contain_text(last["run_id"][:8])
    page.get_by_text("Further upstream: the nearest").click()
    page.get_by_role("link", name="Show more").click()
    for name in names[:24]:
        expect(page.locator("#upstream")).to_contain_text(f"lib-{name}")
    page = new_page(lab, path=f"/labware/{source}?well=A4")
    expect(page.locator(".history li", has_text="Used")).to_have_count(1)
    expect(page.locator("#legend a")).to_have_count(26)


def test_a_barcode_is_corrected_and_scanned_and_its_plate_returns_under_another_name(lab, new_page):
    plate = load(lab, "twin", barcode="WRONG", volume_ul=5, sample="Needle-9")
    page = new_page(lab, path=f"/labware/{plate}")
    press(page, "Lid and barcode…")
    page.locator("[name='items/0/barcode']").fill("BC-1234")
    page.get_by_label("Why").fill("Misread.")
    press(page, "Record them")
    expect(page.locator("main > header")).to_contain_text("barcode BC-1234")
    load(lab, "twin")

    page = new_page(lab, path="/deck")
    expect(page.locator("#gone tr", has_text="BC-1234")).to_contain_text(
        re.compile(r"twin.*unloaded at \d", re.DOTALL)
    )
    page.get_by_role("button", name="Refill tips…").focus()
    page.keyboard.type("BC-1234\n")
    press(page, "Put back…")
    offered = page.get_by_label("Where").locator("option").all_inner_texts()
    assert {"store", "star-sim, at plates-3"} <= set(offered)
    assert not {"heater", "star-sim, at plates-1", "star-sim, at tips-3"} & set(offered)
    page.get_by_label("Where").select_option("store/")
    page.get_by_label("New name").fill("old twin")
    press(page, "It is there")
    expect(page.locator("h1")).to_contain_text("old twin")

    page = new_page(lab, path="/find?q=needle")
    page.get_by_role("link", name="Needle-9").click()
    expect(page.locator("#now")).to_contain_text("old twin on store: A1:H12")


def test_a_lid_is_named_in_english(lab, new_page):
    load(lab, "capped", kind="container.vial.example", lid="closed")
    tile = new_page(lab, path="/deck").locator(".tile", has_text="capped")
    expect(tile.locator(".flags")).to_have_text("lid closed")


def test_a_plates_reading_outlasts_later_runs_and_its_csv_names_the_samples(lab, new_page):
    plate = assay(lab)
    run_id = read(lab)
    lab.agent.quantify(run_id=run_id, samples="dna-u*", standards="dna-std*", blanks="H1")
    lab.operator.move_labware(container_id=plate, device_id="star-sim")
    move = {"source": plate, "source_well": "H1", "target": plate, "target_well": "H2", "volume": 1}
    for _ in range(26):
        lab.agent.run("star-sim", "liquid_handler.transfer_many", {"moves": [move]})
    page = new_page(lab, path=f"/labware/{plate}?well=B2")
    expect(page.locator(".heat td[title]")).to_have_count(8)
    expect(page.locator(".chart .standard")).to_have_count(5)
    expect(page.locator("#samples")).to_contain_text(re.compile(r"Measured\s*(29|30)"))
    # 15 and 30 ng/uL lie half way between the first two standards, and on the third.
    across = {
        each.text_content().split()[0]: float(each.get_attribute("d")[1:].split()[0])
        for each in page.locator(".chart .point").all()
    }
    assert across["dna-u1"] == pytest.approx((across["dna-std1"] + across["dna-std2"]) / 2, abs=5)
    assert across["dna-u2"] == pytest.approx(across["dna-std3"], abs=5)
    rows = csv.DictReader(saved(page, "Download CSV").read_text("utf-8-sig").splitlines())
    row = next(row for row in rows if row["well"] == "B2")
    assert (row["plate_name"], row["barcode"], row["samples"]) == ("assay", "P-77", '["dna-u2"]')
    lab.operator.unload_labware(container_id=plate)


def test_a_plan_has_its_readings_as_a_series_and_its_record_as_a_file(lab, new_page):
    assay(lab)
    steps = [READ, READ, READ, request("camera", "camera.snap")]
    plan = lab.agent.submit_plan({"name": "Growth", "steps": steps}, wait_s=25)
    page = new_page(lab, path=f"/plans/{plan['plan_id']}")
    with ZipFile(saved(page, "Export the experiment")) as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    assert json.loads(files["plan.json"])["name"] == "Growth"
    assert files["notes.html"] == b"<p>Notes</p>" * 50_000
    expect(page.locator("#readings")).to_contain_text("3 readings")
    page.get_by_role("link", name="Over time").click()
    expect(page.locator(".chart .line")).to_have_count(8)
    assert page.locator(".chart .line").first.get_attribute("d").count("L") == 2
    lab.operator.unload_labware(container_id="reader")


def test_a_runs_pictures_are_shown_and_its_other_files_are_only_saved(lab, new_page):
    run_id = lab.agent.run("camera", "camera.snap", {})["run_id"]
    page = new_page(lab, path=f"/runs/{run_id}")
    expect(page.locator("#attachments img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#result")).to_have_count(0)
    assert saved(page, "notes.html").read_bytes() == b"<p>Notes</p>" * 50_000
    headers = page.request.get(f"{page.url}/attachments/notes.html").headers
    assert headers["content-type"] == "application/octet-stream"


def test_a_thermocyclers_temperatures_are_plotted(lab, new_page):
    page = new_page(lab, path="/devices/cycler")
    reading = lambda: lab.agent.run("cycler", "thermocycler.read_temperatures", {})  # noqa: E731
    until(lambda: reading() and lab.agent.list_observations("cycler")["observations"][1:])
    expect(page.locator(".plot", has_text="block")).to_be_visible()


def test_volumes_stay_inside_their_wells_on_a_phone(lab, new_page):
    page = new_page(lab, path=f"/labware/{load(lab, 'small', volume_ul=0.125, sample='dye')}")
    page.set_viewport_size({"width": 360, "height": 720})
    assert well(page, "A1").evaluate("well => well.scrollWidth <= well.clientWidth")
    assert page.locator(".scrolls").evaluate("map => map.scrollWidth <= map.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_reading_that_takes_several_pages_is_shown_whole(lab, new_page):
    wells = {
        f"{row}{column}": {
            "volume_ul": 20,
            "samples": [{"sample_id": f"{row}{column}-{n}"} for n in range(9)],
        }
        for row in "ABCDEFGHIJKLMNOP"
        for column in range(1, 25)
    }
    load(lab, "dense", "reader", "biorad_384_wellplate_50uL_Vb", wells=wells)
    run_id = read(lab)
    assert lab.agent.get_readings(run_id=run_id)["next_cursor"]
    expect(new_page(lab, path=f"/runs/{run_id}").locator(".heat td[title]")).to_have_count(384)
    lab.operator.unload_labware(container_id="reader")


def test_a_correction_of_some_spots_leaves_the_other_tips(lab):
    rack = "star-sim/tip_rack_2"
    lab.operator.set_container(container_id=rack, in_wells="A1:B1", tip=False, note="Gone.")
    assert [lab.agent.get_container(f"{rack}/{w}")["tip"] for w in ("B1", "C1")] == [False, True]


def test_odd_queries_and_sheets_get_an_answer_in_words(lab, web):
    plate = load(lab, "odd", volume_ul=9, sample="<b>x")
    paths = [
        *(f"/labware/{plate}?{query}" for query in ("well=Z9", "entries=²", "readings=99")),
        *("/find", "/find?q=%00&go=1", "/find?q=x&samples=no", "/readings", "/sheet?labware=no"),
        *(f"/readings?container_id={plate}&wells=?", "/samples?name=<b>x&wells=9999"),
        *("/plans/no/export", "/runs/no/attachments/a.png", "/runs/no/readings.csv"),
    ]
    sheets = {
        "Plate,Well,Volume (uL)\nElsewhere,A1,5": "Choose the labware that it means.",
        "Plate,Well,Sample,Conc\nodd,A1,s,5": "Fill in the unit of concentration.",
        'Plate,Well,Sample\nodd,A1,"<b>y': "Check its quotes",
        "Plate,Well,Volume (uL)\nodd,A1,9": "already say all",
        "odd,1,2\nA,<b>y,z\nB,,z": "Record 3 wells",
        " ": "choose a file",
    }
    assert [p for p in paths if web.get(p, follow_redirects=True).status_code >= 500] == []
    for text, words in sheets.items():
        reply = web.post("/sheet/check", data={"pasted": text}).text
        assert words in reply
        assert not re.search("`|<b>[xy]", reply)
