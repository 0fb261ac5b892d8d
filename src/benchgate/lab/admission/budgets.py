"""Rolling budgets, on a clock that runs only while a server does.

That clock is monotonic and is stored with what was spent, so neither a restart nor a change of
the time of day brings any budget back sooner.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from math import inf
from typing import NamedTuple

from benchgate.api.discovery import BudgetBalance
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change, ClockSaved
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import StorageFailed
from benchgate.model.catalogue import Catalogue, ServedCapability
from benchgate.model.data import dotted
from benchgate.model.limits import SITE
from benchgate.model.refusal import Violation, violated
from benchgate.model.schema import Field
from benchgate.model.shared_rules import Input, SharedBudget

SAVE_CLOCK_S = 60


class Spending:
    """What one input has spent within a window."""

    def __init__(self, name: str, window_s: float, past: list[tuple[float, Decimal]]) -> None:
        self.name = name
        self.window_s = window_s
        self.entries = deque(past)
        self.latest_s = past[-1][0] if past else -inf
        self.total = sum((amount for _, amount in past), Decimal())

    def add(self, at_s: float, amount: Decimal) -> None:
        self.entries.append((at_s, amount))
        self.latest_s = at_s
        self.total += amount

    def spent(self, at_s: float) -> Decimal:
        while self.entries and self.entries[0][0] <= at_s - self.window_s:
            self.total -= self.entries.popleft()[1]
        return self.total


Ahead = tuple[dict[str, Spending], float]
"""A rehearsal's own copies of the accounts, and how many seconds on from now it has come."""


class Charge(NamedTuple):
    account: Spending
    at_s: float
    amount: Decimal


