"""What a container holds and where it is, in words, from the JSON that callers see."""

from decimal import Decimal

from benchgate.model.data import JsonObject
from benchgate.model.ledger.labware import spelled


def content_words(content: JsonObject, unit: str = "uL") -> str:
    volume, tip = content.get("volume_ul"), content.get("tip")
    words = "empty" if tip is None else "a tip" if tip else "no tip"
    if volume:
        samples = f" of {sample_words(content)}" if content.get("samples") else ""
        words = f"{'a tip with ' if tip else ''}{number(volume)} {unit}{samples}"
    if content.get("uncertain"):
        others = (content["if_completed"], *content.get("other_outcomes", ()))
        either = ", or else ".join((words, *(content_words(each, unit) for each in others)))
        return f"UNCERTAIN{' but usable' if content.get('usable') else ''}: {either}"
    return words


def place_words(position: JsonObject) -> str:
    site = f" at site {position['site']}" if position.get("site") else ""
    where = f"on {position['device_id']}{site}" if position.get("device_id") else "unloaded"
    return f"{where}, lid {position.get('lid', 'open')}"


def number(value: float) -> str:
    return spelled(Decimal(str(value)))


def sample_words(content: JsonObject) -> str:
    def said(sample: JsonObject) -> str:
        if "concentration" in sample:
            return f"{sample['sample_id']} {sample['concentration']:.6g} {sample['unit']}"
        diluted = f" x{sample['fraction']:.6g}" if sample.get("fraction", 1) != 1 else ""
        return f"{sample['sample_id']}{diluted}"

    more = ["more samples"] if content.get("more_samples") else []
    return " + ".join([*map(said, content.get("samples", ())), *more])
