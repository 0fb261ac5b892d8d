"""What every part of a running lab needs."""

from typing import NamedTuple

from benchgate.config.folder import LabFolder
from benchgate.journal.journal import Journal
from benchgate.lab.tasks import Background


class Services(NamedTuple):
    folder: LabFolder
    journal: Journal
    background: Background
