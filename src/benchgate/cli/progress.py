"""Following work with a progress bar."""

import sys
from collections.abc import Callable

from benchgate.cli.output import inert, say
from benchgate.model.data import JsonObject


def follow(
    latest: JsonObject,
    refresh: Callable[[], JsonObject],
    progress: Callable[[JsonObject], tuple[str, float | None] | None],
    if_interrupted: str,
) -> JsonObject:
    """Refresh until `progress` has no more words and fraction to show. Ctrl-C ends only the bar."""
    if progress(latest) is None:
        return latest
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    words = TextColumn("{task.description}", markup=False)
    columns = (words, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    try:
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task("", total=None)
            while shown := progress(latest):
                bar.update(task, description=inert(shown[0]))
                if shown[1] is not None:
                    bar.update(task, total=1, completed=shown[1])
                latest = refresh()
    except KeyboardInterrupt:
        say(if_interrupted, sys.stderr)
        raise
    return latest
