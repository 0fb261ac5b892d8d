"""Plans and worklists that a model has sent, so that it need not type them a second time.

A draft is only text that saves typing. It is checked in full whenever it is used.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from secrets import token_hex
from typing import Any

from benchgate.lab.computing import off_loop_if, sized_by
from benchgate.model import chunked_json
from benchgate.model.chunks import is_big
from benchgate.model.data import JsonObject, brief
from benchgate.model.refusal import Refusal
from benchgate.serve import intake

TOOLS = {
    "check_plan": "plan",
    "submit_plan": "plan",
    "check_worklist": "text",
    "submit_worklist": "text",
}
"""The tools that take a draft, each with the argument that it stands for."""
MAX_DRAFTS = 100
MAX_BYTES = 2**25
MAX_CHANGES = 1000
MAX_DEPTH = 20
_OF_ONE_CALL = ("limit", "wait_s", "idempotency_key", "again", "name", "preview_id")


class Drafts:
    """Each is for the caller who sent it, and for no other."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], bytes] = {}

    async def keep(self, caller: str, arguments: JsonObject) -> str:
        """Room is made at the cost of whoever has the most."""
        lasting = {name: value for name, value in arguments.items() if name not in _OF_ONE_CALL}
        text = await sized_by(lasting, chunked_json.encode, lasting)
        self._kept[caller, draft_id := token_hex(6)] = text
        while len(self._kept) > MAX_DRAFTS or sum(map(len, self._kept.values())) > MAX_BYTES:
            shares = Counter[str]()
            for (owner, _), each in self._kept.items():
                shares[owner] += len(each) + MAX_BYTES // MAX_DRAFTS
            del self._kept[max(self._kept, key=lambda key: shares[key[0]])]
        return draft_id

    async def completed(
        self, caller: str, tool: str, arguments: JsonObject, held: list[Any]
    ) -> JsonObject:
        """The arguments with the draft that they name, and its changes. Raises `Refusal`.

        A large draft is added to `held`, to be freed off the loop.
        """
        given = dict(arguments)
        draft_id, changes = given.pop("draft_id", None), given.pop("changes", None)
        if draft_id is None:
            if changes:
                raise _invalid("changes", "they need the draft_id of the plan that they change")
            return given
        if not isinstance(draft_id, str) or (text := self._kept.get((caller, draft_id))) is None:
            advice = "If you have submitted it, list_plans shows that. Otherwise send it in full"
            raise _invalid("draft_id", f"that draft is no longer kept. {advice}")
        is_large = len(text) > chunked_json.SMALL_BYTES
        draft = await off_loop_if(is_large, chunked_json.decode, text)
        held += [draft] if is_large else []
        if TOOLS[tool] not in draft or TOOLS[tool] in given:
            raise _invalid("draft_id", f"it must stand in place of `{TOOLS[tool]}`")
        if changes:
            await off_loop_if(is_large or is_big(changes), _amend, draft, changes)
        return {**draft, **given}


def _amend(draft: JsonObject, changes: Any) -> None:
    """Changes add up, so the limits on a request are applied to their outcome."""
    _change(draft.get("plan"), changes)
    if excess := intake.excess_of(draft):
        raise excess
    if len(chunked_json.encode(draft)) > intake.MAX_BYTES:
        message = f"The changed draft is larger than the limit of {intake.MAX_BYTES >> 20} MiB."
        raise Refusal("limit_exceeded", message, limit="request_bytes", bound=intake.MAX_BYTES)


def _change(plan: Any, changes: Any) -> None:
    """Each key is a step's id or number, and then a path in it. All mean the draft as it was."""
    steps = plan.get("steps") if isinstance(plan, dict) else None
    if not isinstance(steps, list) or not isinstance(changes, dict) or len(changes) > MAX_CHANGES:
        raise _invalid("changes", f"they are an object of up to {MAX_CHANGES} keys, for a plan")
    numbers = {str(number): number - 1 for number in range(1, len(steps) + 1)}
    named = {
        s["id"]: i for i, s in enumerate(steps) if isinstance(s, dict) and type(s.get("id")) is str
    }
    places = numbers | named
    edits: dict[tuple[Any, ...], tuple[Any, Any, Any]] = {}
    added: dict[int, list[Any]] = {}
    for key, value in changes.items():
        step, *path = key.split("/", MAX_DEPTH)
        if step.endswith("+") and not path and (step == "0+" or step[:-1] in places):
            more = value if isinstance(value, list) else [value]
            added.setdefault(places.get(step[:-1], -1), []).extend(more)
        elif step not in places:
            raise _invalid("changes", f"the draft has no step {brief(step, 40)!r}")
        elif (place := (places[step], *path)) in edits:
            raise _invalid("changes", f"{brief(key, 80)!r} is changed twice")
        else:
            holder, name = _found(steps, places[step], path, key)
            if value is None and isinstance(holder, dict) and name not in holder:
                raise _invalid("changes", f"the draft has no {brief(key, 80)!r} to remove")
            edits[place] = holder, name, value
    for key, *path in edits:
        if any((key, *path[:end]) in edits for end in range(len(path))):
            raise _invalid("changes", f"step {key + 1} has a change inside another change")
    _apply(edits.values(), steps)

    after: list[tuple[int | None, Any]] = [(None, each) for each in added.get(-1, ())]
    for i, step in enumerate(steps):
        after += [(i, step), *((None, each) for each in added.get(i, ()))]
    after = [(i, step) for i, step in after if step is not None]
    plan["steps"] = [step for _, step in after]
    unmoved = {i for now, (i, _) in enumerate(after) if i == now}
    for name in _references(plan["steps"]):
        if name in numbers and name not in named and numbers[name] not in unmoved:
            fault = f"a step refers to step {name}, and that number would mean another step"
            raise _invalid("changes", f"{fault}. Give the step an id, and refer to that")


def _apply(edits: Collection[tuple[Any, Any, Any]], steps: list[Any]) -> None:
    """Null removes a key or an item. Among the steps it stays, to keep their places."""
    for holder, name, value in edits:
        holder[name] = value
        if value is None and isinstance(holder, dict):
            del holder[name]
    for holder in {id(holder): holder for holder, _, value in edits if value is None}.values():
        if isinstance(holder, list) and holder is not steps:
            holder[:] = [each for each in holder if each is not None]


def _references(steps: list[Any]) -> Iterator[str]:
    """The steps that these name."""
    for step in (each for each in steps if isinstance(each, dict)):
        after, quantify = step.get("after"), step.get("quantify")
        names = after if isinstance(after, list) else [after]
        reading = quantify.get("reading") if isinstance(quantify, dict) else None
        yield from (each for each in (*names, reading) if isinstance(each, str))


def _found(holder: Any, name: Any, path: list[str], key: str) -> tuple[Any, Any]:
    """The list or object that a path ends in, and its place there."""
    for part in path:
        holder = holder.setdefault(name, {}) if isinstance(holder, dict) else holder[name]
        is_index = part.isascii() and part.isdigit() and len(part) < 9
        if isinstance(holder, list) and is_index and int(part) < len(holder):
            name = int(part)
        elif isinstance(holder, dict):
            name = part
        else:
            raise _invalid("changes", f"the draft has no {brief(key, 80)!r}. Lists count from 0")
    return holder, name


def _invalid(name: str, fault: str) -> Refusal:
    return Refusal("invalid_arguments", f"{name}: {fault}.", path=[name])
