"""What the drivers rely on in PyLabRobot that it does not promise. Each fails if that changes."""

import inspect
import re

import pytest

from benchgate.drivers.pylabrobot.library import plr
from tests.drivers.pylabrobot.rig import correct, star, succeeds, transfer

WIRE = "_write_and_read_command"


@pytest.fixture
def tracking():
    resources = plr("resources")
    before = resources.does_tip_tracking(), resources.does_volume_tracking()
    resources.set_tip_tracking(True)
    resources.set_volume_tracking(True)
    yield resources
    resources.set_tip_tracking(before[0])
    resources.set_volume_tracking(before[1])


def test_the_wire_method_takes_what_the_fence_and_the_twin_give_it():
    simulator = plr("liquid_handling.backends.hamilton.STAR_chatterbox").STARChatterboxBackend
    for backend in (plr("liquid_handling.backends").STARBackend, simulator):
        names = list(inspect.signature(getattr(backend, WIRE)).parameters)
        assert names == ["self", "id_", "cmd", "write_timeout", "read_timeout", "wait"]


def test_a_star_writes_to_its_link_in_the_wire_method_alone():
    backend = plr("liquid_handling.backends").STARBackend
    source = "".join(inspect.getsource(k) for k in backend.__mro__ if "pylabrobot" in k.__module__)
    assert len(re.findall(r"\bio\.write\(", source)) == 1
    assert "io.write(" in inspect.getsource(getattr(backend, WIRE))


def test_a_firmware_error_has_the_reply_that_shows_the_command_is_over():
    backend = plr("liquid_handling.backends").STARBackend()
    with pytest.raises(Exception, match="P306/70") as caught:
        backend.check_fw_string_error("C0ASid0001er99/00 P306/70")
    assert hasattr(caught.value, "raw_response")


def test_the_errors_that_are_known_by_name_still_have_those_names():
    errors = plr("resources.errors")
    for name in ("NoTip", "HasTip", "TooLittleLiquid", "TooLittleVolume", "CrossContamination"):
        assert getattr(errors, f"{name}Error").__name__ == f"{name}Error"
    cause = ValueError()
    assert vars(plr("liquid_handling.errors").ChannelizedError({2: cause}))["errors"] == {2: cause}


def test_a_tip_tracker_can_be_overwritten_whatever_was_left_pending(tracking):
    spot = tracking.hamilton_96_tiprack_300uL_filter("rack").get_item("A1")
    spot.tracker.remove_tip(commit=False)
    spot.tracker.rollback()
    assert spot.tracker.has_tip
    spot.tracker.clear()
    assert not spot.tracker.has_tip
    spot.tracker.add_tip(spot.make_tip())
    spot.tracker.rollback()
    assert spot.tracker.has_tip
    assert not spot.tracker.is_disabled


def test_setting_a_volume_discards_a_pending_one(tracking):
    tracker = tracking.cor_96_wellplate_360uL_Fb("plate").get_item("A1").tracker
    tracker.set_volume(100)
    tracker.remove_liquid(30)
    tracker.set_volume(200)
    assert tracker.get_used_volume() == 200
    tracker.rollback()
    assert tracker.get_used_volume() == 200


def test_the_handler_keeps_a_gripped_plate_where_the_driver_clears_it():
    with star() as bench:
        handler = bench.driver.robot.handler
        bench.driver.twin.fail("C0PR", "er99/00 R002/70")
        record = bench.run("move_plate", labware="target", to_site="plates-4")
        assert any(handler._resource_pickups.values())
        bench.operator.resolve_execution(record["run_id"], "not_performed", note="I put it back.")
        correct(bench, "source/A1", volume_ul=200)
        succeeds(bench, "transfer", **transfer(["A1"], target="source", target_wells=["A2"]))
        assert handler.get_picked_up_resource() is None


def test_the_twin_does_not_take_the_front_ends_word_for_a_failed_pick_up():
    assert "request_tip_presence" in inspect.getsource(
        plr("liquid_handling").LiquidHandler.pick_up_tips
    )


def test_opening_a_star_leaves_the_librarys_rotations_as_they_are():
    with star() as bench:
        succeeds(bench, "transfer", **transfer(["A1"]))
    assert plr("resources").Rotation.get_rotation_matrix.__module__.startswith("pylabrobot.")


def test_the_check_of_heights_that_we_take_off_a_deck_only_logs():
    deck = plr("resources").STARLetDeck()
    check = deck._check_safe_z_height
    assert "raise" not in inspect.getsource(check)
    deck.deregister_did_assign_resource_callback(check)
