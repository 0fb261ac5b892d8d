"""The driver: a capability for each reading, value and action that the settings list."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from pydantic import BaseModel, create_model

from benchgate.drivers.scpi import values
from benchgate.drivers.scpi.line import Line
from benchgate.drivers.scpi.settings import (
    OUTPUTS_ON,
    Action,
    Check,
    ReadingSettings,
    Settings,
    Stop,
    Value,
)
from benchgate.sdk import (
    Backend,
    Driver,
    Failed,
    Invalid,
    Mode,
    Run,
    Unknown,
    capability,
    interlock,
)

READ_BACK_PATIENCE_S = 0.5
DONE_POLL_S = 0.05
_NOT_EXECUTED = range(-299, -99)
"""SCPI's command and execution errors, after which the instrument is as it was."""

Member = Callable[..., Any]


class Scpi(Driver):
    """An instrument that speaks SCPI."""

    provider = "PyVISA"
    modes = ("mock", "hardware")
    _options: ClassVar[Settings]
    _line: Line

    @classmethod
    def backends(cls) -> Sequence[Backend]:
        example = {
            "address": "TCPIP::127.0.0.1::5025::SOCKET",
            "identity": "ACME",
            "model_id": "meter",
            "risk": "R0",
            "readings": {"voltage": {"query": "MEAS:VOLT?", "unit": "V"}},
        }
        return [
            Backend(
                name="@py",
                instrument="Any SCPI instrument that PyVISA can open",
                tested_against="A stand-in on a loopback socket, through pyvisa-py",
                settings=example,
                remarks="Serial, USB and GPIB have not been tried.",
            ),
            Backend(
                name="simulation",
                instrument="Whatever a pyvisa-sim file describes",
                tested_against="The conformance check, on pyvisa-sim",
                mode="mock",
                settings=example | {"simulation": "meter.yaml"},
            ),
        ]

    @classmethod
    def configured(cls, mode: Mode, settings: Mapping[str, Any]) -> type[Driver]:
        options = Settings.read(settings)
        _check_address(options.address)
        # Either mistake would label one world as the other, and `mock` needs no enabling.
        mismatched = mode != "schema_validation" and (mode == "mock") != bool(options.simulation)
        if mismatched or "@sim" in options.library:
            message = "mode mock needs a pyvisa-sim file here, and hardware cannot have one"
            raise Invalid("settings", "simulation", message=message)
        members: dict[str, Any] = {
            "__doc__": options.description,
            "__module__": __name__,
            "_options": options,
            "model_id": options.model_id,
            "device_class": options.device_class,
            "display_name": options.identity,
            "backend_id": "benchgate.scpi.v1",
            "risk": options.risk,
            "physical_stop": options.physical_stop,
            "poll_period_s": options.poll_period_s,
            "interlock_stale_s": max(cls.interlock_stale_s, 2 * options.timeout_s),
            "files": [options.simulation] if options.simulation else [],
            "cancellable": bool(options.actions and options.stop and options.stop.stopped),
            **dict(_capabilities(options)),
            **{name: _interlock(name, check) for name, check in options.interlocks.items()},
        }
        if options.stop:
            members["stop"] = _stop(options.stop)
        if options.outputs or any(each.poll for each in options.readings.values()):
            members["state"], members["poll"] = _polling(options)
        return type(cls.__name__, (cls,), members)

    def open(self) -> None:
        self._line = Line(self._options)

    def close(self) -> None:
        self._line.close()

    def diagnose(self) -> list[str]:
        """Asking an instrument who it is moves nothing."""
        Line(self._options).close()
        return []

    def _send(self, run: Run, command: str) -> None:
        """Send one command as a step, and then read what the instrument thought of it."""
        with self._line.turn():
            try:
                for _, earlier in self._line.errors():
                    print(f"An earlier error of {self.device_id}: {earlier}")
            except Exception as error:
                run.release()
                raise Failed(
                    "The instrument does not answer, so nothing was sent.", code="instrument_error"
                ) from error
            with run.step(command):
                self._line.write(command)
                if errors := self._line.errors():
                    said = f"The instrument reported: {'; '.join(text[:200] for _, text in errors)}"
                    if ";" in command or any(number not in _NOT_EXECUTED for number, _ in errors):
                        raise Unknown(said, code="instrument_error")
                    run.release()
                    raise Failed(said, code="instrument_error")

    def _holds(self, check: Check) -> bool:
        return values.same(check.answer, self._line.ask(check.query))

    def _observe_outputs(self) -> None:
        """After a command, so that a plan which pauses at once knows what is on."""
        if self._options.outputs:
            with suppress(Exception):  # It is no part of the run. The next poll logs the cause.
                self.poll()

    def _reading(self, reading: ReadingSettings) -> Any:
        answer = self._line.ask(reading.query)
        return answer if reading.type == "text" else values.number_in(answer)


