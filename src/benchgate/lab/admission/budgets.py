"""Rolling budgets, on a clock that runs only while a server does.

That clock is monotonic and is stored with what was spent, so neither a restart nor a change of
the time of day brings any budget back sooner.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from benchgate.api.discovery import BudgetBalance
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.writer import Change
from benchgate.model.catalogue import Catalogue, ServedCapability
from benchgate.model.data import JsonObject, dotted
from benchgate.model.limits import SITE, Budget
from benchgate.model.refusal import Violation, violated
from benchgate.model.schema import UNIT, Field, numbers, values_at

SAVE_CLOCK_S = 60


class Spending:
    """What has been spent of one budget within its window."""

    def __init__(self, name: str, window_s: float, past: list[tuple[float, Decimal]]) -> None:
        self.name = name
        self.window_s = window_s
        self.entries = deque(past)
        self.total = sum((amount for _, amount in past), Decimal())

    def add(self, at_s: float, amount: Decimal) -> None:
        self.entries.append((at_s, amount))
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


class _Balance(NamedTuple):
    field: Field
    budget: Budget
    account: Spending
    at_s: float
    left: Decimal

    def overdrawn_by(self, amount: Decimal, served: ServedCapability) -> Violation:
        unit = dict(numbers(served.capability.input_schema))[self.field].get(UNIT)
        message = (
            f"{amount:g} is more than the {self.left:g} that is left of a budget of "
            f"{self.budget.max:.15g}{f' {unit}' if unit else ''} per {self.budget.window_s:.15g} s"
        )
        asked = float(min(amount, Decimal("1e308")))  # JSON has no infinity.
        return Violation(self.field, message, asked, "budget", float(self.left), unit, SITE)


class Budgets:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._loop = asyncio.get_running_loop()
        self._epoch_s = self._loop.time() - journal.served_s()
        self._accounts: dict[str, Spending] = {}

    def charges(
        self,
        device_id: str,
        served: ServedCapability,
        arguments: JsonObject,
        ahead: Ahead | None = None,
    ) -> list[Charge]:
        """What a run would spend. Raises `Refusal` if that is more than is left."""
        charges, violations = [], []
        for balance in self._balances(device_id, served, ahead):
            values = values_at(arguments, balance.field)
            amount = sum((abs(Decimal(str(value))) for value in values), Decimal())
            charges.append(Charge(balance.account, balance.at_s, amount))
            if amount > balance.left:
                violations.append(balance.overdrawn_by(amount, served))
        if violations:
            advice = "Ask for less, or wait. Only an operator can raise a budget, in lab.toml."
            raise violated("budget_exceeded", violations, advice)
        return charges

    def spend(self, charges: list[Charge]) -> Iterator[Change]:
        for account, at_s, amount in charges:
            account.add(at_s, amount)
            yield changes.spent(account.name, at_s, amount)
            yield changes.served(at_s)

    def refund(self, charges: list[Charge]) -> None:
        """Undo `spend`, for a run whose intent could not be written."""
        for account, at_s, amount in charges:
            if (at_s, amount) in account.entries:
                account.entries.remove((at_s, amount))
                account.total -= amount

    def balances(self, catalogue: Catalogue) -> list[BudgetBalance]:
        return [
            BudgetBalance(capability_id, dotted(field), budget.max, budget.window_s, float(left))
            for capability_id, served in catalogue.capabilities.items()
            for field, budget, *_, left in self._balances(catalogue.descriptor.device_id, served)
        ]

    async def keep_time(self) -> None:
        """Store the clock now and then. What a crash loses of it only delays a refill."""
        try:
            while True:
                await asyncio.sleep(SAVE_CLOCK_S)
                self._save_clock()
        finally:
            self._save_clock()

    def _save_clock(self) -> None:
        self._journal.write_if_room(changes.served(self._served_s()))

    def _served_s(self) -> float:
        return self._loop.time() - self._epoch_s

    def _balances(
        self, device_id: str, served: ServedCapability, ahead: Ahead | None = None
    ) -> Iterator[_Balance]:
        for field, budget in served.budgets.items():
            name, at_s = f"{device_id}/{served.action.name}/{dotted(field)}", self._served_s()
            account = self._accounts.get(name)
            if account is None or account.window_s != budget.window_s:
                past = self._journal.spending(name, at_s - budget.window_s)
                account = self._accounts[name] = Spending(name, budget.window_s, past)
            if ahead:
                copies, later_s = ahead
                if name not in copies:
                    copies[name] = Spending(name, account.window_s, list(account.entries))
                account, at_s = copies[name], at_s + later_s
            left = max(Decimal(str(budget.max)) - account.spent(at_s), Decimal())
            yield _Balance(field, budget, account, at_s, left)
