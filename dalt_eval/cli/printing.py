"""What the commands share in printing. Users' text is never read as markup."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from rich import box, progress
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table

from dalt_eval.base.files import write_csv
from dalt_eval.base.progress import Advance, Progress

UNBOUNDED_WIDTH = 1_000
COLUMN_GAP = 3
# While text is wrapped, this character stands for a space at which no line may break.
NO_BREAK = "\0"
LOG_EVERY_SECONDS = 30


def console(*, stderr: bool = False, width: int | None = None) -> Console:
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    """Print a line of the result on standard output, wrapped to the terminal's width."""
    print(wrapped(text))


def say_verbatim(text: str) -> None:
    """Print text that must keep its lines, such as JSON or a line to paste."""
    print(text)


def remark(text: str) -> None:
    """Print a line beside the result on standard error, wrapped to the terminal's width."""
    print(wrapped(text), file=sys.stderr)


def wrapped(text: str) -> str:
    """Break lines at spaces to fit the terminal. Output to a file or a pipe is left as it is.

    So that they can be pasted, an indented line and a command in `backticks` are never broken.
    """
    width = _terminal_width()
    if width is None:
        return text
    lines = []
    for line in text.split("\n"):
        if line.startswith("  "):
            lines.append(line)
            continue
        joined = re.sub("`[^`]*`", lambda command: command[0].replace(" ", NO_BREAK), line)
        lines.append(textwrap.fill(joined, width, break_long_words=False, break_on_hyphens=False))
    return "\n".join(lines).replace(NO_BREAK, " ")


def _terminal_width() -> int | None:
    if sys.stdout.isatty() or "COLUMNS" in os.environ:
        return shutil.get_terminal_size().columns
    return None


def show(table: pd.DataFrame, *, title: str = "", csv: Path | None = None, digits: int = 3) -> None:
    """Print a table, rounded, and write it unrounded if `csv` names a file.

    A table that is wider than the terminal is printed in parts, each with the first column.
    """
    if csv:
        write_csv(csv, table)
    columns = []
    for name, values in table.items():
        cells = [_cell(str(name), value, digits) for value in values.tolist()]
        side: JustifyMethod = "right" if pd.api.types.is_numeric_dtype(values) else "left"
        columns.append(_Column(str(name), cells, side))
    if title:
        say(title)
    width = _terminal_width() or UNBOUNDED_WIDTH
    for part in _parts_that_fit(columns, width):
        layout = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column in part:
            layout.add_column(column.name, justify=column.side, overflow="fold")
        for row in zip(*(column.cells for column in part), strict=True):
            layout.add_row(*row)
        console(width=width).print(layout)
        say()


class _Column(NamedTuple):
    name: str
    cells: list[str]
    side: JustifyMethod

    @property
    def width(self) -> int:
        return max(map(cell_len, [self.name, *self.cells])) + COLUMN_GAP


def _parts_that_fit(columns: list[_Column], width: int) -> list[list[_Column]]:
    parts = [columns[:2]]
    for column in columns[2:]:
        if sum(other.width for other in parts[-1]) + column.width - COLUMN_GAP > width:
            parts.append(columns[:1])
        parts[-1].append(column)
    return parts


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
            # The time left is reckoned from the first step on, so a model's loading is not in it.
            elapsed, left = task.elapsed or 0.0, task.time_remaining
            if self.bars.disable and left and elapsed - logged_at > LOG_EVERY_SECONDS:
                logged_at = elapsed
                remark(f"{description}: {task.completed:,.0f} of {total:,}, {left:,.0f} s left")

        return advance

    def note(self, text: str) -> None:
        self.bars.console.print(wrapped(text), soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show progress as bars on a terminal, or as a line every half minute in a log."""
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
