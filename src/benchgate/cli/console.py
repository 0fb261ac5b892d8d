"""`console`: a link that signs a browser in."""

import json
import sys
import webbrowser
from argparse import Namespace
from collections.abc import Iterator

from benchgate.cli.output import say, show
from benchgate.cli.terminal import Terminal
from benchgate.model.data import JsonObject


def console(given: Namespace) -> int:
    with Terminal(given.lab) as lab:
        if lab.describe_caller()["role"] != "operator" and lab.can_ask:
            lab.ask_for_token("Operator token (or Enter, to sign in as an agent): ")
        link = link_to(lab)
    show(given, link, link_lines)
    if not (given.json or given.no_open):
        browse(link)
    return 0


def link_to(lab: Terminal) -> JsonObject:
    link: JsonObject = lab.create_sign_in_link()
    url = lab.url or json.loads(lab.folder.server_file.read_bytes())["url"]
    return {"url": url + link.pop("path")} | link


def link_lines(link: JsonObject) -> Iterator[str]:
    who, minutes = f"{link['name']} ({link['role']})", link["expires_in_s"] / 60
    say(f"This link signs in as {who}. It works once, within {minutes:g} minutes.", sys.stderr)
    yield link["url"]


def browse(link: JsonObject) -> None:
    """Open the link, unless a program is reading it: opening spends it."""
    if sys.stdout.isatty():
        webbrowser.open(link["url"])
