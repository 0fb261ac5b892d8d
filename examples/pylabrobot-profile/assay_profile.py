"""All that it takes to serve `assay_robot`. `benchgate check` reads each line that is cited."""

from benchgate.drivers.pylabrobot import (
    Limit,
    PlrLabware,
    PlrOperation,
    PlrProfile,
    PlrStop,
    PyLabRobotDriver,
)


class Assay(PyLabRobotDriver):
    """The assay bench's STARlet, simulated."""

    mode = "simulated"
    native = "assay_robot.robot:AssayRobot"
    backends = {"fake": "assay_robot.fake:PrintingRobot"}
    reads = {"tips.remaining": "tips_remaining"}
    safe_state = "No command is running. Tips and liquid stay where the last step left them."
    plr_profile = PlrProfile(
        handler="lh",
        handler_ref="assay_robot/robot.py:14",
        setup="start",
        setup_ref="assay_robot/robot.py:11",
        close="teardown",
        close_ref="assay_robot/robot.py:17",
        channels=8,
        channels_ref="assay_robot/robot.py:7",
        tip_tracking_ref="assay_robot/robot.py:12",
        volume_tracking_ref="assay_robot/robot.py:13",
        labware=(
            PlrLabware("tip_rack", "tip_rack", "assay_robot/deck.py:14"),
            PlrLabware("source_plate", "plate", "assay_robot/deck.py:16"),
            PlrLabware("dest_plate", "plate", "assay_robot/deck.py:17"),
            PlrLabware("buffer", "trough", "assay_robot/deck.py:20"),
        ),
        operations={
            "transfer": PlrOperation("transfer", "assay_robot/protocols.py:5-10"),
            "transfer_many": PlrOperation("transfer_many", "assay_robot/protocols.py:5-10"),
            "mix": PlrOperation("mix", "assay_robot/protocols.py:13-19"),
            "tracked_volumes": PlrOperation("tracked_volumes", "assay_robot/protocols.py:23"),
            "clear_head": PlrOperation("clear_head", "assay_robot/protocols.py:10"),
        },
        volume_limit=Limit(min=1, max=300, source="the lab", ref="assay_robot/protocols.py:1"),
        cycles_limit=Limit(max=20, source="the lab", ref="assay_robot/protocols.py:2"),
        well_pattern="^[A-H](?:[1-9]|1[0-2])$",
        stop=PlrStop(
            "halt",
            "assay_robot/robot.py:20",
            "It drops the commands that are queued. The one under way runs to its end.",
        ),
    )
