"""The commands that show readings, and turn them into concentrations."""

from benchgate.cli.usage.entry import ARGUMENTS, JSON, RUN, Command, argument

ENTRIES = (
    Command(
        "readings",
        "readings:readings",
        "show the readings of a plate, a plan or a run, with their samples",
        argument(
            "container", metavar="CONTAINER", nargs="?", help="an id, an address or a barcode"
        ),
        argument("--plan", metavar="PLAN"),
        argument("--run", metavar="RUN"),
        argument("--wells", help="such as A1:H6"),
        JSON,
    ),
    Command(
        "quantify",
        "readings:quantify",
        "turn a reading into concentrations, and enter them as measured",
        RUN,
        *ARGUMENTS,
        JSON,
    ),
)
