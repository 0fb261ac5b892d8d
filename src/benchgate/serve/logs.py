"""The server's log: a JSON object to a line, in files of bounded size."""

import json
import logging
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler

from benchgate.config.folder import LabFolder

LOG_BYTES = 5 * 1024 * 1024
OLD_LOGS = 3


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="microseconds"),
            "level": record.levelname.lower(),
            "source": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(folder: LabFolder, *, to_terminal: bool) -> None:
    file = RotatingFileHandler(
        folder.log, maxBytes=LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8"
    )
    file.setFormatter(_JsonLines())
    handlers: list[logging.Handler] = [file]
    if to_terminal:
        handlers.append(logging.StreamHandler())
        handlers[-1].setLevel(logging.WARNING)
    logging.basicConfig(handlers=handlers, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("benchgate").setLevel(logging.INFO)
    logging.raiseExceptions = False  # A full disk loses log lines, and must do no more than that.
