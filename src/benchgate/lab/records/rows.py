"""The rows for one run, one entry of history or one event, after the first `skip` of them."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import asdict

from benchgate.lab.records.lookups import Lookups, Work
from benchgate.model.audit import HistoryEntry
from benchgate.model.data import JsonObject
from benchgate.model.ledger.arithmetic import ON_BEADS
from benchgate.model.ledger.labware import Well
from benchgate.model.ledger.mixture import sample_ids
from benchgate.model.readings import READING_COLUMNS, is_reading, plate_of, reading_rows

Rows = Iterator[JsonObject]


def of_run(lookups: Lookups, number: int, skip: int) -> Rows:
    run = lookups.journal.run_numbered(number)
    record, request, past = run.record, run.record.request, lookups.past
    review = past.review(request.device_id, record.run_id) if record.physical_execution else None
    used = filter(None, map(past.labware, run.metadata.labware_ids))
    ids = [each.labware_id for each in used if each.type.kind != "head"]
    yield {
        **asdict(record),
        **lookups.of_stored(run)._asdict(),
        "device_id": request.device_id,
        "capability_id": request.capability_id,
        "arguments": record.effective_arguments,
        "error_code": record.error and record.error.code,
        "error_message": record.error and record.error.message,
        "labware": [lookups.plate_of_run(labware_id, record) for labware_id in ids],
        "mode": record.execution_mode,
        "review_hash": review and review.review_hash,
        "reviewed_by": review and review.reviewed_by,
        "reviewed_at": review and review.reviewed_at,
    }


def of_reading(lookups: Lookups, number: int, skip: int) -> Rows:
    run, past = lookups.journal.run_numbered(number), lookups.past
    record = asdict(run.record) | {"request": asdict(run.record.request)}
    if not is_reading(record):
        return
    shared = lookups.of_stored(run)._asdict() | {"plate_name": None, "barcode": None}
    wells: dict[str, Well] = {}
    if labware := past.labware(str(plate_of(record))):  # A driver may have its own name for it.
        shared |= lookups.plate_of_run(labware.labware_id, run.record)
        if began := past.first_entry_of(run.record.run_id):
            wells = past.wells(labware, began) or {}
    for cells in islice(reading_rows(record), skip, None):
        row: JsonObject = shared | dict(zip(READING_COLUMNS, cells, strict=True))
        well = wells.get(row["well"])
        yield row | {
            "samples": _samples_in(well) if well else None,
            "booked_ul": float(well.volume_ul) if well and not well.doubt else None,
            "uncertain": bool(well.doubt) if well else None,
        }


def of_transfer(lookups: Lookups, entry_id: int, skip: int) -> Rows:
    """A transfer that was in doubt has the outcome that an operator gave its run, if any has."""
    entry = lookups.past.entry(entry_id)
    work, outcome = lookups.of_entry(entry), "completed" if entry.run_id else "by_hand"
    if entry.data.get("uncertain"):
        outcome = work.resolution or "unknown"
    row = _of_entry(lookups, entry, work)
    for end, container_id, address in (
        ("source", str(entry.source), entry.source_address),
        ("target", entry.target, entry.target_address),
    ):
        plate = lookups.plate(container_id.partition("/")[0], entry.id, address)
        row |= {end: address, f"{end}_id": container_id}
        row |= {f"{end}_name": plate["plate_name"], f"{end}_barcode": plate["barcode"]}
    if entry.kind == "discarded":  # The entry's target is the channel or well that it left.
        row |= {"target": "waste", "target_id": None, "target_name": None, "target_barcode": None}
    row |= {"volume_ul": entry.data["volume_ul"], "on_beads": ON_BEADS in entry.data}
    yield row | {"outcome": outcome}


def of_correction(lookups: Lookups, entry_id: int, skip: int) -> Rows:
    entry = lookups.past.entry(entry_id)
    complete = "after" in entry.data
    values = entry.data if complete else _values_of_format_1(lookups, entry)
    yield {
        **_of_entry(lookups, entry, lookups.of_entry(entry)),
        **lookups.plate(entry.target.partition("/")[0], entry.id, entry.target_address),
        "container": entry.target_address,
        "container_id": entry.target,
        "before": lookups.in_full(values["before"]),
        "after": lookups.in_full(values["after"]),
        "complete": complete,
        "details": _details(entry),
    }


def of_event(lookups: Lookups, event_id: int, skip: int) -> Rows:
    event, work = lookups.past.event(event_id), Work()
    if event.run_id:
        work = lookups.run(event.run_id)
    elif event.kind.startswith("plan."):
        work = lookups.of_plan(event.data["plan_id"], event.at)
    yield asdict(event) | work._asdict()


def _of_entry(lookups: Lookups, entry: HistoryEntry, work: Work) -> JsonObject:
    simulated = lookups.is_simulated(entry.target.partition("/")[0])
    return asdict(entry) | work._asdict() | {"simulated": simulated}


def _details(entry: HistoryEntry) -> JsonObject | None:
    """What was assumed, or what was measured and how."""
    if entry.kind not in ("assumed", "measured"):
        return None
    details = {key: value for key, value in entry.data.items() if key not in ("before", "after")}
    return {"sample_ids": entry.samples} | details


def _values_of_format_1(lookups: Lookups, entry: HistoryEntry) -> JsonObject:
    """It kept what was stated, with the ids of the samples and the volume that was replaced."""
    after = dict(entry.data)
    labware = lookups.past.labware(entry.target.partition("/")[0])
    if labware and labware.type.holds_tips:  # Its load has a volume of 0, and nothing about tips.
        after.pop("volume_ul", None)
    before = {"volume_ul": after.pop("was_ul")} if "was_ul" in after else None
    if entry.samples:
        after["samples"] = [{"sample_id": sample_id} for sample_id in entry.samples]
    return {"before": before, "after": after}


def _samples_in(well: Well) -> list[str]:
    """In any phase, and in any of the states that it may be in."""
    found: dict[str, None] = {}
    for state in well.outcomes():
        for mixture in (state.samples, *(amounts.samples for amounts in state.bound or ())):
            found |= sample_ids(mixture.parts) | dict.fromkeys(mixture.own)
    return list(found)
