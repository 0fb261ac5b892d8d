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
        samples = ""
        if content.get("samples"):
            link = "with" if is_bound(content["samples"][0]) else "of"
            samples = f" {link} {sample_words(content, most, unit)}"
        words = f"{'a tip with ' if tip else ''}{number(volume)} {unit}{samples}"
    elif content.get("samples"):
        words = f"dry, with {sample_words(content, most, unit)}"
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


def is_bound(sample: JsonObject) -> bool:
    return sample.get("phase") in ("beads", "surface")


def strength_words(sample: JsonObject, unit: str = "uL") -> str:
    """How much there is of a sample. Nothing, if it is dissolved and as it was entered."""
    if is_bound(sample):
        return _bound_words(sample, unit)
    words = [f"x{sample['fraction']:.6g}"] if sample.get("fraction", 1) != 1 else []
    if sample.get("concentration") is not None:
        words = [f"{sample['concentration']:.6g} {sample['unit']}"]
    if measured := sample.get("measured"):
        words.append(f"(measured {measured_words(measured)})")
    return " ".join(words)


def measured_words(measured: JsonObject) -> str:
    """What follows the word "measured"."""
    if "concentration" in measured:
        words = f"{measured['concentration']:.6g} {measured['unit']}"
    elif "less_than" in measured:
        words = f"below the range, under {measured['less_than']:.6g} {measured['unit']}"
    else:
        words = f"without a value: {measured['flag']}"
    return words + (
        f" for a whole pool of {measured['total_of']}" if "total_of" in measured else ""
    )


def change_words(change: JsonObject, unit: str = "uL", most: int | None = None) -> str:
    """What a sample sheet changes in a well."""
    parts = [content_words(change, unit, most)]
    for sample_id, measured in change.get("measured", {}).items():
        parts.append(f"{sample_id} measured {measured_words(measured)}")
    parts += (f"new attributes of {sample_id}" for sample_id in change.get("attributes", ()))
    return "; ".join(parts)


def measured_by(measured: JsonObject) -> str:
    return f"by {measured['run_id']}" if measured["run_id"] else f"from {measured['source']}"


def _bound_words(sample: JsonObject, unit: str) -> str:
    where = "on the surface" if sample["phase"] == "surface" else "on beads"
    where = "as beads" if sample.get("carrier") else where
    if sample.get("amount") is not None:
        numerator, _, denominator = sample["unit"].rpartition("/")
        per_ul = denominator.casefold() in ("ul", "\u03bcl")
        product = numerator if numerator and per_ul else f"{sample['unit']} x {unit}"
        return f"{where} ({sample['amount']:.6g} {product})"
    amount_ul = sample.get("amount_ul")
    return f"{where} ({amount_ul:.6g} {unit}'s worth)" if amount_ul else where


def sample_words(content: JsonObject, most: int | None = None, unit: str = "uL") -> str:
    def said(sample: JsonObject) -> str:
        return f"{sample['sample_id']} {strength_words(sample, unit)}".rstrip()

    samples = content.get("samples", ())
    named = samples[:most]
    more = ["more samples"] if content.get("more_samples") or len(named) < len(samples) else []
    return " + ".join([*map(said, named), *more])
