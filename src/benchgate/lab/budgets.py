"""Rolling budgets, on a clock that runs only while a server does.

That clock is monotonic and is stored with what was spent, so neither a restart nor a change of
the time of day brings any budget back sooner.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from benchgate.api.results import BudgetBalance
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.writer import Change
from benchgate.model.data import JsonObject, dotted
from benchgate.model.limits import SITE, Budget
from benchgate.model.offer import Catalogue, Offer
from benchgate.model.refusal import Violation, violated
from benchgate.model.schema import UNIT, Field, numbers, values_at

SAVE_CLOCK_S = 60


class Account:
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


class Charge(NamedTuple):
    account: Account
    at_s: float
    amount: Decimal


class Budgets:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._loop = asyncio.get_running_loop()
        self._epoch_s = self._loop.time() - journal.served_s()
        self._accounts: dict[str, Account] = {}

    def charges(
        self,
        device_id: str,
        offer: Offer,
        arguments: JsonObject,
        ahead: tuple[dict[str, Account], float] | None = None,
    ) -> list[Charge]:
        """What a run would spend. Raises `Refusal` if that is more than is left.

        For a rehearsal, `ahead` is its own copies of the accounts, and how far on in time it is.
        """
        charges, violations = [], []
        for field, budget, account, left in self._balances(device_id, offer, ahead):
            amount = sum((abs(Decimal(str(v))) for v in values_at(arguments, field)), Decimal())
            charges.append(Charge(account, self._served_s() + (ahead[1] if ahead else 0), amount))
            if amount > left:
                unit = dict(numbers(offer.capability.input_schema))[field].get(UNIT)
                message = (
                    f"{amount:g} is more than the {left:g} that is left of a budget of "
                    f"{budget.max:g}{f' {unit}' if unit else ''} per {budget.window_s:g} s"
                )
                asked = float(min(amount, Decimal("1e308")))
                violations.append(
                    Violation(field, message, asked, "budget", float(left), unit, SITE)
                )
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
            for capability_id, offer in catalogue.offers.items()
            for field, budget, _, left in self._balances(catalogue.descriptor.device_id, offer)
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
        self._journal.note(changes.served(self._served_s()))

    def _served_s(self) -> float:
        return self._loop.time() - self._epoch_s

    def _balances(
        self, device_id: str, offer: Offer, ahead: tuple[dict[str, Account], float] | None = None
    ) -> Iterator[tuple[Field, Budget, Account, Decimal]]:
        for field, budget in offer.budgets.items():
            name, at_s = f"{device_id}/{offer.action.name}/{dotted(field)}", self._served_s()
            account = self._accounts.get(name)
            if account is None or account.window_s != budget.window_s:
                past = self._journal.spending(name, at_s - budget.window_s)
                account = self._accounts[name] = Account(name, budget.window_s, past)
            if ahead:
                if name not in ahead[0]:
                    ahead[0][name] = Account(name, account.window_s, list(account.entries))
                account, at_s = ahead[0][name], at_s + ahead[1]
            left = max(Decimal(str(budget.max)) - account.spent(at_s), Decimal())
            yield field, budget, account, left
