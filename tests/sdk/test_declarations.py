"""What is derived from a driver's class, and which classes are refused."""

from __future__ import annotations

import enum
import math
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from benchgate.sdk import Driver, Limit, Run, Unit, capability, interlock
from benchgate.testing import Bench
from tests.lab.rig import Homing, Rig, Volume
from tests.support.labs import refused


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Well(BaseModel):
    kind: Literal["well"]
    name: str
    volume: Volume = 5

    @field_validator("name")
    @classmethod
    def _on_the_plate(cls, name):
        if name == "Z9":
            raise ValueError("is not on the plate")
        return name


class Trough(BaseModel):
    kind: Literal["trough"]
    volume: Annotated[float, Unit("mL"), Limit(above=0, below=2, source="manual")]


class Tree(BaseModel):
    branches: list[Tree]


class Typed(Rig):
    @capability(version="2.0.0", access_level="L4", limitations=["None yet."])
    def mix(
        self,
        run: Run,
        targets: list[Annotated[Well | Trough, Field(discriminator="kind")]],
        speed: Speed = Speed.SLOW,
        pauses: Annotated[list[float] | None, Unit("s"), Limit(max=9, source="manual")] = None,
        json: bool = False,
    ):
        """Mix.

        Gently.
        """
        self.got = (targets, speed, pauses, json)
        return self.done(run)

    @capability
    def fill(self, run: Run, channels: dict[int, Volume]):
        """Fill."""


@pytest.fixture(scope="module")
def typed():
    with Bench(Typed) as bench:
        yield bench


def test_a_schema_is_derived_inline_and_closed(typed):
    published = typed.agent.describe_device("device")["capabilities"]
    (mix,) = [each for each in published if each["capability_id"] == "rig.mix"]
    assert (mix["description"], mix["version"]) == ("Mix.\n\nGently.", "2.0.0")
    assert (mix["access_level"], mix["limitations"]) == ("L4", ["None yet."])
    inputs = mix["input_schema"]["properties"]
    assert mix["input_schema"]["required"] == ["targets"]
    assert inputs["speed"] == {"enum": ["slow", "fast"], "type": "string", "default": "slow"}
    assert inputs["pauses"]["anyOf"][0]["items"] == {
        "type": "number",
        "maximum": 9,
        "x-scp-unit": "s",
        "x-limit-sources": {"maximum": "manual"},
    }
    assert [o["additionalProperties"] for o in inputs["targets"]["items"]["oneOf"]] == [False] * 2
    assert "$ref" not in str(published)


def test_the_method_gets_its_own_types(typed):
    targets = [{"kind": "well", "name": "A1"}, {"kind": "trough", "volume": 1}]
    typed.run("mix", targets=targets, speed="fast", pauses=[1], json=True)
    made = [Well(kind="well", name="A1", volume=5), Trough(kind="trough", volume=1)]
    assert typed.driver.got == (made, Speed.FAST, [1.0], True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            {"targets": [{"kind": "trough", "volume": 2}]},
            r"targets\[0\].volume: 2 mL must be below",
        ),
        ({"targets": [{"kind": "well", "name": "A1", "volum": 1}]}, "Did you mean 'volume'"),
        ({"targets": [{"kind": "well", "name": "Z9"}]}, "is not on the plate"),
        ({"pauses": [1, 10]}, r"pauses\[1\]: 10 s is above"),
        ({"pauses": ["1"]}, "not of type"),
        ({"pauses": [True]}, "not of type"),
        ({"speed": "warp"}, 'not one of ."slow","fast"'),
    ],
)
def test_what_does_not_fit_is_refused_at_admission(typed, arguments, cause):
    with refused("invalid_arguments", cause):
        typed.run("mix", **{"targets": []} | arguments)


def test_a_key_that_the_schema_cannot_judge_is_still_refused_at_admission(typed):
    with refused("invalid_arguments", "valid integer"):
        typed.run("fill", channels={"left": 1})


