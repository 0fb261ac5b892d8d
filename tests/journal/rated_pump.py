"""A driver whose planned time can overflow, and which reports values that are hard to store."""

from typing import Annotated, Any

from benchgate.sdk import Driver, Limit, Run, Step, Unknown, capability

Positive = Annotated[float, Limit(above=0, max=100, source="pump manual")]


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


AWKWARD = {
    "nan": float("nan"),
    "infinity": float("inf"),
    "huge integer": 10**400,
    "endless integer": 10**5000,
    "lone surrogate": "half \ud83d",
    "deep": nested(240),
    "deeper": nested(950),
}


class RatedPump(Driver):
    """A pump that takes volume / rate seconds."""

    model_id = device_class = "pump"
    risk = "R1"

    def _plan(self, volume, rate):
        return [Step("pump", duration_s=volume / rate)] * 2

    @capability(prepare=_plan)
    def pump(self, run: Run, volume: Positive, rate: Positive) -> None:
        """Pump in two strokes."""
        for step in run.steps:
            with run.step(step):
                run.sleep(min(step.duration_s, 600))
        run.evidence("mock_trace")
        run.release()

    @capability
    def report(self, run: Run, kind: str, place: str) -> dict[str, Any]:
        """Put an awkward value in one part of the record."""
        value = AWKWARD[kind]
        with run.step(value if place == "step" else "report"):
            run.progress(**{"value": value} if place == "progress" else {})
        run.evidence("mock_trace", **{"value": value} if place == "evidence" else {})
        if place == "error":
            raise Unknown(value)
        run.release()
        return {"value": value if place == "result" else 0}

    def stop(self):
        return True
