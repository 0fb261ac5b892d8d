"""An experiment's record keeps what was commanded, what was assumed and what was measured apart."""

import json

from tests.support.records import READER, READING_ROBOT, Archive, cells, exported, pipetting

LAB = f"""{READING_ROBOT}
wells.B1 = {{ volume_ul = 20, sample = "spri", phase = "beads" }}
wells.B3 = {{ volume_ul = 10, sample = "coat", phase = "surface" }}

[devices.reader]
driver = "plr-plate-reader"
mode = "mock"
limits.read_absorbance.wavelength_nm = {{ min = 220, max = 1000 }}
settings.noise = 0
settings.speed = 1000
settings.absorbers = [
    {{ samples = "dna", unit = "ng/uL", peak_nm = 260, width_nm = 18, au_per_cm = 0.02 }},
]

[devices.reader.labware.assay]
type = "cor_96_wellplate_360uL_Fb"
wells.A1 = {{ volume_ul = 100, sample = "dna", simulated_concentration = 40, unit = "ng/uL" }}
wells.B1 = {{ volume_ul = 100, sample = "water" }}
"""
READ = {"device_id": "reader", "capability_id": "plate_reader.read_absorbance"}
STEPS = [
    pipetting(("A1", "B1", 20), ("B3", "A3", 10)),
    {"assume": {"container_id": "left/plate/B1", "samples": "d*", "phase": "beads", "yield": 0.9}},
    pipetting(("B1", "B2", 10)),
    READ | {"arguments": {"wavelength_nm": 260}},
    {"quantify": {"samples": "dna", "factor": 50, "unit": "ng/uL"}},
]


def test_assumptions_and_measurements_have_their_own_parts(new_lab, tmp_path):
    lab = new_lab(LAB, {"reader.py": READER})
    account = lab.agent.submit_plan({"name": "Bind", "steps": STEPS}, wait_s=25)
    assert account["status"] == "succeeded"
    archive = Archive(lab, account["plan_id"], tmp_path / "bind.eln")

    assumed = cells(archive.table("assumptions"), "actor", "container", "phase", "yield")
    assert assumed == [("local-agent", "left/plate/B1", "beads", "0.9")]
    (measured,) = archive.table("measurements")
    assert abs(float(measured["concentration"]) - 40) < 0.5
    assert cells([measured], "sample", "assumed_factor", "reading_run_id", "simulated") == [
        ("dna", "50", account["steps"][3]["run_id"], "True")
    ]
    assert {row["kind"] for row in archive.table("corrections")} == {"loaded", "set"}
    assert "assumed a change of phase" in archive.text("experiment/people.csv")

    after = [row for row in archive.table("plates") if row["moment"] == "after"]
    (moved,) = (row for row in after if (row["plate_name"], row["well"]) == ("plate", "B2"))
    amounts = [(each.get("phase"), each.get("amount")) for each in json.loads(moved["samples"])]
    assert amounts == [(None, None), ("beads", None), ("beads", 20 * 8 * 0.9 / 4)]
    for words in ("ASSUMED factor of 50", "dry<small>coat on the surface", "dna (measured "):
        assert words in archive.page
    assert [row["on_beads"] for row in exported(lab, "transfers")] == [False, False, True]
