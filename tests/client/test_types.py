"""What a type checker makes of scripts that use the clients."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs.generate import STUB, ClientStub
from tests.docs.pages import PAGES, ROOT, blocks, read

RIGHT = """
from typing import assert_type

from benchgate import AsyncClient, Client, Refusal

with Client(".") as lab:
    assert_type(lab.list_devices()[0]["state"]["available"], bool)
    assert_type(lab.run("a", "b.c", {"volume": 1})["run_id"], str)
    assert_type(next(lab.events())["id"], int)
    lab.load_labware(device_id="a", name="plate", type="t", note="Fresh.")
    lab.load_labware([{"device_id": "a", "name": "plate", "type": "t"}])
    lab.resolve_execution("run", "completed", "I looked.")
    try:
        lab.check_worklist(device_id="a", text="")
    except Refusal as refusal:
        assert_type(refusal.code, str)


async def stop(lab: AsyncClient) -> bool:
    return (await lab.emergency_stop(reason="Smoke."))["devices"][0]["confirmed"]
"""
MISTAKES = {
    "lab.list_device()": "attr-defined",
    "lab.get_execution()": "call-arg",
    "lab.get_execution('run', wait=5)": "call-arg",
    "lab.get_execution('run', wait_s='5')": "arg-type",
    "lab.list_executions(status='done')": "arg-type",
    "lab.get_plan('plan')['staus']": "typeddict-item",
    "lab.run('a', 'b.c')['status'] == 'success'": "comparison-overlap",
    "lab.load_labware(device_id='a', name='plate')": "call-overload",
    "benchgate.AsyncClient().get_plan('plan')['status']": "index",
    "benchgate.Clinet()": "attr-defined",
}
UNTYPED = "# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs"
PREAMBLE = "import benchgate\nlab = benchgate.Client()\n"


def scripts_of_the_manual():
    for page in PAGES:
        python = (block.text for block in blocks(read(page)) if block.language == "python")
        script = "".join(
            text for text in python if "from pylabrobot" not in text
        )  # It has no types.
        if re.search(r"from benchgate import .*Client", script):
            yield f"page_{page.stem.replace('-', '_')}.py", script


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """mypy's findings in all of the scripts, as file, line, code and message."""
    folder = tmp_path_factory.mktemp("scripts")
    scripts = {"right.py": RIGHT, "wrong.py": PREAMBLE + "\n".join(MISTAKES)}
    scripts |= dict(scripts_of_the_manual())
    scripts |= {file.name: read(file) for file in (ROOT / "examples").glob("*.py")}
    assert {"page_using_a_lab.py", "normalise.py"} <= scripts.keys()
    for name, script in scripts.items():
        (folder / name).write_text(f"{script}\n{UNTYPED}\n", encoding="utf-8")
    # With the project's own options, mypy can use what `make lint` has cached.
    command = (sys.executable, "-m", "mypy", *(folder / name for name in scripts))
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 1, done.stdout + done.stderr
    found = re.findall(r"^(.*?):(\d+): error: (.*)  \[([\w-]+)\]$", done.stdout, re.MULTILINE)
    return [(Path(file).name, int(line), code, message) for file, line, message, code in found]


def test_the_stub_is_current():
    current = ClientStub().text() == read(STUB)
    assert current, "Run `python docs/generate.py`, and commit what it rewrites."


def test_a_right_script_passes_as_do_those_of_the_manual_and_the_examples(errors):
    assert [error for error in errors if error[0] != "wrong.py"] == []


def test_each_mistake_in_a_wrong_script_is_found(errors):
    found = {line: code for file, line, code, _ in errors if file == "wrong.py"}
    assert found == dict(enumerate(MISTAKES.values(), PREAMBLE.count("\n") + 1))
