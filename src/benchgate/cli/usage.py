"""Every command's name, arguments and help."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable

from benchgate import __version__

Option = Callable[[ArgumentParser], object]


def _arg(*names: str, **options: object) -> Option:
    return lambda parser: parser.add_argument(*names, **options)  # type: ignore[arg-type]


def _flag(name: str, text: str) -> Option:
    return _arg(name, action="store_true", help=text)


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def unit(text: str) -> str:
    """A unit of volume, however it is typed."""
    if (plain := text.casefold().replace("\N{GREEK SMALL LETTER MU}", "u")) not in (
        "nl",
        "ul",
        "ml",
    ):
        raise ValueError(text)
    return f"{plain[0]}L"


_JSON = _flag("--json", "print the result as JSON")
_DEVICE = _arg("device", metavar="DEVICE")
_RUN = _arg("run", metavar="RUN", help="the run's id")
_NOTE = _arg("--note", help="what you checked, or why; it goes on the record")
_NAME = _arg("name", metavar="NAME")
_CONTAINER = _arg("container", metavar="CONTAINER", help="an id, an address or a barcode")
_CONTENTS = "such as volume_ul=200, sample=dye, lid=closed or wells.A1:H1.volume_ul=0"
_FILE = _arg("file", metavar="FILE")
_NO_WAIT = _flag("--no-wait", "leave it going, and return at once")
_RUNNING = [
    _flag("--check", "only preview it"),
    _flag("--yes", "do not ask before running it"),
    _NO_WAIT,
    _JSON,
]
_STEERING = [_arg("plan", metavar="PLAN"), _arg("--step", metavar="ID"), _NOTE, _NO_WAIT, _JSON]

COMMANDS: dict[str, tuple[str, str, list[Option]]] = {
    "demo": (
        "demo:demo",
        "run an example experiment in a scratch lab, through MCP",
        [_flag("--console", "then open the lab's console, until Ctrl-C"), _JSON],
    ),
    "init": (
        "setup:init",
        "write a starter lab",
        [
            _arg("dir", metavar="DIR", nargs="?"),
            _flag("--demo", "write the demo lab"),
            _flag("--star", "write a lab for a Hamilton STAR"),
            _JSON,
        ],
    ),
    "check": (
        "setup:check",
        "check lab.toml and every driver's declarations; runs nothing",
        [_JSON],
    ),
    "doctor": ("setup:doctor", "find what stops a device from connecting; moves nothing", [_JSON]),
    "setup opentrons": (
        "setup:opentrons",
        "build the environment of Opentrons' simulator, once per user",
        [_arg("--into", metavar="DIR", help="build it in this folder instead"), _JSON],
    ),
    "mcp-config": ("setup:mcp_config", "print the settings that connect an MCP host", [_JSON]),
    "mcp": ("hosting:mcp", "speak MCP on standard I/O, starting the server if need be", []),
    "serve": (
        "hosting:serve",
        "run the lab's server in the foreground",
        [_arg("--port", type=port, help="0 for any free one"), _flag("--detached", SUPPRESS)],
    ),
    "console": (
        "console:console",
        "open the console in a browser, signed in",
        [_flag("--no-open", "only print the link"), _JSON],
    ),
    "reload": ("administration:reload", "read lab.toml again", [_JSON]),
    "backup": (
        "backups:backup",
        "copy the journal and lab.toml, while the lab runs",
        [
            _arg(
                "file",
                metavar="FILE",
                nargs="?",
                help="a new file, or a folder (default: this one)",
            ),
            _JSON,
        ],
    ),
    "restore": (
        "backups:restore",
        "with the server stopped, put a backup in place",
        [_FILE, _JSON],
    ),
    "benches": (
        "administration:benches",
        "show this bench's place in its fleet, and the others",
        [_arg("--forget", metavar="BENCH", help="one that has gone for good"), _JSON],
    ),
    "settle": (
        "runs:settle",
        "find the run or plan that a key started, or void the key",
        [_DEVICE, _arg("key", metavar="KEY"), _JSON],
    ),
    "shutdown": (
        "administration:shutdown",
        "end the server once active runs finish",
        [_flag("--now", "stop active runs first"), _JSON],
    ),
    "devices": (
        "devices:devices",
        "list the devices",
        [_arg("--class", dest="device_class", metavar="CLASS"), _JSON],
    ),
    "search": (
        "devices:search",
        "find capabilities by words",
        [_arg("words", metavar="WORD", nargs="*"), _arg("--limit", type=int, default=8), _JSON],
    ),
    "describe": ("devices:describe", "show a device's capabilities", [_DEVICE, _JSON]),
    "state": (
        "devices:state",
        "show a device's state, and what the operator must do next",
        [_DEVICE, _JSON],
    ),
    "run": (
        "runs:run",
        "run a capability, and wait for it",
        [
            _DEVICE,
            _arg("capability", metavar="ACTION", help="an action, or a capability's full id"),
            _arg("values", metavar="NAME=VALUE", nargs="*", help="nested names take dots"),
            _arg("--args", metavar="JSON", help="the arguments as one JSON object"),
            _arg("--key", help="an idempotency key: the same key never starts a second run"),
            _flag("--check", "rehearse it, and move nothing"),
            _flag("--no-wait", "print the accepted run, and leave it going"),
            _JSON,
        ],
    ),
    "runs": (
        "runs:runs",
        "list runs, newest first, or show one",
        [
            _arg("run", metavar="RUN", nargs="?"),
            _arg("--device"),
            _arg("--status"),
            _arg("--limit", type=int, default=20),
            _arg("--cursor"),
            _JSON,
        ],
    ),
    "cancel": ("runs:cancel", "ask a run to end, and wait until it has", [_RUN, _JSON]),
    "events": (
        "runs:events",
        "show the latest events",
        [
            _arg("--after", type=int, metavar="ID", help="show all that follow this one"),
            _arg("--limit", type=int, default=20),
            _flag("--follow", "keep showing new ones"),
            _JSON,
        ],
    ),
    "containers": (
        "containers:containers",
        "list labware, draw a plate, or import or export contents",
        [
            _arg("container", metavar="CONTAINER", nargs="?", help="one container, or a device"),
            _flag("--unloaded", "the labware that is no longer on any device"),
            _arg("--export", metavar="FILE", help="write the contents as CSV"),
            _arg("--import", dest="source", metavar="FILE", help="set them from CSV or a workbook"),
            _flag("--check", "show what the import would change"),
            _arg("--sheet", help="the workbook's sheet"),
            _arg("--decimal-mark", choices=[".", ","], help="decides a number such as 1,250"),
            _NOTE,
            _JSON,
        ],
    ),
    "trace": (
        "containers:trace",
        "show a container's history and sources, or where a sample went",
        [
            _arg("container", metavar="CONTAINER", nargs="?"),
            _arg("--sample"),
            _arg("--limit", type=int, default=30),
            _arg("--cursor"),
            _JSON,
        ],
    ),
    "load": (
        "labware:load",
        "put new labware on a device",
        [
            _arg("address", metavar="DEVICE/NAME", nargs="?"),
            _arg("type", metavar="TYPE", nargs="?"),
            _arg("values", metavar="NAME=VALUE", nargs="*", help=_CONTENTS),
            _arg("--file", help="a whole deck, in the form that labware has in lab.toml"),
            _flag("--replace", "unload whatever has the name or the site"),
            _NOTE,
            _JSON,
        ],
    ),
    "move": (
        "labware:move",
        "record that labware is now on a device",
        [_CONTAINER, _DEVICE, _arg("--site"), _arg("--name", help="its name there"), _NOTE, _JSON],
    ),
    "unload": (
        "labware:unload",
        "take labware off its device",
        [
            _arg("containers", metavar="CONTAINER", nargs="+", help="or a device, for all on it"),
            _NOTE,
            _JSON,
        ],
    ),
    "correct": (
        "labware:correct",
        "say what a container really holds",
        [
            _CONTAINER,
            _arg("values", metavar="NAME=VALUE", nargs="+", help=_CONTENTS),
            _arg("--note", required=True, help="how you know; it goes on the record"),
            _JSON,
        ],
    ),
    "plan": (
        "plans:plan",
        "rehearse a plan from a JSON or YAML file, and then run it",
        [_FILE, _arg("--key", help="an idempotency key"), *_RUNNING],
    ),
    "worklist": (
        "plans:worklist",
        "preview a pick list (CSV, TSV, xlsx or gwl), and then run it",
        [
            _FILE,
            _arg("--device", metavar="ID", required=True, help="the liquid handler"),
            _arg("--unit", type=unit, metavar="U", help="nL, uL or mL, if the file does not say"),
            _arg(
                "--map",
                metavar="NAME=LABWARE",
                action="append",
                default=[],
                help="the labware that a name or slot means",
            ),
            _arg(
                "--ignore",
                metavar="COLUMN",
                action="append",
                default=[],
                help="a column that cannot be honoured",
            ),
            _arg(
                "--well-order", choices=["columns", "rows"], help="how numbered wells are counted"
            ),
            _arg(
                "--decimal-mark",
                choices=[".", ","],
                metavar="MARK",
                help="for numbers such as 1,250",
            ),
            _arg("--sheet", help="of a workbook that has several"),
            _flag("--again", "run it although it has been run on this labware"),
            *_RUNNING,
        ],
    ),
    "plans": (
        "plans:plans",
        "list plans, newest first, or show, pause or cancel one",
        [
            _arg("plan", metavar="PLAN", nargs="?"),
            _flag("--pause", "start no more of its steps"),
            _flag("--cancel", "end it for good"),
            _arg("--limit", type=int, default=20),
            _arg("--cursor"),
            _JSON,
        ],
    ),
    "confirm": ("plans:confirm", "say that a plan's manual step has been done", _STEERING),
    "resume": (
        "plans:resume",
        "go on with a paused plan",
        [
            _arg(
                "--choice",
                choices=["retry", "skip", "done", "abort"],
                help="for the steps in trouble",
            ),
            *_STEERING,
        ],
    ),
    "export": (
        "export:export",
        "write runs, transfers or plate readings as CSV or JSON Lines",
        [
            _arg("table", choices=["runs", "transfers", "readings"]),
            _arg("--output", metavar="FILE", help="a new file, in place of standard output"),
            _arg(
                "--format", choices=["csv", "jsonl"], help="default: by the file's name, else csv"
            ),
            _arg("--device", metavar="ID"),
            _flag("--json", "the same as --format jsonl"),
        ],
    ),
    "estop": (
        "safety:estop",
        "stop one device, or all, and latch",
        [_arg("device", metavar="DEVICE", nargs="?"), _arg("--reason"), _JSON],
    ),
    "reset": ("safety:reset", "lift a device's e-stop latch", [_DEVICE, _NOTE, _JSON]),
    "resolve": (
        "safety:resolve",
        "record what a run that holds its device did, and release the device",
        [
            _RUN,
            _arg(
                "--outcome",
                required=True,
                choices=["completed", "not_performed", "partial", "undetermined"],
            ),
            _arg("--note", required=True, help="what you found; it goes on the record"),
            _arg(
                "--correct",
                metavar="WORD",
                nargs="+",
                action="append",
                help="a container and what it holds, as for `correct`; give it once for each",
            ),
            _JSON,
        ],
    ),
    "enable": (
        "safety:enable",
        "record your review of a hardware device, and open it",
        [_DEVICE, _NOTE, _flag("--yes", "do not ask before an opening that moves"), _JSON],
    ),
    "disable": ("safety:disable", "close a hardware device", [_DEVICE, _NOTE, _JSON]),
    "restart": (
        "safety:restart",
        "kill a device's worker, and load it afresh",
        [_DEVICE, _NOTE, _JSON],
    ),
    "approve": (
        "safety:approve",
        "approve a request, or list those that wait",
        [_arg("id", metavar="ID", nargs="?"), _flag("--deny", "deny it instead"), _NOTE, _JSON],
    ),
    "token create": (
        "administration:create_token",
        "make a token",
        [_NAME, _arg("--role", required=True, choices=["viewer", "agent", "operator"]), _JSON],
    ),
    "token list": ("administration:list_tokens", "list the tokens in use", [_JSON]),
    "token revoke": ("administration:revoke_token", "revoke a token", [_NAME, _JSON]),
    "token recover": (
        "administration:recover_token",
        "with the server stopped, replace all operator tokens with a new one",
        [_NAME, _JSON],
    ),
}
"""By name: the handler as `module:function`, the help, and the arguments."""

_GROUPS = {"token": "make, list and revoke tokens", "setup": "install a simulator"}


def parse(argv: list[str]) -> Namespace:
    for words in (1, 2):  # Building every command's parser would be much of the relay's start-up.
        if (name := " ".join(argv[:words])) in COMMANDS:
            parser = ArgumentParser(prog=f"benchgate {name}", description=COMMANDS[name][1])
            return _declare(parser, name).parse_intermixed_args(argv[words:])
    return _overview().parse_args(argv or ["--help"])


def _overview() -> ArgumentParser:
    parser = ArgumentParser(prog="benchgate", description="Run laboratory instruments.")
    parser.add_argument("--version", action="version", version=f"benchgate {__version__}")
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for name, (_, text, _) in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        if group not in groups:
            parent = groups[""].add_parser(group, help=_GROUPS[group])
            groups[group] = parent.add_subparsers(metavar="COMMAND", required=True)
        _declare(groups[group].add_parser(word, help=text), name)
    return parser


def _declare(parser: ArgumentParser, name: str) -> ArgumentParser:
    handler, _, options = COMMANDS[name]
    for option in options:
        option(parser)
    parser.add_argument(
        "--lab",
        metavar="DIR",
        default=os.environ.get("BENCHGATE_LAB") or ".",
        help="the lab's folder, or its URL (default: BENCHGATE_LAB, else the current folder)",
    )
    parser.set_defaults(handler=handler, json=False, usage_error=parser.error)
    return parser