def _check_address(address: str) -> None:
    from pyvisa import rname

    try:
        rname.parse_resource_name(address)
    except rname.InvalidResourceName:
        message = "it must be a full VISA address, such as TCPIP::192.0.2.7::5025::SOCKET"
        raise Invalid("settings", "address", message=message) from None
    if "*" in address or "?" in address:
        message = "it must name one instrument, with no wildcard"
        raise Invalid("settings", "address", message=message)


def _capabilities(options: Settings) -> Iterator[tuple[str, Member]]:
    for name, reading in options.readings.items():
        get = partial(Scpi._reading, reading=reading)
        yield f"read_{name}", _read(name, reading.description, _type_of(reading), get)
    for name, value in options.values.items():
        yield f"read_{name}", _read(name, None, values.result_type(value), _getter(value))
        yield f"set_{name}", _write(name, value)
    for name, action in options.actions.items():
        yield name, _invoke(action, options.timeout_s)


def _type_of(reading: ReadingSettings) -> Any:
    return str if reading.type == "text" else values.number_type(reading.unit)


def _getter(value: Value) -> Callable[[Scpi], Any]:
    return lambda driver: values.value_in(value, driver._line.ask(value.query))


def _described(method: Member, description: str, returns: Any = None, **inputs: Any) -> Member:
    method.__doc__, method.__annotations__ = description, {**inputs, "return": returns}
    return method


def _read(name: str, description: str | None, kind: Any, get: Callable[..., Any]) -> Member:
    def read(self: Scpi, run: Run) -> Any:
        return {"value": get(self)}

    described = _described(read, description or f"Read {name}.", create_model(name, value=kind))
    return capability(kind="read", fresh_for_s=0)(described)


def _write(name: str, declared: Value) -> Member:
    def write(self: Scpi, run: Run, value: Any) -> Any:
        self._send(run, values.command_for(declared, value))
        self._observe_outputs()

    def read_back(self: Scpi) -> dict[str, Any]:
        try:
            return {"value": _getter(declared)(self)}
        except Failed as unreadable:  # The command has been sent, so this is no clean failure.
            raise Unknown(unreadable.error.message, code="instrument_error") from None

    result = create_model(name, value=values.result_type(declared))
    description = declared.description or f"Set {name}."
    described = _described(write, description, result, value=values.input_type(declared))
    return capability(
        kind="write",
        does=declared.does,
        risk=declared.risk,
        read_back=read_back,
        tolerance=declared.tolerance,
    )(described)


def _invoke(action: Action, timeout_s: float) -> Member:
    def invoke(self: Scpi, run: Run) -> None:
        self._send(run, action.command)
        while not self._holds(action.done):
            run.sleep(DONE_POLL_S)
        if errors := self._line.errors():
            raise Unknown(f"The instrument reported: {errors[0][1][:200]}", code="instrument_error")
        self._observe_outputs()
        run.evidence("device_reported", query=action.done.query, answer=action.done.answer)
        run.release()

    done = action.done
    completion = f"The instrument answers {done.query} with {done.answer}, and reports no error."
    deadline_s = 2 * action.duration_s + 10 * timeout_s
    described = _described(invoke, action.description)
    return capability(
        does=action.does, risk=action.risk, deadline_s=deadline_s, completion=completion
    )(described)


def _interlock(name: str, check: Check) -> Member:
    return interlock(_described(lambda self: self._holds(check), check.description or name))


def _stop(declared: Stop) -> Member:
    def stop(self: Scpi) -> bool | None:
        self._line.write(declared.command)
        if declared.stopped is None:
            return None
        with suppress(TimeoutError), self._line.turn(READ_BACK_PATIENCE_S):
            return self._holds(declared.stopped)
        return None

    return stop


def _polling(options: Settings) -> tuple[type[BaseModel], Member]:
    """The state's model, and the `poll` that fills it. An overload makes only its reading null."""
    polled = {name: each for name, each in options.readings.items() if each.poll}
    fields: dict[str, Any] = {name: _type_of(each) | None for name, each in polled.items()}
    if options.outputs:
        fields[OUTPUTS_ON] = list[str]
    state: type[BaseModel] = create_model("State", **fields)

    def poll(self: Scpi) -> None:
        seen: dict[str, Any] = dict.fromkeys(polled)
        for name, reading in polled.items():
            with suppress(Failed):
                seen[name] = self._reading(reading)
        with self._line.turn():  # So that older outputs cannot be published after newer ones.
            if options.outputs:
                seen[OUTPUTS_ON] = [
                    name
                    for name, output in options.outputs.items()
                    if not values.same(output.off, self._line.ask(output.query))
                ]
            self.observe(state(**seen))

    return state, poll
