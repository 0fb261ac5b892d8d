"""Following work with a progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
    try:
        with progress_bar() as update:
            while shown := progress(latest):
                update(*shown)
                latest = refresh()
    except KeyboardInterrupt:
        say(if_interrupted, sys.stderr)
        raise
    return latest


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    """It is given words and a fraction to show, and appears only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    words = TextColumn("{task.description}", markup=False)
    columns = (words, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)

        def update(text: str, fraction: float | None) -> None:
            bar.update(task, description=inert(text))
            if fraction is not None:
                bar.update(task, total=1, completed=fraction)

        yield update
