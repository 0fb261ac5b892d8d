"""The operations that describe the lab and find its methods, and the steps that a method gives."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from benchgate.api.discovery import (
    CapabilityAccount,
    CapabilityMatches,
    DescribeLab,
    LabOverview,
    MethodMatch,
    OneCapability,
    SearchCapabilities,
)
from benchgate.api.methods import ListMethods, MethodAccount, MethodAccounts
from benchgate.lab.computing import off_loop, off_loop_if, sized_by
from benchgate.lab.devices.handlers import capability_account
from benchgate.lab.devices.overview import PAGE_DEVICES, Summaries, overview, standing_of
from benchgate.lab.devices.registry import DeviceRegistry
from benchgate.lab.devices.search import WordIndex, input_names, summary_and_remarks
from benchgate.lab.ledger.ledger import Ledger
from benchgate.lab.methods.library import Entry, MethodLibrary, is_current
from benchgate.lab.methods.view import snapshot_for
from benchgate.lab.services import Services
from benchgate.model import chunked_json
from benchgate.model.data import JsonObject, brief
from benchgate.model.manifest import Capability
from benchgate.model.methods import MethodSteps
from benchgate.model.refusal import Refusal, violated
from benchgate.model.roles import Caller
from benchgate.model.validation import Schema
from benchgate.worker.methods.messages import Declared, Order

SEARCH_TIMEOUT_S = 3
"""How long a method that is slow to import may hold up a search."""
MAX_MATCHES = 3
MAX_METHOD_LINES = 50


class Methods:
    def __init__(self, services: Services, ledger: Ledger, registry: DeviceRegistry) -> None:
        self._library = MethodLibrary(services.folder, services.background)
        self._ledger = ledger
        self._registry = registry
        self._summaries = Summaries()

    async def steps_of(self, name: str, arguments: JsonObject) -> MethodSteps:
        """Raises `Refusal`. The paths of its violations start inside `arguments`."""
        with _blaming(name):
            async with self._library.imported(name) as (source, declared, worker):
                filled = await sized_by(arguments, _filled, declared, arguments)
                snapshot = None
                if declared.sees_containers:
                    snapshot = await off_loop(snapshot_for, filled, self._ledger.view())
                encoded = Raw(await sized_by(filled, chunked_json.encode, filled))
                order = Order(name, source, encoded, snapshot)
                answer, text = await worker.ask(await sized_by(order, chunked_json.encode, order))
                if not await is_current(declared):
                    raise Refusal("method_failed", "its files changed while it ran. Try again")
            if answer.error:
                raise Refusal.of(answer.error)
        steps = await off_loop_if(len(text) > chunked_json.SMALL_BYTES, chunked_json.decode, text)
        return MethodSteps(steps, declared.sha256, filled)

    async def list_methods(self, _: Caller, given: ListMethods) -> MethodAccounts:
        if given.name is not None:
            with _blaming(given.name):
                async with self._library.imported(given.name) as (source, declared, _worker):
                    return MethodAccounts([_account(Entry(given.name, source, declared), True)])
        return MethodAccounts([_account(e, given.in_full) for e in await self._library.entries()])

    async def describe_lab(self, _: Caller, given: DescribeLab) -> LabOverview:
        registry, start = self._registry, int(given.cursor or 0)
        is_first = not (start or given.device_ids)
        entries = await self._library.entries(SEARCH_TIMEOUT_S) if is_first else []
        methods = list(map(_line, entries[:MAX_METHOD_LINES]))
        methods += ["and more, which list_methods gives"] if entries[MAX_METHOD_LINES:] else []
        chosen = list(map(registry.get, dict.fromkeys(given.device_ids)))
        chosen = chosen or list(registry.devices.values())[start : start + PAGE_DEVICES]
        work = partial(
            overview,
            summaries=self._summaries,
            devices=list(map(standing_of, chosen)),
            methods=methods,
            given=given,
            has_hardware=registry.has_hardware,
        )
        found, count = await self._ledger.read(work)
        has_more = not given.device_ids and start + count < len(registry.devices)
        return replace(found, next_cursor=str(start + count) if has_more else None)

    async def search_capabilities(self, _: Caller, given: SearchCapabilities) -> CapabilityMatches:
        entries = await self._library.entries(SEARCH_TIMEOUT_S)
        usable = [(e.name, e.declared) for e in entries if isinstance(e.declared, Declared)]
        methods = await off_loop_if(len(usable) > 20, _best, usable, given)
        found = self._registry.index.search(given.query, given.limit)
        return CapabilityMatches(found.capabilities, found.total, methods)

    async def describe_capability(self, _: Caller, given: OneCapability) -> CapabilityAccount:
        if given.device_id is not None:
            return capability_account(self._registry.get(given.device_id), given.capability_id)
        name = given.capability_id
        try:
            with _blaming(name):
                async with self._library.imported(name) as method:
                    declared = method.declared
        except Refusal as refusal:
            hint = " A device's capability needs its device_id." * (
                refusal.code == "unknown_method"
            )
            raise Refusal(refusal.code, refusal.message + hint, **refusal.details) from None
        return CapabilityAccount(
            device_id=None,
            execution_mode=None,
            descriptor_revision=f"sha256:{declared.sha256}",
            capability=Capability(
                capability_id=name,
                description=declared.description,
                input_schema=declared.input_schema,
                completion_criteria="The plan that has it as a step succeeds.",
                defaults_policy="backend_resolved",
            ),
            conditions=[
                f'It is a method. Use it as the step {{"method": "{name}", "arguments": ...}} of a '
                "plan, and each step that it gives is checked like any other."
            ],
        )

    async def close(self) -> None:
        await self._library.close()


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Say whose fault a failure is, and who can put it right."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code != "method_failed":
            raise
        message = (
            f"The method {name} failed: {refusal.message.removesuffix('.')}. Nothing was run. Its "
            "author can put that right, and the server's log has whatever it printed."
        )
        raise Refusal(refusal.code, message, method=name) from None


def _filled(declared: Declared, arguments: JsonObject) -> JsonObject:
    schema = Schema(declared.input_schema)
    if violations := schema.violations(arguments):
        raise violated("invalid_arguments", violations)
    return schema.filled(arguments)


def _account(entry: Entry, in_full: bool) -> MethodAccount:
    name, source, declared = entry
    if isinstance(declared, str):
        return MethodAccount(name=name, source=source, description="", fault=declared)
    if not in_full:
        summary, _ = summary_and_remarks(declared.description)
        return MethodAccount(name=name, source=source, description=summary)
    return MethodAccount(
        name=name,
        source=source,
        description=declared.description,
        input_schema=declared.input_schema,
        example=declared.example,
        sha256=declared.sha256,
    )


def _line(entry: Entry) -> str:
    account = _account(entry, in_full=False)
    said = "CANNOT BE USED" if account.fault else account.description
    return f"{account.name}: {brief(said.removesuffix('.'), 100)}"


def _best(methods: list[tuple[str, Declared]], given: SearchCapabilities) -> list[MethodMatch]:
    rows = []
    for name, declared in methods:
        summary, remarks = summary_and_remarks(declared.description)
        inputs = input_names(declared.input_schema)
        rows.append((name, summary, "method protocol", " ".join((remarks, *inputs))))
    with closing(WordIndex(rows)) as index:
        best = index.ranked(given.query)[: min(given.limit, MAX_MATCHES)]
    return [MethodMatch(rows[number][0], brief(rows[number][1], 160)) for number in best]
