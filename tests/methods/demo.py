"""An agent that runs the bundled methods through MCP in a demo lab, and recovers from kills."""

import shutil
import time
import tomllib
from collections import defaultdict
from contextlib import ExitStack

import pytest

from benchgate.methods import Well, wells_in
from tests.support import wire
from tests.support.labs import LiveLab, has_ended, until

METHODS = {
    "bead_cleanup": {},
    "qpcr_setup": {"source": "eluate_plate"},  # The clean-up has emptied that of its example.
    "serial_dilution": {},
    "normalise": {},
    "pool": {},
    "growth_curve": {"reads": 3},
    "elisa": {},
}
"""In an order in which they can all run in one lab, each with what it changes of its example."""
NOTE = "I looked."


class Demo:
    """With `random`, the server is killed once in each method, at a step that it chooses."""

    def __init__(self, root, *, like=None, random=None, noise=True):
        self.lab = LiveLab(root)
        text = (
            (root / "lab.toml")
            .read_text(encoding="utf-8")
            .replace("speed = 100\n", "speed = 1e4\n")
        )
        if not noise:
            text = text.replace("\nabsorbers = [", "\nnoise = 0\nabsorbers = [")
        self.lab.write("lab.toml", text + "\n[simulation]\nspeed = 10_000\n")
        self.stated = tomllib.loads(text)["devices"]
        if like:  # Describing the drivers is most of a new lab's start.
            self.lab.folder.make_state()
            shutil.copy(like.folder.manifests, self.lab.folder.manifests)
        self.random = random
        self.kills = {}
        self._done = {}
        self._stack = ExitStack()
        self._connect()

    def close(self):
        self._stack.close()
        self.lab.end()

    def hidden(self, address):
        """The concentration in each well that no operation reveals."""
        device_id, name = address.split("/")
        wells = self.stated[device_id]["labware"][name]["wells"]
        return {
            well: (each["sample"], each["simulated_concentration"])
            for well, each in wells.items()
            if "simulated_concentration" in each
        }

    def plan_of(self, name, **changed):
        (method,) = self.data("list_methods", name=name)["methods"]
        return {"name": name, "steps": [{"method": name, "arguments": method["example"] | changed}]}

    def after(self, name):
        """What `run` gave for a method, once it and those before it in `METHODS` have run."""
        for each in list(METHODS)[len(self._done) : list(METHODS).index(name) + 1]:
            self._done[each] = None  # One that fails is not tried again.
            self._done[each] = self.run(self.plan_of(each, **METHODS[each]))
        return self._done[name]

    def run(self, plan):
        """The plan, its forecast, its final account, and the wells of its plates by address."""
        forecast = self.data("check_plan", plan=plan, limit=1000)
        assert forecast["ok"], forecast["problems"]
        plan_id = self.data("submit_plan", plan=plan, idempotency_key=plan["name"])["plan_id"]
        if self.random:
            self._kill(plan_id, forecast["schedule"])
            self._recover(plan_id)
        account = until(lambda: self._ended(plan_id), "the plan to end", timeout_s=300)
        assert account["status"] == "succeeded", (account["pause"], self.kills)
        plates = [each["address"] for each in forecast["loading"] if "wellplate" in each["type"]]
        wells = {address: self.wells(address) for address in plates}
        return {"plan": plan, "forecast": forecast, "account": account, "wells": wells}

    def wells(self, address):
        groups, cursor = [], {}
        while cursor is not None:
            page = self.data("get_container", container_id=address, **cursor)
            groups += page["contents"]
            cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
        found = {name: g for g in groups if g["wells"] != "rest" for name in names(g["wells"])}
        rest = next((group for group in groups if group["wells"] == "rest"), None)
        last = Well(page["type"]["rows"] - 1, page["type"]["columns"] - 1)
        return {name: found.get(name, rest) for name in names(f"A1:{last}")}

    def operate(self, action, **arguments):
        return self.data("simulate_operator", action=action, arguments=arguments)["result"]

    def _connect(self):
        self._stack.close()
        until(lambda: "still loading" not in str(self.lab.agent.list_devices()), timeout_s=90)
        self.mcp = self._stack.enter_context(wire.link(self.lab, "mcp"))
        self.data = self.mcp.data

    def _ended(self, plan_id):
        account = self.data("get_plan", plan_id=plan_id, wait_s=20, limit=1000)
        return account["status"] != "running" and account

    def _kill(self, plan_id, schedule):
        """The last step is left out, since the plan might end before the kill."""
        step_id = self.random.choice(schedule[:-1])["step_id"]
        server, delay_s = self.lab.server(), self.random.uniform(0, 0.05)

        def has_begun():
            time.sleep(0.02)
            steps = self.data("get_plan", plan_id=plan_id, limit=1000)["steps"]
            return any(each["id"] == step_id and each["status"] != "pending" for each in steps)

        until(has_begun, f"step {step_id}", timeout_s=300)
        time.sleep(delay_s)
        workers = server.children()
        self.lab.kill_server()
        until(lambda: all(map(has_ended, workers)), "the workers to end")
        self._connect()
        self.kills[plan_id] = [step_id]

    def _recover(self, plan_id):
        """Do as an operator would who finds that the stroke or move in doubt never happened."""
        account = self.data("get_plan", plan_id=plan_id, limit=1000)
        troubled = [each for each in account["steps"] if each["status"] in ("unknown", "failed")]
        for step in troubled:
            run = self.data("inspect_execution", run_id=step["run_id"])
            self.operate(
                "resolve_execution", run_id=step["run_id"], outcome="not_performed", note=NOTE
            )
            self._empty_heads(run)
        for step in troubled:
            asked = {"plan_id": plan_id, "step_id": step["id"]}
            reply = self.mcp.call(
                "simulate_operator", action="resume_plan", arguments=asked | {"choice": "retry"}
            )
            by_hand = not reply["ok"] and reply["error"]["details"].get("reason") == "would_repeat"
            if by_hand:  # Such as a wash that was begun.
                self.operate("resume_plan", **asked, choice="done")
            assert by_hand or reply["ok"], reply
            self.kills[plan_id].append((step["summary"], "done" if by_hand else "retry"))
        if account["status"] == "paused" and not troubled:
            self.operate("resume_plan", plan_id=plan_id)

    def _empty_heads(self, run):
        """Put what the tips hold back where it was drawn, and take them off."""
        device_id = run["record"]["request"]["device_id"]
        for head in {"star-sim": ["head"], "prep-sim": ["head", "head96"]}.get(device_id, ()):
            address, back_ul = f"{device_id}/{head}", defaultdict(float)
            head_id = self.data("get_container", container_id=address)["labware_id"]
            drawn_from = {
                effect["target"]: effect["source"]
                for step in run["steps"]
                if step["status"] == "completed"
                for effect in step["effects"]
                if effect.get("target", "").startswith(head_id) and "volume_ul" in effect
            }
            for channel, source in drawn_from.items():
                back_ul[source] += self._volume_ul(channel)
            items = [
                {"container_id": source, "volume_ul": round(self._volume_ul(source) + ul, 6)}
                for source, ul in back_ul.items()
                if ul
            ]
            items.append({"container_id": address, "tip": False})
            self.operate("set_container", items=items, note=NOTE)

    def _volume_ul(self, container_id):
        return self.data("get_container", container_id=container_id)["volume_ul"]


def names(ranges):
    return [str(well) for well in wells_in(ranges)]


def amounts(wells):
    """By well: its volume, and how many uL of each sample it has in each phase."""
    return {
        (name, *key): value
        for name, well in wells.items()
        for key, value in (
            (("volume_ul",), well["volume_ul"]),
            *(
                ((s["sample_id"], s.get("phase")), _amount_ul(s, well))
                for s in well.get("samples", ())
            ),
        )
    }


def _amount_ul(sample, well):
    return sample.get("amount_ul") or sample["fraction"] * well["volume_ul"]


def assert_same(method, plate, calm, upset, *, noise):
    """With `noise`, volumes follow from readings, which a restarted reader gives a little apart."""
    assert amounts(upset) == pytest.approx(amounts(calm), rel=0.06 if noise else 1e-9), (
        method,
        plate,
    )
