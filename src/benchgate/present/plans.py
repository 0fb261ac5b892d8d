"""Plans in the words that the command line and the console share."""

from collections.abc import Iterator
from typing import NamedTuple

from benchgate.model.data import JsonObject
from benchgate.present.containers import number

_FATES = {
    "pending": "runs again",
    "skipped": "is skipped",
    "done_by_hand": "is recorded as done by hand",
    "succeeded": "has nothing left to run",
}


class Section(NamedTuple):
    title: str
    lines: list[str]
    total: int
    """How many lines there would be if none were cut."""
    routine: bool = False
    """Whether it only has the work that the plan was going to do anyway."""


def move_words(move: JsonObject) -> str:
    source, target = (f"{move[end]}/{move[f'{end}_well']}" for end in ("source", "target"))
    volume = f"  {number(move['volume_ul'])} uL" if "volume_ul" in move else ""
    return f"{source} -> {target}{volume}"


def preview_sections(preview: JsonObject) -> Iterator[Section]:
    """Every part of a resume's preview that has anything in it."""
    steps = [f"Step {s['step_id']} {_FATES[s['status']]}: {s['summary']}" for s in preview["steps"]]
    moves = [f"Step {move['step_id']}: {move_words(move)}" for move in preview["moves"]]
    left_out = [f"Step {m['step_id']}: {move_words(m)}, as {m['why']}" for m in preview["left_out"]]
    short = [f"Step {s['step_id']} ({s['summary']}): {s['wells']}" for s in preview["short_steps"]]
    lost = [
        f"{each['name']} of {each['device_id']}, which was on after step {each['step_id']}"
        for each in preview["lost_settings"]
    ]
    sections = (
        Section("Steps", steps, preview["step_count"]),
        Section("Moves that it will make", moves, preview["move_count"], routine=True),
        Section("Moves that it will NOT make", left_out, preview["left_out_count"]),
        Section(
            "Steps that will run on wells that miss liquid", short, preview["short_step_count"]
        ),
        Section("Entries in the ledger", preview["entries"], preview["entry_count"]),
        Section("Settings that it will go on without", lost, len(lost)),
        Section("Warnings", preview["warnings"], preview["warning_count"]),
    )
    return (section for section in sections if section.total)
