"""What the tests of exports share."""

import csv
import io
import json
from zipfile import ZipFile

from tests.support.command import cli
from tests.support.robots import moves

READER = '''
from decimal import Decimal

from pydantic import BaseModel
from robot import PLATE, Robot

from benchgate.sdk import DiscardLiquid, Failed, Run, Step, capability


class Reading(BaseModel):
    container_id: str
    values: dict[str, float]
    unit: str


class Reader(Robot):
    @capability(containers=[PLATE], completion="It was read.")
    def read(self, run: Run, plate: str) -> Reading:
        """Read two wells."""
        run.evidence("mock_trace", resolution=0.001)
        labware_id = run.containers["plate"].labware.labware_id
        return Reading(container_id=labware_id, values={"A1": 0.5, "B1": 0.25}, unit="AU")

    @capability(completion="It was focused.")
    def focus(self, run: Run) -> None:
        """Fail to focus."""
        run.evidence("mock_trace", resolution={"outcome": "blurred", "x_um": 5})
        raise Failed("It stayed blurred.")

    def _plan_draining(self, plate):
        yield Step("drain", effects=[DiscardLiquid(f"{plate}/A1", Decimal(4))])

    @capability(prepare=_plan_draining, containers=[PLATE], completion="It was drained.")
    def drain(self, run: Run, plate: str) -> None:
        """Send some of A1 to waste."""
        self._perform(run)
'''
READING_ROBOT = """
[devices.left]
driver = "reader:Reader"
mode = "mock"

[devices.left.labware.plate]
type = "plate6"
site = "s1"
barcode = "007"
wells.A1 = { volume_ul = 100, sample = "dye", concentration = 8, unit = "uM" }
"""
READ = {"device_id": "left", "capability_id": "robot.read", "arguments": {"plate": "plate"}}


def pipetting(*triples):
    arguments = {"moves": moves(*triples)}
    return {"device_id": "left", "capability_id": "robot.transfer", "arguments": arguments}


def exported(lab, table, *words):
    """The rows of an export, oldest first."""
    done = cli(lab, "export", table, "--json", *words)
    assert done.returncode == 0, done.stderr
    return headless(map(json.loads, done.stdout.splitlines()))[::-1]


def headless(rows):
    """Even an idle lab's head moves, since it saves its clock."""
    return [row | {"journal_head": None} for row in rows]


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


class Archive:
    """A plan's .eln file."""

    def __init__(self, lab, plan_id, path):
        done = cli(lab, "export", "experiment", "--plan", plan_id, "--output", path)
        assert done.returncode == 0, done.stderr
        with ZipFile(path) as archive:
            self.files = {name: archive.read(name) for name in archive.namelist()}
        self.root = f"{path.stem}/"
        self.page = self.text("experiment/record.html")
        self.graph = {
            e["@id"]: e for e in json.loads(self.text("ro-crate-metadata.json"))["@graph"]
        }

    def text(self, name):
        return self.files[self.root + name].decode("utf-8-sig")

    def table(self, name):
        return list(csv.DictReader(io.StringIO(self.text(f"experiment/{name}.csv"))))
