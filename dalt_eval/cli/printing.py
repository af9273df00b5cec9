"""What the commands share in printing. Users' text is never read as markup."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table

from dalt_eval.base.files import write_csv
from dalt_eval.base.progress import Advance, Progress

UNBOUNDED_WIDTH = 1_000
LOG_EVERY_SECONDS = 30


def console(*, stderr: bool = False, width: int | None = None) -> Console:
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    """A line of the result, on standard output."""
    console().print(text, soft_wrap=True)


def remark(text: str) -> None:
    """A line beside the result, on standard error."""
    console(stderr=True).print(text, soft_wrap=True)


def show(table: pd.DataFrame, *, title: str = "", csv: Path | None = None, digits: int = 3) -> None:
    """Print a table, rounded and never cut off, and write it unrounded if `csv` names a file."""
    if csv:
        write_csv(csv, table)
    layout = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, column in table.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        layout.add_column(str(name), justify="right" if is_number else "left")
    for row in table.itertuples(index=False):
        layout.add_row(*(_cell(str(c), v, digits) for c, v in zip(table, row, strict=True)))
    if title:
        say(title)
    console(width=UNBOUNDED_WIDTH).print(layout)
    say()


class _Bars(Progress):
    def __init__(self) -> None:
        stderr = console(stderr=True)
        self.bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=stderr,
            disable=not stderr.is_terminal,
            speed_estimate_period=600,
        )

    def __call__(self, description: str, total: int) -> Advance:
        task_id = self.bars.add_task(description, total=total)
        task, logged_at = self.bars.tasks[-1], 0.0

        def advance(steps: int) -> None:
            nonlocal logged_at
            self.bars.advance(task_id, steps)
            # Its rate counts from the first steps, so the loading of a model is not in it.
            elapsed, left = task.elapsed or 0.0, task.time_remaining
            if self.bars.disable and left and elapsed - logged_at > LOG_EVERY_SECONDS:
                logged_at = elapsed
                remark(f"{description}: {task.completed:,.0f} of {total:,}, {left:,.0f} s left")

        return advance

    def note(self, text: str) -> None:
        self.bars.console.print(text, soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars with the time left on a terminal; a line now and then in a log."""
    shown = _Bars()
    with nullcontext() if shown.bars.disable else shown.bars:
        yield shown


def _cell(column: str, value: object, digits: int) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    is_tiny_p = (column == "p" or column.endswith("_p")) and value < 10**-digits
    return f"<{10**-digits:.{digits}f}" if is_tiny_p else f"{value:.{digits}f}"
