"""Where the charts put things, and how pasted cells are read. No browser is needed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate.model.readings.curves import Logistic
from benchgate.model.readings.quantify import Quantify
from benchgate.model.readings.results import (
    Blanks,
    Fit,
    Level,
    Quantification,
    SampleResult,
    WellResult,
)
from benchgate.model.sheets.pasted import head_of, with_wells
from benchgate.model.sheets.sheet import SampleSheet
from benchgate.serve.console.curves import LEFT, RIGHT, Axis, Chart, series_chart, standard_curve
from tests.model.readings.test_analysis import DILUTIONS, ELISA, assay, elisa, findings
from tests.support.labs import refused


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=5))
def test_an_axis_has_room_for_any_values_and_few_ticks(values):
    axis = Axis(values, LEFT, RIGHT)
    assert all(LEFT <= axis.at(value) <= RIGHT for value in values)
    assert 2 <= len(axis.ticks) <= 8


def test_a_series_has_a_gap_where_the_reader_gave_no_value():
    chart = series_chart({"A1": [(0, 0), (300, 1), (600, None), (900, 0.5)]})
    assert chart.x_label == "time, min"
    assert chart.lines["A1"] == "M46.0 200.0h0L166.7 10.0M408.0 105.0h0"


def test_a_logistic_curve_is_on_a_log_axis_without_its_flagged_unknowns():
    curve = Logistic(zero=0, limit=2, ec50=10, hill=1)
    wells = {"B1": WellResult(10), "B2": WellResult(flag="above_range")}
    result = Quantification(
        **dict.fromkeys(("run_id", "container_id", "at", "by", "unit"), "x"),
        simulated=True,
        asked=Quantify(samples="s", standards="std"),
        blanks=Blanks("H1", [], 0),
        fit=Fit(curve, "pg", 1, [Level("A1", "std", x, curve.y_at(x)) for x in (1, 100)]),
        samples={"s": SampleResult(wells=wells)},
    )
    chart = standard_curve(result, {"B1": 1, "B2": 1.99})
    assert [words for _, words in chart.x.ticks] == ["1", "10", "100"]
    assert [each.x for each in chart.points if each.style == "found"] == [(LEFT + RIGHT) / 2]


@pytest.mark.parametrize("most", [1e5, 1e9, 3e14])
def test_a_chart_has_room_for_its_longest_labels(most):
    x, y = Axis([1000, most], LEFT, RIGHT, log=True), Axis([0, most], 200, 10)
    chart = Chart(x, y, "", {})
    assert chart.right >= RIGHT + 2.9 * len(x.ticks[-1][1])  # A digit is up to 5.8 wide.
    assert chart.left + 12 <= 41 - 5.8 * len(y.ticks[-1][1])


def test_an_elisa_is_drawn_in_concentrations():
    true = Logistic(0.05, 3, 400, 1.1)
    there = DILUTIONS | {"H1": 0, "A2": 240, "A3": 60, "B2": 1500}
    values = {name: true.y_at(each) for name, each in there.items()}
    result = Quantification(
        **dict.fromkeys(("run_id", "container_id", "at", "by"), "x"),
        simulated=True,
        asked=Quantify(**ELISA),
        unit="pg/mL",
        **findings(assay(elisa(), **ELISA), values)._asdict(),
    )
    chart = standard_curve(result, values)
    assert (chart.x_label, chart.x.ticks[-1][1]) == ("pg/mL", "1000")
    drawn = {each.words.partition(":")[0][-2:]: each.x for each in chart.points}
    expected = {name: chart.x.at(there[name]) for name in drawn}
    assert {"A1", "A2", "A3"} < drawn.keys()
    assert drawn == pytest.approx(expected, abs=0.11)


def test_pasted_cells_keep_their_places_past_empty_cells_and_rows():
    assert with_wells('\ta\r\n\r\nb\t5" c\r\n', "Sample", " z02 ", 32, 48).text == (
        'Well\tSample\nZ3\t"a"\nAB2\t"b"\nAB3\t"5"" c"\n'
    )


@pytest.mark.parametrize("corner", ["", "A0", "A1:B2", "ZZ1"])
def test_pasted_cells_need_one_well_to_start_at(corner):
    with refused("invalid_arguments", "one well"):
        with_wells("a", "Sample", corner, 8, 12)


def test_a_list_has_columns_to_assign_and_a_plate_map_has_none():
    listed = head_of(SampleSheet(text="Monday\n\nWell;Lot\nA1;7\nA2\n"))
    assert listed == [("Well", "well", ["A1", "A2"]), ("Lot", None, ["7", ""])]
    assert head_of(SampleSheet(text="Sample,1,2\nA,s1,s2\nB,s3,\n")) == []
