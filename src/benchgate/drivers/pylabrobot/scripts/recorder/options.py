"""A script's options for one channel's stroke, as the capability `pipette` names them."""

from typing import Any, get_args

from benchgate.drivers.pylabrobot.liquid_classes import HamiltonClass, LiquidClasses
from benchgate.drivers.pylabrobot.scripts.recorder.tape import Tape

_NOTHING_IF_ZERO = (
    *("empty", "immersion_depth", "surface_following_distance", "pre_wetting_volume"),
    *("mix_surface_following_distance", "mix_position_from_liquid_surface"),
    "disable_volume_correction",
)
_LEVEL_DETECTION = {"GAMMA": "capacitive", "PRESSURE": "pressure"}


def options_of(
    tape: Tape, op: Any, stated: dict[str, Any], *, draws: bool, head96: bool
) -> dict[str, Any]:
    """`stated` has the back end's keywords. Each that cannot be honoured is a problem."""
    left = {name: value for name, value in stated.items() if value is not None}
    mode = {name: bool(left.pop(name, False)) for name in ("jet", "blow_out")}
    # For many tips, the 96 head has no class without one of these. The planner then chooses.
    options: dict[str, Any] = {name: on for name, on in mode.items() if on or not head96}
    if "settling_time" in left:
        options["settling_time"] = float(left.pop("settling_time"))
    if op.flow_rate:
        options["flow_rate"] = op.flow_rate
    if op.liquid_height is not None or op.offset.z:
        options["height"] = round((op.liquid_height or 0) + float(op.offset.z), 3)
    detection = getattr(left.get("lld_mode"), "name", None)
    if detection == "OFF" or (draws and detection in _LEVEL_DETECTION):
        del left["lld_mode"]
        if detection != "OFF":
            options["level_detection"] = _LEVEL_DETECTION[detection]
            tape.note("The tip goes 2 mm under the level that it detects, and follows it down.")
            options.pop("height", None)
    if (mix := op.mix) and mix.repetitions and mix.volume:
        options["mix_before" if draws else "mix_after"] = int(mix.repetitions)
        options |= {"mix_volume": float(mix.volume), "mix_flow_rate": float(mix.flow_rate)}
        left["mix_surface_following_distance"] = mix.surface_following_distance or left.get(
            "mix_surface_following_distance", 0
        )
    if found := left.pop("hlc" if head96 else "hamilton_liquid_classes", None):
        tip = op.tips[0] if head96 else op.tip
        options["liquid_class"] = _class_named(tape, found, tip, mode, head96)
        options |= mode
    if op.blow_out_air_volume:
        options["blow_out_air"] = op.blow_out_air_volume
    refuse_options(tape, {n: v for n, v in left.items() if v or n not in _NOTHING_IF_ZERO})
    return options


def refuse_options(tape: Tape, stated: dict[str, Any]) -> None:
    if stated:
        tape.problem(f"benchgate cannot honour {', '.join(sorted(stated))}.")


def _class_named(tape: Tape, found: Any, tip: Any, mode: dict[str, bool], head96: bool) -> str:
    classes = LiquidClasses({})
    for name in get_args(HamiltonClass):
        known = classes.find(name, tip, head96=head96, **mode)
        if known and vars(known) == vars(found):
            return str(name)
    tape.problem(
        "This liquid class is none of Hamilton's for these tips, with this jet and blow_out. "
        f"Those are known for: {', '.join(get_args(HamiltonClass))}."
    )
    return ""
