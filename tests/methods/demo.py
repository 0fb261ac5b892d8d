"""An agent that runs the bundled methods through MCP in a demo lab, and recovers from kills."""

import shutil
import time
import tomllib
from contextlib import ExitStack, closing

import pytest

from benchgate.methods import Well, wells_in
from tests.support import wire
from tests.support.labs import LiveLab, has_ended, until

METHODS = (
    "bead_cleanup",
    "elisa",
    "growth_curve",
    "make_up",
    "normalise",
    "pool",
    "qpcr_setup",
    "serial_dilution",
)
NOTE = "I looked."
HEADS = {"star-sim": {"head": 8}, "prep-sim": {"head": 8, "head96": 96}}
SURPLUS_UL = {("elisa", "prep-sim/serum_plate"): 15, ("qpcr_setup", "prep-sim/library_plate"): 2.5}
"""What a tip draws beyond several wells' needs. A retry with one well left draws none."""


class Demo:
    """A fresh demo lab, sped up. `like` is a demo lab that has already described its drivers."""

    def __init__(self, root, *, like, noise=True):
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
        self.lab.folder.make_state()
        shutil.copy(like.folder.manifests, self.lab.folder.manifests)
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

    def plan_of(self, name):
        (method,) = self.data("list_methods", name=name)["methods"]
        return {"name": name, "steps": [{"method": name, "arguments": method["example"]}]}

    def run(self, name):
        """Run a method's example, which must lack nothing and miss no window."""
        done = self.finish(self.start(name))
        assert [late for late in done["account"]["overruns"] if "within_s" in late] == []
        return done

    def start(self, name):
        plan = self.plan_of(name)
        forecast = self.data("check_plan", plan=plan, limit=1000)
        assert forecast["ready"], forecast["problems"]
        contents = [wells for item in forecast["loading"] for wells in item.get("contents", ())]
        assert {wells["short_ul"] for wells in contents} == {0}
        plan_id = self.data("submit_plan", plan=plan, idempotency_key=name)["plan_id"]
        return {"plan": plan, "forecast": forecast, "plan_id": plan_id}

    def finish(self, started):
        """Adds the plan's final account, and the wells of its plates by address."""
        account = until(lambda: self._ended(started["plan_id"]), "the plan to end", timeout_s=300)
        assert account["status"] == "succeeded", account["pause"]
        loading = started["forecast"]["loading"]
        plates = [each["address"] for each in loading if "wellplate" in each["type"]]
        return started | {"account": account, "wells": {each: self.wells(each) for each in plates}}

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

    def kill(self, plan_id, step_id, delay_s):
        """Kill the server so long after a step has begun, and start it again."""
        server = self.lab.server()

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

    def recover(self, plan_id):
        """Do as an operator would who finds that the stroke or move in doubt never happened."""
        account = self.data("get_plan", plan_id=plan_id, limit=1000)
        troubled = [each for each in account["steps"] if each["status"] in ("unknown", "failed")]
        for step in troubled:
            run = self.data("inspect_execution", run_id=step["run_id"])
            if run["record"]["device_released"]:  # A read leaves nothing in doubt.
                continue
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
            print(f"  {'done' if by_hand else 'retry'}: {step['summary']}")
        if not troubled:
            self.operate("resume_plan", plan_id=plan_id)

    def _empty_heads(self, run):
        """Take the tips off. What they hold goes back, unless it was on its way to the waste."""
        request = run["record"]["request"]
        device_id = request["device_id"]
        wanted = any(step["name"] in ("aspirate", "dispense") for step in run["steps"][-1:])
        for head, channels in HEADS.get(device_id, {}).items():
            address = f"{device_id}/{head}"
            tips = [self._container(f"{address}/{n + 1}") for n in range(channels * wanted)]
            items = self._put_back(tips, request) if any(tip["volume_ul"] for tip in tips) else []
            items.append({"container_id": address, "tip": False})
            self.operate("set_container", items=items, note=NOTE)

    def _put_back(self, tips, request):
        """Each tip's liquid is from a source that has the same, or else from one that it drained.

        Among several of those, the channels are in the order of the wells.
        """
        addresses = dict.fromkeys(
            f"{request['device_id']}/{move['source']}/{well}"
            for move in request["arguments"]["moves"]
            for well in names(move["source_well"])
        )
        sources = list(map(self._container, addresses))
        volumes_ul = {}
        for number, tip in enumerate(tips):
            if tip["volume_ul"]:
                alike = [each for each in sources if _liquid(each) == _liquid(tip)] or sources
                source = alike[number % len(alike)]
                volumes_ul.setdefault(source["container_id"], source["volume_ul"])
                volumes_ul[source["container_id"]] += tip["volume_ul"]
        return [{"container_id": at, "volume_ul": round(ul, 6)} for at, ul in volumes_ul.items()]

    def _container(self, address):
        return self.data("get_container", container_id=address)


def _liquid(well):
    dissolved = (each for each in well["samples"] if "phase" not in each)
    return {each["sample_id"]: (each["fraction"], each.get("concentration")) for each in dissolved}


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


def undisturbed(name, folder, like):
    """The readers have no noise, since a restarted one would give other values to pipette by."""
    with closing(Demo(folder / "undisturbed", like=like, noise=False)) as demo:
        return demo.run(name)


def assert_a_kill_changes_nothing(calm, folder, like, random):
    """Repeat a run that `undisturbed` made, with a SIGKILL at a random step."""
    name, upset = calm["plan"]["name"], None
    for attempt in range(10):  # The plan may have ended before the kill.
        with closing(Demo(folder / f"killed-{attempt}", like=like, noise=False)) as demo:
            started = demo.start(name)
            plan_id, step = started["plan_id"], random.choice(started["forecast"]["schedule"])
            demo.kill(plan_id, step["step_id"], random.uniform(0, 0.05))
            if demo.data("get_plan", plan_id=plan_id)["status"] == "paused":
                print(f"Killed {name} at step {step['step_id']}")
                demo.recover(plan_id)
                upset = demo.finish(started)
                break
    assert upset, "no kill came before the plan's end"
    assert upset["wells"].keys() == calm["wells"].keys() != set()
    for plate, wells in calm["wells"].items():
        expected = pytest.approx(amounts(wells), abs=SURPLUS_UL.get((name, plate), 0) + 1e-6)
        assert amounts(upset["wells"][plate]) == expected, plate
