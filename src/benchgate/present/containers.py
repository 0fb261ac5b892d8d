"""What a container holds and where it is, in words, from the JSON that callers see."""

from decimal import Decimal

from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import spelled


def content_words(content: JsonObject, unit: str = "uL", most: int | None = None) -> str:
    """With `most`, no state names more than that many samples, or traces."""
    volume, tip = content.get("volume_ul"), content.get("tip")
    a_tip = "a used tip" if content.get("tip_used") else "a tip"
    words = "empty" if tip is None else a_tip if tip else "no tip"
    if volume:
        samples = f" of {sample_words(content, most)}" if content.get("samples") else ""
        words = f"{'a tip with ' if tip else ''}{number(volume)} {unit}{samples}"
    if traces := trace_words(content, most):
        words += f" ({traces})"
    if content.get("uncertain"):
        others = (content["if_completed"], *content.get("other_outcomes", ()))
        states = dict.fromkeys((words, *(content_words(each, unit, most) for each in others)))
        # After a restore there is no second state: the container may hold anything.
        either = ", or else ".join(states) if len(states) > 1 else f"last recorded as {words}"
        return f"UNCERTAIN{' but usable' if content.get('usable') else ''}: {either}"
    return words


def trace_words(content: JsonObject, most: int | None = None) -> str:
    """Nothing, if it has no traces."""
    traces = content.get("traces", ())
    named = traces[:most]
    if not named:
        return "perhaps with traces" if content.get("more_traces") else ""
    more = " and more" if len(named) < len(traces) else ""
    more = more or (" and perhaps more" if content.get("more_traces") else "")
    return f"traces of {', '.join(named)}{more}"


def place_words(position: JsonObject) -> str:
    site = f" at site {position['site']}" if position.get("site") else ""
    where = f"on {position['device_id']}{site}" if position.get("device_id") else "unloaded"
    return f"{where}, lid {position.get('lid', 'open')}"


def number(value: float) -> str:
    return spelled(Decimal(str(value)))


def sample_words(content: JsonObject, most: int | None = None) -> str:
    def said(sample: JsonObject) -> str:
        if "concentration" in sample:
            return f"{sample['sample_id']} {sample['concentration']:.6g} {sample['unit']}"
        diluted = f" x{sample['fraction']:.6g}" if sample.get("fraction", 1) != 1 else ""
        return f"{sample['sample_id']}{diluted}"

    samples = content.get("samples", ())
    named = samples[:most]
    more = ["more samples"] if content.get("more_samples") or len(named) < len(samples) else []
    return " + ".join([*map(said, named), *more])
