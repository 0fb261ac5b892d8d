"""The kinds of change that the log holds. They are the journal's format.

A change records a result, such as what a well now holds, and never the reasoning that led to it.
A kind that has been released keeps its tag and its fields, and may only gain fields with defaults.
"""

from msgspec import Raw, Struct

NULL = Raw(b"null")


class Change(Struct, frozen=True, tag_field="change", omit_defaults=True, gc=False):
    """A `Raw` field is JSON that was encoded once, and is copied into the log and the tables."""


class RunAdded(Change, frozen=True, tag="run.added"):
    number: int
    run_id: str
    device_id: str
    idempotency_key: str | None
    status: str
    released: bool
    terms: Raw
    record: Raw
    """Without its arguments, which can be large and never change."""
    arguments: Raw
    effective_arguments: Raw = NULL
    """Null if they are the same."""


class RunStarted(Change, frozen=True, tag="run.started"):
    number: int
    at: str


class RunChanged(Change, frozen=True, tag="run.changed"):
    number: int
    status: str
    released: bool
    record: Raw


class RunTermsChanged(Change, frozen=True, tag="run.terms_changed"):
    number: int
    terms: Raw


class StepChanged(Change, frozen=True, tag="step.changed"):
    run: int
    number: int
    step: Raw


class EventAdded(Change, frozen=True, tag="event.added"):
    """Its id is its place among the log's events, from 1."""

    at: str
    kind: str
    actor: str
    device_id: str | None
    run_id: str | None
    data: Raw


class LabwareChanged(Change, frozen=True, tag="labware.changed"):
    labware_id: str
    placed: bool
    barcode: str | None
    labware: Raw


class WellChanged(Change, frozen=True, tag="well.changed"):
    labware_id: str
    name: str
    well: Raw
    entry: int = 0
    """The entry of history from which the well holds this. It is 0 if format 1 wrote it."""


class InitialLabwareLoaded(Change, frozen=True, tag="initial_labware.loaded"):
    place: str


class HistoryAdded(Change, frozen=True, tag="history.added"):
    id: int
    source: str | None
    target: str
    entry: Raw
    mixture_ids: str | None = None
    """The shared mixtures whose samples it has besides those that it lists, between spaces."""
    plan_id: str | None = None
    """The plan for whose step a person entered it."""


class MixtureAdded(Change, frozen=True, tag="mixture.added"):
    mixture_id: str
    record: Raw


class QuantificationAdded(Change, frozen=True, tag="quantification.added"):
    run_id: str
    """That of its reading."""
    quantification: Raw


class PlanAdded(Change, frozen=True, tag="plan.added"):
    number: int
    plan_id: str
    idempotency_key: str | None
    content: str
    live: bool
    state: Raw
    plan: Raw


class WorklistAdded(Change, frozen=True, tag="worklist.added"):
    number: int
    fingerprint: str


class PlanChanged(Change, frozen=True, tag="plan.changed"):
    number: int
    live: bool
    state: Raw


class PlanScheduled(Change, frozen=True, tag="plan.scheduled"):
    number: int
    schedule: Raw


class PlanStepChanged(Change, frozen=True, tag="plan_step.changed"):
    plan: int
    step: int
    state: Raw


class KeyVoided(Change, frozen=True, tag="key.voided"):
    scope: str
    key: str


class FactChanged(Change, frozen=True, tag="fact.changed"):
    name: str
    value: str | None
    """None deletes it."""


class TokenChanged(Change, frozen=True, tag="token.changed"):
    hash: str
    token: Raw


class SignInChanged(Change, frozen=True, tag="sign_in.changed"):
    hash: str
    sign_in: Raw
    """Null ends it."""


class ReviewChanged(Change, frozen=True, tag="review.changed"):
    device_id: str
    review: Raw
    """Null withdraws it."""


class BudgetSpent(Change, frozen=True, tag="budget.spent"):
    account: str
    served_s: float
    amount: str


class ClockSaved(Change, frozen=True, tag="clock.saved"):
    seconds: float
