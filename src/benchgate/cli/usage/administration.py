"""The commands that look after a running lab: its server, backups, fleet and tokens."""

from benchgate.cli.usage.entry import FILE, JSON, Command, argument, flag

_NAME = argument("name", metavar="NAME")

ENTRIES = (
    Command("reload", "administration:reload", "read lab.toml again", JSON),
    Command(
        "shutdown",
        "administration:shutdown",
        "end the server once active runs finish",
        flag("--now", "stop active runs first"),
        JSON,
    ),
    Command(
        "backup",
        "backups:backup",
        "copy the journal, the e-stop latches and the lab's files, while the lab runs",
        argument("file", metavar="FILE", nargs="?", help="a new file, or a folder (default: here)"),
        JSON,
    ),
    Command(
        "restore", "backups:restore", "with the server stopped, put a backup in place", FILE, JSON
    ),
    Command(
        "verify",
        "verify:check",
        "check that the journal is still as it was written",
        argument(
            "copy",
            metavar="FILE_OR_FOLDER",
            nargs="?",
            help="a backup, or a folder with a journal.sqlite (default: the lab's own journal)",
        ),
        argument("--head", metavar="HASH", help="a head hash that was kept elsewhere"),
        JSON,
    ),
    Command(
        "benches",
        "administration:benches",
        "show this bench's place in its fleet, and the others",
        argument("--forget", metavar="BENCH", help="one that has gone for good"),
        JSON,
    ),
    Command(
        "token create",
        "tokens:create",
        "make a token",
        _NAME,
        argument("--role", required=True, choices=["viewer", "agent", "operator"]),
        JSON,
    ),
    Command("token list", "tokens:list_in_use", "list the tokens in use", JSON),
    Command("token revoke", "tokens:revoke", "revoke a token", _NAME, JSON),
    Command(
        "token recover",
        "tokens:recover",
        "with the server stopped, replace all operator tokens with a new one",
        _NAME,
        JSON,
    ),
)
