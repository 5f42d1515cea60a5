"""Messages and progress bars, on standard error."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Set `console.quiet` to silence the package."""

_LINE_SECONDS = 30


@contextlib.contextmanager
def progress_bar(title: str, total: int | None, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(note="")`. A log file gets a line every half minute in place of the bar."""
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    key = bar.add_task(title, total=total, completed=done, note="")
    task, printed = bar.tasks[0], time.monotonic()

    def advance(note: str = "") -> None:
        nonlocal printed
        bar.update(key, advance=1, note=note)
        if bar.disable and time.monotonic() - printed > _LINE_SECONDS:
            printed = time.monotonic()
            left = f", {task.time_remaining:.0f} s left" if task.time_remaining else ""
            console.print(f"{title}: {task.completed}/{total or '?'}{left} {note}")

    with bar:
        yield advance
