"""The path under which one browser uses the console, such as `/at/1f3c…`.

A browser sends a cookie to every port of a host, but only for the cookie's own path. So each
browser makes up a path that no other server can know, signs in there, and stays below it. The lab
keeps no roots and checks none. Pages are written as if there were none, and moved under one here.
"""

import re

from starlette.types import Scope

_ROOT = re.compile(r"/at/[0-9a-f]{32}(?=/)")


def without_root(scope: Scope) -> Scope:
    """The request as the routes see it. `root_of` gives what was taken off."""
    root = found[0] if (found := _ROOT.match(scope["path"])) else ""
    return {**scope, "path": scope["path"].removeprefix(root), "console_root": root}


def root_of(scope: Scope) -> str:
    return str(scope["console_root"])


def under(root: str, html: str) -> str:
    """Only the templates can have written these, since a quote in any value is escaped."""
    for attribute in ("href", "action", "src"):
        html = html.replace(f'{attribute}="/', f'{attribute}="{root}/')
    return html
