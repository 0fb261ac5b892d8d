"""Writes a folder for `formats` with the checkout that Python imports. Give it the folder's path.

It uses only what the first release had, so that any release can run it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil

import benchgate
from benchgate import Client

TESTS = Path(benchgate.__file__).parents[2] / "tests"
DRIVERS = (TESTS / "labs/pump.py", TESTS / "labs/robot.py", TESTS / "lab/plans/workcell.py")
LAB_TOML = """\
[devices.left]
driver = "robot:Robot"
mode = "mock"
labware.plate = { type = "plate6", site = "s1", volume_ul = 50, sample = "dye", barcode = "007" }

[devices.right]
driver = "robot:Robot"
mode = "mock"

[devices.pump]
driver = "pump:Pump"
mode = "hardware"
budgets.dose.volume = { max = 100, window_s = 86400 }

[devices.pipette]
driver = "workcell:Pipette"
mode = "mock"
labware.a = { type = "plate", volume_ul = 100, sample = "buffer" }
labware.b = { type = "plate" }
"""
WORKLIST = "Source,Source Well,Target,Target Well,Volume (uL)\na,B1,b,B2,7\n"


def until(condition):
    while not condition():
        time.sleep(0.01)


def dose(volume):
    return {"device_id": "pump", "capability_id": "pump.dose", "arguments": {"volume": volume}}


def transfer(*moves):
    moves = [{"source": a, "target": b, "volume": volume} for a, b, volume in moves]
    return {"device_id": "left", "capability_id": "robot.transfer", "arguments": {"moves": moves}}


def work(agent, operator, url):
    operator.create_token("gone", "viewer")
    operator.revoke_token("gone")
    secret = operator.create_sign_in_link()["path"].partition("#")[2]
    with httpx2.Client(headers={"Origin": url}, trust_env=False) as web:
        assert web.post(f"{url}/sign-in", data={"secret": secret}).is_success
    operator.enable_device("pump", note="Inspected.")
    agent.run(**dose(10), idempotency_key="first dose")
    agent.settle("pump", "void")

    pool = [{"sample_id": f"s{n:02}", "concentration": n + 1, "unit": "nM"} for n in range(12)]
    plate = {"type": "plate6", "name": "plate", "site": "s1"}
    operator.load_labware(device_id="right", barcode="0041", **plate)
    operator.unload_labware(container_id="right/plate")
    operator.load_labware(device_id="right", barcode="0042", volume_ul=12.5, **plate)
    operator.load_labware(
        device_id="left", type="plate6", name="pool", site="s2", volume_ul=60, samples=pool
    )
    agent.run(**transfer(("plate/A1", "plate/B1", 5), ("pool/A1", "plate/A3", 50)))
    operator.set_container(container_id="left/plate/B3", volume_ul=48.5, note="Weighed. é")
    agent.submit_worklist(device_id="pipette", text=WORKLIST, wait_s=25)

    skipped = agent.submit_plan({"name": "skipped", "steps": [{"manual": "Look."}]})["plan_id"]
    agent.pause_plan(skipped)
    operator.resume_plan(skipped, "skip", "1", wait_s=25)
    assay = {"name": "assay", "steps": [dose(5), {"manual": "Change the tubing."}, dose(7)]}
    plan_id = agent.submit_plan(assay, idempotency_key="assay")["plan_id"]
    until(lambda: agent.get_plan(plan_id)["status"] == "waiting")


def questions(agent):
    yield from (("list_executions", {}), ("list_containers", {}), ("list_plans", {}))
    yield from (("trace_sample", {"sample_id": name}) for name in ("dye", "s11"))
    yield from (("get_container", {"container_id": f"left/plate/{n}3"}) for n in "AB")
    yield "list_events", {"after": 0, "limit": agent.list_events(limit=1)["last_id"]}
    for plan in agent.list_plans()["plans"]:
        yield "get_plan", {"plan_id": plan["plan_id"]}
    for run in agent.list_executions()["runs"]:
        yield "inspect_execution", {"run_id": run["run_id"]}


def end_server(root, how):
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        server = psutil.Process(json.loads((root / ".benchgate/server.json").read_text())["pid"])
        how(server)
        until(lambda: server.status() == psutil.STATUS_ZOMBIE)


def write(stored, root):
    state = root / ".benchgate"
    for folder in (stored, root):
        (folder / "lab.toml").write_text(LAB_TOML)
    for driver in DRIVERS:
        shutil.copy(driver, root)
    with Client(root) as agent:
        agent.list_devices()
        serving = json.loads((state / "server.json").read_text())
        with Client(root, token=serving["cli_token"]) as local:
            token = local.create_token("olga", "operator")["token"]
        with Client(root, token=token) as operator:
            work(agent, operator, serving["url"])
        backup = ["backup", stored / "backup.zip", "--lab", root]
        subprocess.run([sys.executable, "-m", "benchgate", *backup], check=True)
        (root / "stall-aspirate").touch()
        held = transfer(("plate/A2", "plate/B2", 10)) | {"idempotency_key": "cut short"}
        run_id = agent.submit_execution(held)["run_id"]
        until(lambda: agent.get_execution(run_id)["progress"].get("step") == "aspirate")
    end_server(root, psutil.Process.kill)
    (root / "stall-aspirate").unlink()
    with zipfile.ZipFile(stored / "killed.zip", "w", zipfile.ZIP_LZMA) as killed:
        for path in state.glob("journal.*"):
            killed.write(path, path.name)
        killed.writestr("token.txt", token)

    with Client(root) as agent, (stored / "answers.jsonl").open("w") as answers:
        for operation, params in questions(agent):
            result = agent.call(operation, **params)
            result.pop("head", None)  # Each start moves it on.
            asked = {"operation": operation, "params": params, "result": result}
            print(json.dumps(asked, separators=(",", ":")), file=answers)
    end_server(root, psutil.Process.terminate)
    assert not (state / "journal.sqlite-wal").exists()
    shutil.copy(state / "journal.sqlite", stored)


if __name__ == "__main__":
    (target := Path(sys.argv[1]).resolve()).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            write(target, Path(scratch))
        finally:
            end_server(Path(scratch), psutil.Process.terminate)
