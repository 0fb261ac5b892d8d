import pytest

from tests.support.labs import refused


@pytest.mark.parametrize("barcode", ["LIMS:42", "LIMS:b:42"])
def test_a_barcode_with_a_colon_is_not_taken_for_a_bench(trio, barcode):
    a, b, _ = trio
    b.operator.set_container(container_id="lw-filler/vial", barcode=barcode, note="Labelled.")
    for reference in (barcode, f"{barcode}/A1"):
        assert b.agent.get_container(reference)["address"].startswith("lw-filler/vial")
        with refused("unknown_container"):
            a.agent.get_container(reference)
    steps = [
        {"manual": "Empty it.", "set": {"container_id": f"{barcode}/A1", "volume_ul": 0}},
        {"manual": "Cap it.", "set": {"container_id": "b:lw-filler/vial", "lid": "closed"}},
    ]
    assert a.agent.check_plan({"name": "Tidy", "steps": steps})["problems"] == []
