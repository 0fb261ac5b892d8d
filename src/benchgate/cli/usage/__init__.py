"""Every command's name, arguments and help, with a module for each topic.

They are declared apart from their code, so that a command imports only what it needs.
"""

import os
from argparse import ArgumentParser, Namespace

from benchgate import __version__
from benchgate.cli.usage import administration, containers, plans, readings, runs, safety, setup
from benchgate.cli.usage.entry import Command

TOPICS = {
    "Setting up": setup.ENTRIES,
    "Devices and runs": runs.ENTRIES,
    "Containers": containers.ENTRIES,
    "Readings": readings.ENTRIES,
    "Plans, methods and worklists": plans.ENTRIES,
    "Safety and recovery": safety.ENTRIES,
    "Administration": administration.ENTRIES,
}
COMMANDS = {command.name: command for topic in TOPICS.values() for command in topic}

_GROUPS = {"token": "make, list and revoke tokens", "setup": "install a simulator"}


def parse(argv: list[str]) -> Namespace:
    """Exits with 2 on wrong usage. A handler reports more of that through `usage_error`."""
    for words in (1, 2):  # Building every command's parser would be much of the relay's start-up.
        if command := COMMANDS.get(" ".join(argv[:words])):
            parser = ArgumentParser(prog=f"benchgate {command.name}", description=command.summary)
            return _declare(parser, command).parse_intermixed_args(argv[words:])
    return _overview().parse_args(argv or ["--help"])


def _overview() -> ArgumentParser:
    parser = ArgumentParser(prog="benchgate", description="Run laboratory instruments.")
    parser.add_argument("--version", action="version", version=f"benchgate {__version__}")
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for command in COMMANDS.values():
        group, _, word = command.name.rpartition(" ")
        if group not in groups:
            parent = groups[""].add_parser(group, help=_GROUPS[group])
            groups[group] = parent.add_subparsers(metavar="COMMAND", required=True)
        _declare(groups[group].add_parser(word, help=command.summary), command)
    return parser


def _declare(parser: ArgumentParser, command: Command) -> ArgumentParser:
    for add_to in command.arguments:
        add_to(parser)
    parser.add_argument(
        "--lab",
        metavar="DIR",
        default=os.environ.get("BENCHGATE_LAB") or ".",
        help="the lab's folder, or its URL (default: BENCHGATE_LAB, else the current folder)",
    )
    parser.set_defaults(handler=command.handler, json=False, usage_error=parser.error)
    return parser