def documented(function):
    function.__doc__ = "Go."
    return capability(function)


def undocumented(self, run): ...
def runless(self, volume: float): ...
def untyped(self, run, volume): ...
def starred(self, run, **options: float): ...
def listing(self, run) -> list[int]: ...
def unresolved(self, run, volume: Missing): ...  # noqa: F821
def recursive(self, run, tree: Tree): ...
def unit_on_text(self, run, name: Annotated[str, Unit("uL")]): ...
def opaque(self, run, driver: Driver): ...
def hasty(self, run):
    """Go."""


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"model_id": ""}, "must set `model_id`"),
        ({"device_class": None}, "must set `device_class`"),
        ({"risk": "low"}, "`risk` must be set"),
        ({"modes": ("hardware",)}, "cannot be served in mode 'mock'"),
        ({"cancellable": "yes"}, "cancellable: Expected `bool`"),
        ({"close": documented(lambda self, run: None)}, "`close` has its own meaning"),
        ({"door": property(interlock(lambda self: False))}, "`door` is declared, so it must be a"),
        ({"go": capability(undocumented)}, "go: it needs a docstring"),
        ({"go": capability(deadline_s=0)(hasty)}, "go: its deadline_s must be"),
        ({"go": documented(runless)}, "must be `run`"),
        ({"go": documented(untyped)}, "'volume' needs a type annotation"),
        ({"go": documented(starred)}, "name each parameter"),
        ({"go": documented(listing)}, "must return a model"),
        ({"go": documented(unresolved)}, "'Missing' is not defined"),
        ({"go": documented(recursive)}, "cannot be recursive"),
        ({"go": documented(unit_on_text)}, "belongs on a number"),
        ({"go": documented(opaque)}, "Unable to generate"),
    ],
)
def test_a_declaration_that_cannot_be_served_is_refused_with_the_cause(members, cause):
    with refused("backend_unavailable", cause), Bench(type("Bad", (Rig,), members)):
        pass


def test_every_problem_of_a_class_is_listed_at_once():
    with refused("backend_unavailable", "model_id.*device_class.*@capability.*risk"):
        Bench(type("Bare", (Driver,), {})).__enter__()


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ({"source": " ", "max": 1}, "needs a source"),
        ({}, "needs a bound"),
        ({"max": math.inf}, "finite"),
        ({"min": 2, "max": 1}, "no value"),
    ],
)
def test_a_senseless_limit_is_refused_where_it_is_written(bounds, cause):
    with pytest.raises(ValueError, match=cause):
        Limit(**{"source": "manual"} | bounds)


def test_an_interlock_is_enforced_as_a_static_method_too():
    members = {"door": staticmethod(interlock(lambda: False))}
    with Bench(type("Static", (Rig,), members)) as bench, refused("interlock_open"):
        bench.run("dose")


def risky(self, run):
    """Go."""


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"stop": Driver.stop}, "needs a native stop"),
        ({"physical_stop": None}, "where its physical stop is"),
        ({"stop": Driver.stop, "risk": "R1", "go": capability(risk="R3")(risky)}, "at R3 needs"),
    ],
)
def test_r2_hardware_that_cannot_be_stopped_is_never_constructed(members, cause):
    class Counted(Homing):
        def __init__(self, *given):
            made.append(self)
            super().__init__(*given)

    made, driver = [], type("Unsafe", (Counted,), members)
    with refused("backend_unavailable", cause), Bench(driver, mode="hardware"):
        pass
    assert made == []
    with Bench(driver, mode="mock"):
        assert made


def test_a_constructor_cannot_raise_the_risk_past_that_gate():
    class Configurable(Rig):
        def __init__(self, *given):
            super().__init__(*given)
            self.risk = "R2"

    with refused("backend_unavailable", "at R2"), Bench(Configurable, mode="hardware"):
        pass
