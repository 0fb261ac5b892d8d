"""Finding a lab's methods and asking them for steps, with real workers."""

import asyncio
import hashlib
import time
from contextlib import asynccontextmanager

import psutil
import pytest

from benchgate.api.discovery import OneCapability, SearchCapabilities
from benchgate.api.methods import ListMethods
from benchgate.config.folder import LabFolder
from benchgate.config.labfile import read_lab
from benchgate.lab.lab import Lab
from benchgate.model.refusal import Refusal
from benchgate.worker.methods import process
from tests.support.command import in_process, printed
from tests.support.labs import PUMP, has_ended, refused

pytestmark = pytest.mark.anyio

DISPENSER = """
[devices.dispenser]
driver = "demo-dispenser"
mode = "mock"
labware.stock = { type = "container.bottle.example", volume_ul = 900, sample = "buffer" }
"""
SOAK = '''
from typing import Annotated
from pydantic import Field
from benchgate.sdk import Unit

EXAMPLE = {"times": 2}

def soak(
    times: Annotated[int, Field(ge=1, le=5), "How often"],
    each_s: Annotated[float, Unit("s"), Field(ge=0)] = 1.5,
):
    """Leave a membrane in buffer.

    It only waits.
    """
    print("soaking")
    for _ in range(times):
        yield {"wait_s": each_s}
'''
AWKWARD = '''
import os, pathlib, sys, time
from benchgate.sdk import Invalid

def awkward(how: str):
    """Go wrong."""
    pathlib.Path("pid").write_text(str(os.getpid()))
    if how == "raise":
        open(pathlib.Path(__file__).parent / "absent" / "table.csv")
    if how == "refuse":
        raise ExceptionGroup("", [Invalid("how", message="no"), Invalid("how", message="never")])
    if how == "crash":
        os._exit(3)
    if how == "exit":
        sys.exit(4)
    if how == "hang":
        time.sleep(1000)
    if how == "print":
        os.write(1, b"{not json\\n" * 100_000)
    if how == "edit":
        pathlib.Path(__file__).write_text(pathlib.Path(__file__).read_text() + "\\n")
    deep = {}
    for _ in range(40):
        deep = {"arguments": deep}
    return {
        "endless": iter(lambda: {"wait_s": 0}, None),
        "big": [{"manual": "x" * 2**20}] * 9,
        "deep": [deep],
        "one": {"wait_s": 0},
        "text": ["wait"],
        "nan": [{"wait_s": float("nan")}],
    }.get(how, [{"wait_s": 0}])
'''


def write(root, **methods):
    (root / "methods").mkdir(exist_ok=True)
    (root / "lab.toml").write_text(DISPENSER)
    for name, text in methods.items():
        (root / "methods" / f"{name}.py").write_text(text)


@asynccontextmanager
async def methods_of(root, **methods):
    write(root, **methods)
    (folder := LabFolder(root)).make_state()
    lab = Lab(folder, read_lab(folder))
    try:
        await lab.start()
        yield lab.methods
    finally:
        await lab.close()


async def listed(methods, **given):
    found = await methods.list_methods(None, ListMethods(**given))
    return {each.name: each for each in found.methods if each.source == "lab"}


async def test_a_method_gives_its_steps_with_its_defaults_and_the_hash_of_its_file(tmp_path):
    async with methods_of(tmp_path, soak=SOAK) as methods:
        given = await methods.steps_of("soak", {"times": 2})
        assert given.steps == [{"wait_s": 1.5}] * 2
        assert given.arguments == {"times": 2, "each_s": 1.5}
        file = tmp_path / "methods/soak.py"
        assert given.sha256 == hashlib.sha256(file.read_bytes()).hexdigest()

        with refused("invalid_arguments") as caught:
            await methods.steps_of("soak", {"times": 6, "each_s": -1, "time": 1})
        paths = [tuple(each["path"]) for each in caught.value.details["violations"]]
        assert sorted(paths) == [(), ("each_s",), ("times",)]
        with refused("unknown_method", "Did you mean 'soak'"):
            await methods.steps_of("sock", {})


async def test_an_edit_of_a_method_or_of_what_it_imports_takes_effect_with_a_new_hash(tmp_path):
    rest = 'def rest():\n "Rest."\n from ._times import LONG\n return [{"wait_s": LONG}]'
    async with methods_of(tmp_path, rest=rest, _times="LONG = 1") as methods:
        before = await methods.steps_of("rest", {})
        write(tmp_path, _times="LONG = 2")
        after = await methods.steps_of("rest", {})
    assert (before.steps, after.steps) == ([{"wait_s": 1}], [{"wait_s": 2}])
    assert before.sha256 != after.sha256


async def test_a_method_sees_the_labware_that_its_arguments_name(tmp_path):
    look = """
from benchgate.sdk import Containers

def look(containers: Containers, tube: str):
    "Say how full a tube is."
    return [{"manual": f"{containers.well(tube).volume_ul} uL"}]
"""
    async with methods_of(tmp_path, look=look) as methods:
        given = await methods.steps_of("look", {"tube": "dispenser/stock"})
        assert given.steps == [{"manual": "900.0 uL"}]
        with refused("precondition_unmet", "there is no container 'dispenser/stick'"):
            await methods.steps_of("look", {"tube": "dispenser/stick"})


