"""The operations that read a sample sheet into the ledger."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from benchgate.api.containers import ImportContents, Imported
from benchgate.journal import changes
from benchgate.journal.kinds import Change
from benchgate.lab.computing import off_loop
from benchgate.lab.ledger.handlers import found_in
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.ledger.view import LedgerView
from benchgate.model.chunks import release
from benchgate.model.data import digest
from benchgate.model.ledger.draft import Draft
from benchgate.model.ledger.unmet import Unmet
from benchgate.model.refusal import MAX_VIOLATIONS, Refusal
from benchgate.model.roles import Caller
from benchgate.model.sheets.entering import enter_sheet, mapped
from benchgate.model.sheets.sheet import SampleSheet, SheetTable, read_sheet
from benchgate.model.tables.layout import NamedLayout, completed


class SheetHandlers:
    def __init__(self, ledger: Ledger, layouts: Mapping[str, NamedLayout]) -> None:
        self._ledger, self._layouts = ledger, layouts

    async def check_contents(self, _: Caller, given: SampleSheet) -> Imported:
        sheet = completed(given, given.layout, self._layouts)

        def check(ledger: LedgerView) -> Imported:
            draft, read = Draft(ledger), self._read(sheet, ledger)
            try:
                return self._enter(draft, sheet, read, applied=False)
            finally:
                release(read.table.rows)
                release(draft.entries)

        return await self._ledger.read(check)

    async def import_contents(self, caller: Caller, given: ImportContents) -> Imported:
        sheet = completed(given, given.layout, self._layouts)
        read = await self._ledger.read(partial(self._read, sheet))
        note, outcomes = given.note or f"Imported from {given.name}.", []

        def edit(draft: Draft) -> Iterator[Change]:
            outcomes.append(outcome := self._enter(draft, sheet, read, applied=True))
            if given.preview_id not in (None, outcome.preview_id):
                message = "The sheet or its labware has changed since the preview. Look again."
                raise Refusal("revision_conflict", message)
            if changed := list(draft.changed):
                yield changes.event("container.set", caller.name, labware_ids=changed, note=note)

        done = await self._ledger.amend_off_loop(edit, caller.name, note)
        await off_loop(release, [done.entries, read.table.rows])
        return outcomes[-1]

    def _read(self, sheet: SampleSheet, ledger: LedgerView) -> SheetTable:
        draft, meant = Draft(ledger), mapped(sheet)

        def is_labware(title: str) -> bool:
            with suppress(Unmet):
                return found_in(draft, ledger.stored, meant(title)).whole
            return False

        return read_sheet(sheet, is_labware)

    def _enter(
        self, draft: Draft, sheet: SampleSheet, read: SheetTable, *, applied: bool
    ) -> Imported:
        entered = enter_sheet(draft, sheet, read, partial(found_in, draft, self._ledger.stored))
        return Imported(
            **asdict(replace(entered, skipped=entered.skipped[:MAX_VIOLATIONS])),
            skipped_count=len(entered.skipped),
            applied=applied,
            preview_id=digest([digest(to_builtins(each)) for each in entered.changes])[:16],
        )