class Budgets:
    """Spending is stored by the input that spent it, and a budget adds up all that it binds."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._loop = asyncio.get_running_loop()
        self._saved_s = journal.read_blocking(Reader.served_s)
        self._epoch_s = self._loop.time() - self._saved_s
        self._accounts: defaultdict[str, dict[float, Spending]] = defaultdict(dict)
        """By name, and then by the length of the window."""

    def charges(
        self,
        device_id: str,
        served: ServedCapability,
        amounts: Mapping[Field, Decimal],
        ahead: Ahead | None = None,
    ) -> list[Charge]:
        """What a run with these `amounts` would spend. Raises `Refusal` if that is too much.

        Wait for `loading` first.
        """
        copies, later_s = ahead or (None, 0)
        at_s = self._served_s() + later_s
        charges: dict[Spending, Charge] = {}
        violations = []
        for shared in served.budgets:
            spenders = [each for each in shared.spenders_in(served.action) if amounts[each.field]]
            for each in spenders:
                account = self._account(device_id, each, shared.budget.window_s, copies)
                charges[account] = Charge(account, at_s, amounts[each.field])
            asked = sum((amounts[i.field] * i.scale(shared.named) for i in spenders), Decimal())
            if asked > (left := self._left(device_id, shared, at_s, copies)):
                violations.append(_overdrawn(shared, spenders[0], asked, left))
        if violations:
            advice = "Ask for less, or wait. Only an operator can raise a budget, in lab.toml."
            raise violated("budget_exceeded", violations, advice)
        return list(charges.values())

    def spend(self, charges: Sequence[Charge]) -> Iterator[Change]:
        for name, (_, at_s, amount) in {each.account.name: each for each in charges}.items():
            # A window that no budget has any longer is dropped, since it would miss this charge.
            accounts = [each.account for each in charges if each.account.name == name]
            self._accounts[name] = {account.window_s: account for account in accounts}
            for account in accounts:
                account.add(at_s, amount)
            yield changes.spent(name, at_s, amount)
            yield ClockSaved(at_s)

    def refund(self, charges: Sequence[Charge]) -> None:
        """Undo `spend`, for a run whose intent could not be written."""
        for account, at_s, amount in charges:
            if (at_s, amount) in account.entries:
                account.entries.remove((at_s, amount))
                account.total -= amount

    def balances(self, catalogue: Catalogue) -> list[BudgetBalance]:
        """One for each budget in `lab.toml`, under the capability that it names."""
        device_id, at_s = catalogue.descriptor.device_id, self._served_s()
        return [
            BudgetBalance(
                capability_id,
                dotted(shared.named.field),
                shared.budget.max,
                shared.budget.window_s,
                float(self._left(device_id, shared, at_s, None)),
            )
            for capability_id, served in catalogue.capabilities.items()
            for shared in served.budgets
            if shared.named.action is served.action
        ]

    async def load(self, catalogues: Iterable[Catalogue]) -> None:
        """Read what has been spent, so that no run has to."""
        for catalogue in list(catalogues):
            for served in catalogue.capabilities.values():
                while waiting := self.loading(catalogue.descriptor.device_id, served):
                    await waiting

    def loading(self, device_id: str, served: ServedCapability) -> Awaitable[None] | None:
        """What to wait for, if a reload or a late driver has only just set one of its budgets."""
        for shared in served.budgets:
            for spender in shared.spenders:
                name, window_s = _account_name(device_id, spender), shared.budget.window_s
                if window_s not in self._accounts[name]:
                    return self._load(name, window_s)
        return None

    async def keep_time(self) -> None:
        """Store the clock now and then. What a crash loses of it only delays a refill."""
        try:
            while True:
                await asyncio.sleep(SAVE_CLOCK_S)
                self._save_clock()
        finally:
            self._save_clock()

    async def _load(self, name: str, window_s: float) -> None:
        accounts = self._accounts[name]  # A charge meanwhile replaces this, and voids what is read.
        with suppress(StorageFailed):  # An earlier charge may still be on its way to the disk.
            await self._journal.commit()
        past = await self._journal.read(Reader.spending, name, self._served_s() - window_s)
        accounts.setdefault(window_s, Spending(name, window_s, past))

    def _save_clock(self) -> None:
        """Only while some spending is waiting to lapse, or an idle lab's log would grow."""
        at_s = self._served_s()
        accounts = [each for windows in self._accounts.values() for each in windows.values()]
        if any(each.latest_s + each.window_s > self._saved_s for each in accounts):
            self._saved_s = at_s
            self._journal.write_if_room(ClockSaved(at_s))

    def _served_s(self) -> float:
        return self._loop.time() - self._epoch_s

    def _left(
        self, device_id: str, shared: SharedBudget, at_s: float, copies: dict[str, Spending] | None
    ) -> Decimal:
        left = Decimal(str(shared.budget.max))
        for each in shared.spenders:
            account = self._account(device_id, each, shared.budget.window_s, copies)
            left -= account.spent(at_s) * each.scale(shared.named)
        return max(left, Decimal())

    def _account(
        self, device_id: str, spender: Input, window_s: float, copies: dict[str, Spending] | None
    ) -> Spending:
        name = _account_name(device_id, spender)
        if (account := self._accounts[name].get(window_s)) is None:  # Only a balance cannot wait.
            past = self._journal.read_blocking(Reader.spending, name, self._served_s() - window_s)
            return Spending(name, window_s, past)
        if copies is None:
            return account
        if (key := f"{name} {window_s}") not in copies:
            copies[key] = Spending(name, window_s, list(account.entries))
        return copies[key]


def _account_name(device_id: str, spender: Input) -> str:
    return f"{device_id}/{spender.action.name}/{dotted(spender.field)}"


def _overdrawn(shared: SharedBudget, spender: Input, asked: Decimal, left: Decimal) -> Violation:
    """The amounts are in the unit of the input that the budget names."""
    budget, unit, own = shared.budget, shared.named.unit, spender is shared.named
    source = SITE if own else f"{SITE}, {shared.key}"
    value = float(min(asked, Decimal("1e308")))  # JSON has no infinity.
    message = (
        f"{value:.15g} is more than the {float(left):.15g} that is left of a budget of "
        f"{budget.max:.15g}{f' {unit}' if unit else ''} per {budget.window_s:.15g} s"
        f"{'' if own else f' ({source})'}"
    )
    return Violation(spender.field, message, value, "budget", float(left), unit, source)