async def test_a_method_that_goes_wrong_says_how_and_can_be_used_again(tmp_path):
    causes = {
        "raise": r"FileNotFoundError: .* 'table.csv' \(awkward.py, line 9\)",
        "crash": r"exit code 3",
        "exit": r"SystemExit: 4",
        "endless": r"more than 10,000 steps",
        "big": r"more than 8 MiB",
        "deep": r"nested deeper",
        "one": r"must give a list of steps, and gave dict",
        "text": r"step 1 is a str",
        "nan": r"not JSON compliant",
        "edit": r"changed while it ran",
    }
    async with methods_of(tmp_path, awkward=AWKWARD) as methods:
        for how, cause in causes.items():
            with refused("method_failed", cause) as caught:
                await methods.steps_of("awkward", {"how": how})
            assert "Traceback" not in caught.value.message
            assert tmp_path.name not in caught.value.message
        with refused("invalid_arguments", "how: no; how: never"):
            await methods.steps_of("awkward", {"how": "refuse"})
        assert (await methods.steps_of("awkward", {"how": "print"})).steps == [{"wait_s": 0}]


async def test_a_method_that_hangs_is_ended_and_holds_up_no_other(tmp_path, monkeypatch):
    async with methods_of(tmp_path, awkward=AWKWARD, soak=SOAK) as methods:
        await methods.steps_of("soak", {"times": 1})
        await methods.steps_of("awkward", {"how": "well"})
        worker = psutil.Process(int((tmp_path / "pid").read_text()))
        monkeypatch.setattr(process, "DEADLINE_S", 2)
        hanging = asyncio.create_task(methods.steps_of("awkward", {"how": "hang"}))
        assert (await methods.steps_of("soak", {"times": 1})).steps
        assert not hanging.done()
        with pytest.raises(Refusal, match="still running after the limit of 2 s"):
            await hanging
        assert has_ended(worker)


async def test_methods_are_listed_described_and_searched_and_a_broken_one_says_why(tmp_path):
    async with methods_of(tmp_path, soak=SOAK, broken="import absent_library") as methods:
        brief = await listed(methods)
        assert brief["soak"].description == "Leave a membrane in buffer."
        assert brief["soak"].input_schema is None
        assert brief["broken"].fault.endswith("'absent_library' (broken.py, line 1)")

        full = (await listed(methods, name="soak"))["soak"]
        assert full.example == {"times": 2}
        assert full.input_schema["properties"]["times"]["description"] == "How often"
        described = await methods.describe_capability(None, OneCapability(capability_id="soak"))
        assert described.capability.input_schema == full.input_schema
        found = await methods.search_capabilities(None, SearchCapabilities("membranes"))
        assert [match.method for match in found.methods] == ["soak"]

        write(tmp_path, broken=SOAK.replace("def soak", "def broken"))
        assert (await listed(methods))["broken"].fault is None


async def test_a_method_is_imported_only_when_asked_for_and_not_again_to_be_listed(tmp_path):
    counting = 'open("imports", "a").write("x")\n' + SOAK
    for restarted in (False, True):
        async with methods_of(tmp_path, soak=counting) as methods:
            assert (tmp_path / "imports").exists() == restarted
            assert "soak" in await listed(methods)
            cache, give_up = tmp_path / ".benchgate/methods.json", time.monotonic() + 10
            while not (cache.exists() and b"membrane" in cache.read_bytes()):
                assert time.monotonic() < give_up
                await asyncio.sleep(0.01)
    assert (tmp_path / "imports").read_text() == "x"


def test_check_reports_each_broken_method(tmp_path):
    write(
        tmp_path,
        soak=SOAK,
        misnamed=SOAK,
        untyped='def untyped(volume):\n "Do."',
        example=SOAK.replace("def soak", "def example").replace('"times": 2', '"times": 9'),
        **{"two words": SOAK},
    )
    done = in_process("check", "--lab", tmp_path)
    assert done.returncode == 1
    assert done.stdout.splitlines()[1:-1] == [
        "FAILED  the method example: its EXAMPLE does not fit its parameters: times 9 is above "
        "the maximum of 5",
        "FAILED  the method misnamed: misnamed.py must define a function called misnamed",
        "passed  the method soak",
        "FAILED  the method two words: its file's name must be a letter and then letters, digits "
        "or _, up to 64",
        "FAILED  the method untyped: TypeError: the parameter 'volume' needs a type annotation",
    ]


def test_a_method_on_hardware_is_not_run_unasked_and_has_its_hash_on_the_plan(new_lab):
    prime = """
def prime(volume: float = 10):
    "Prime the pump."
    return [{"device_id": "pump", "capability_id": "pump.dose", "arguments": {"volume": volume}}]
"""
    lab = new_lab(PUMP, {"methods/prime.py": prime})
    lab.operator.enable_device("pump")
    assert printed(lab, "method", "prime", code=1)["error"]["code"] == "confirmation_required"
    assert not printed(lab, "method", "prime", "volume=1e9", "--yes", code=1)["ok"]
    assert "dose 10" not in lab.sent()

    account = printed(lab, "method", "prime", "--yes")
    sha256 = hashlib.sha256((lab.root / "methods/prime.py").read_bytes()).hexdigest()
    assert account["methods"] == [{"name": "prime", "sha256": sha256}]
    assert lab.sent().count("dose 10") == 1
