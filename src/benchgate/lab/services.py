"""What every part of a running lab may need."""

from benchgate.config.folder import LabFolder
from benchgate.journal.journal import Journal
from benchgate.lab.background import Background
from benchgate.lab.ledger import Ledger
from benchgate.lab.manifests import Manifests
from benchgate.lab.voids import Voids
from benchgate.lab.workers import Spawn, Workers


class Services:
    """Raises `ConfigError` if the journal cannot be opened."""

    def __init__(self, folder: LabFolder, spawn: Spawn) -> None:
        self.folder = folder
        self.journal = Journal(folder.journal)
        self.voids = Voids(self.journal)
        self.ledger = Ledger(self.journal)
        self.background = Background()
        self.workers = Workers(spawn)
        self.manifests = Manifests(folder, self.workers, self.background)

    async def close(self) -> None:
        await self.workers.close()
        await self.background.close()
        await self.journal.close()
