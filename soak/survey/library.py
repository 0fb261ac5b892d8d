"""Public protocols, from a folder that has copies of Opentrons' repositories or of their parts."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchgate.drivers.opentrons.protocols.analysis import Bundle

_GET_VALUES = """\
def get_values(*names):
    import json
    return [json.loads({!r})[name] for name in names]

"""


def protocols(folders: Sequence[Path]) -> list[Path]:
    """Those of Opentrons/Protocols, then those for the Flex in `analyses-snapshot-testing`."""
    library = _found(folders, "**/protocols/*/*.py")
    snapshots = _found(folders, "**/analyses-snapshot-testing/files/protocols/*.py")
    described = (file for file in library if file.with_name("README.md").exists())
    return [*described, *filter(is_for_flex, snapshots)]


def _found(folders: Sequence[Path], pattern: str) -> list[Path]:
    """In an order that does not depend on where the copies are."""
    files = (file for folder in folders for file in folder.glob(pattern))
    return sorted(files, key=lambda file: file.parts[-2:])


def is_for_flex(file: Path) -> bool:
    lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
    return any("robotType" in line and ("Flex" in line or "OT-3" in line) for line in lines)


def name_of(file: Path) -> str:
    return file.stem if file.parent.name == "protocols" else file.parent.name


def bundle_of(file: Path) -> Bundle:
    """With `get_values` defined, as the library's own site does for a download."""
    code = file.read_bytes()
    if (fields := file.with_name("fields.json")).exists():
        defaults = {
            field["name"]: field["options"][0]["value"] if "options" in field else field["default"]
            for field in json.loads(fields.read_bytes())
        }
        code = _GET_VALUES.format(json.dumps(defaults)).encode() + code
    labware = {f"labware-{n}.json": content for n, content in enumerate(_labware(file, code))}
    return Bundle({"protocol.py": code, **labware})


def _labware(file: Path, code: bytes) -> Iterator[bytes]:
    for each in sorted(file.parent.glob("labware/*.json")):
        yield each.read_bytes()
    for each in sorted(file.parent.parent.glob("labware/*.json")):
        if json.loads(content := each.read_bytes())["parameters"]["loadName"].encode() in code:
            yield content
