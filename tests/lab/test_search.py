"""Finding a capability of the demo lab by words."""

import pytest

from tests.support.wire import http


@pytest.mark.parametrize(
    ("query", "action"),
    [
        ("move a plate to the reader", "move_plate"),
        ("carry the assay plate to the centrifuge", "move_plate"),
        ("seal the plate before the thermocycler", "seal"),
        ("remove the seal from a plate", "peel"),
        ("heat plate", "set_temperature"),
        ("how hot is the incubator", "read_temperature"),
        ("turn off the heater", "switch_off"),
        ("I want to measure fluorescence", "read_fluorescence"),
        ("lumin", "read_luminescence"),
        ("topping up vials", "dispense"),
        ("加液", "dispense"),
    ],
)
def test_what_is_to_be_done_counts_for_more_than_where(demo_lab, query, action):
    best = demo_lab.agent.search_capabilities(query)["capabilities"][0]
    assert best["capability_id"].endswith(f".{action}")


def test_a_query_is_only_words_and_an_empty_one_finds_everything(demo_lab):
    def total(query):
        return demo_lab.agent.search_capabilities(query)["total"]

    assert total('"zzz" NEAR( *') == 0 < total("plate") < total("")


def test_a_bundled_capabilitys_summary_is_one_whole_line(demo_lab):
    found = demo_lab.agent.search_capabilities("star-sim", limit=50)["capabilities"]
    assert found
    assert [m["summary"] for m in found if "\n" in m["summary"] or "..." in m["summary"]] == []


def test_an_mcp_agent_goes_from_words_to_a_capabilitys_conditions(demo_lab):
    with http(demo_lab, "mcp") as mcp:
        best = mcp.data("search_capabilities", query="add liquid to a vial")["capabilities"][0]
        wanted = {"device_id": best["device_ids"][0], "capability_id": best["capability_id"]}
        found = mcp.data("describe_capability", **wanted)
    assert "The lid of target is 无盖." in found["conditions"]
