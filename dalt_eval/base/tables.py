"""The one table reader: CSV, TSV and xlsx, as people save them."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import webencodings

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.files import note_input

# The limit on a table's size. For a workbook, it applies to the unpacked size.
MAX_TABLE_BYTES = 200 * 2**20
MAX_ROWS = 500_000
MAX_COLUMNS = 1_000
HEADER_WITHIN_ROWS = 50
SEPARATORS = ",;\t"
# This is added as a last row, where it reads as blank. Found inside a cell, it shows an open quote.
END_MARK = "\x1f"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", ".", "#div/0!")

type Lines = Iterator[list[str]]  # a table's rows, each as its cells
type HeaderTest = Callable[[list[str]], bool]


class NoHeader(DaltError):
    """A file that could be read, but that lacks the header of the table that was wanted."""


def fold(label: str) -> str:
    """A label in the form that is compared: `Final.` and `final` are one."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def column_name(text: str) -> str:
    """A header in the form that is compared: `Participant ID ` becomes `participant_id`."""
    return re.sub(r"[\s_-]+", "_", text.strip()).casefold()


def read_table(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """Read the one table in a file whose header has the required columns.

    Cells are stripped text, and "" where blank. Columns are named by `column_name`.
    The index is the row number that a spreadsheet shows.
    """
    tables = read_tables(path, set(required).issubset, f"the columns {', '.join(required)}")
    if len(tables) > 1:
        sheets = ", ".join(table.attrs["source"] for table in tables)
        raise DaltError(f"Several sheets hold such a table: {sheets}. Keep only one.")
    return tables[0]


def read_tables(
    path: Path, is_header: HeaderTest, wanted: str, ungrouped: Collection[str] = ()
) -> list[pd.DataFrame]:
    """Read, as `read_table` does, every sheet that has a header. `wanted` describes one.

    With `ungrouped`, the header may take two rows, such as raters above scales. It names the
    columns that stand under no such group.
    """
    try:
        _check_size(path, path.stat().st_size)
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        tables, seen = [], list[str]()
        for source, rows in _sheets(path) if is_workbook else _splittings(path):
            head = list(islice(rows, HEADER_WITHIN_ROWS))
            for number, row in enumerate(head, start=1):
                names = [column_name(cell) for cell in row]
                if any(names) and is_header(names):
                    # Keep each header as the user wrote it, for messages.
                    headers = dict(zip(names, map(str.strip, row), strict=True))
                    if ungrouped:
                        names, number = _with_groups(head, number, ungrouped)
                    tables.append(_body(source, names, chain(head[number:], rows), number + 1))
                    tables[-1].attrs["headers"] = headers
                    break
                seen = max(seen, [name for name in names if name], key=len)
            if tables and not is_workbook:
                break
    except OSError as error:
        raise DaltError(f"Cannot read {path}: {error.strerror or error}.") from error
    except csv.Error as error:
        raise DaltError(f"{path} is not a table ({error}). Look for an unclosed quote.") from error
    if not tables:
        found = f"Its widest row has: {', '.join(seen)[:300]}" if seen else "It is empty"
        raise NoHeader(f"{path} has no header row with {wanted}. {found}.")
    return tables


def as_table(frame: pd.DataFrame, required: Sequence[str], source: str) -> pd.DataFrame:
    """A DataFrame as `read_table` would give it. A required column may be its index."""
    is_column = column_name(str(frame.index.name)) in required and frame.index.name not in frame
    frame = frame.reset_index(drop=not is_column)
    names = [column_name(str(column)) for column in frame]
    if wrong := [name for name in dict.fromkeys([*required, *names]) if names.count(name) != 1]:
        raise DaltError(f"{source} needs one column each for {', '.join(wrong)}.")
    cells = frame.astype(str).where(frame.notna(), "").map(_cell_text).map(str.strip)
    table = cells.set_axis(names, axis=1)
    table.attrs = {"source": source, "headers": dict(zip(names, map(str, frame), strict=True))}
    return table


def cell_name(table: pd.DataFrame, row: object, column: str) -> str:
    """Where a cell of a table from `read_table` is, for an error message."""
    return f"{table.attrs['source']}, row {row}, column {column}"


def require(table: pd.DataFrame, column: str, is_right: pd.Series, expected: str) -> None:
    """Refuse the table, naming the cells of a column that are not as expected."""
    if not is_right.all():
        wrong = table.loc[~is_right, column]
        cells = [f"{cell_name(table, row, column)}: {cell!r}" for row, cell in wrong.items()]
        raise DaltError(listing(f"These cells should hold {expected}", cells, "Correct them."))


def to_numbers(cells: pd.Series) -> pd.Series:
    """Finite floats, and NaN for any other text. A comma is a decimal mark."""
    plain = cells.str.replace(",", ".").str.replace("−", "-")
    return pd.to_numeric(plain, errors="coerce").astype(float).where(np.isfinite)


def numbers(table: pd.DataFrame, column: str, blanks: Iterable[str] = ("",)) -> pd.Series:
    """Read a column as floats. Refuse it unless each cell is a number, or one of `blanks`."""
    values, is_blank = to_numbers(table[column]), table[column].str.casefold().isin(list(blanks))
    require(table, column, values.notna() | is_blank, "a number")
    return values


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, or in UTF-16 if it begins with a byte order mark."""
    note_input(path)
    try:
        return str(webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise DaltError(
            f"{path}, line {line}: the text is not in the UTF-8 encoding. "
            "Save it as UTF-8 (in Excel, 'CSV UTF-8' or xlsx)."
        ) from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise DaltError(
            f"{path} holds {size >> 20:,} MB; the limit for a table is {MAX_TABLE_BYTES >> 20} MB."
        )


def _splittings(path: Path) -> Iterator[tuple[str, Lines]]:
    """A text file's rows, split at each separator in turn. The right one will show the header."""
    text = unicodedata.normalize("NFC", read_text(path))
    for separator in SEPARATORS:
        lines = io.StringIO(f"{text}\n{END_MARK}", newline="")
        yield str(path), csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _sheets(path: Path) -> Iterator[tuple[str, Lines]]:
    import openpyxl

    note_input(path)
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles, which we ignore
            book = openpyxl.load_workbook(
                io.BytesIO(path.read_bytes()), read_only=True, data_only=True
            )
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise DaltError(f"{path} is not an xlsx workbook ({error}). Save it again.") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record a sheet's size wrongly
        rows = ([_cell_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
        yield f"{path} (sheet {sheet.title})", rows


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else unicodedata.normalize("NFC", str(value))


def _with_groups(
    head: list[list[str]], number: int, ungrouped: Collection[str]
) -> tuple[list[str], int]:
    """Join a header in row `number` with the row above or below it, where it takes two rows.

    Return the columns' names, and the number of the header's last row. A group's name stands only
    above its first column, because that is how a merged cell is saved.
    """

    def names_in_row(row: int) -> list[str]:
        return [column_name(cell) for cell in head[row - 1]] if 1 <= row <= len(head) else []

    above, names, below = names_in_row(number - 1), names_in_row(number), names_in_row(number + 1)
    pairs = list(zip_longest(names, below, fillvalue=""))
    has_repeated_names = len(set(filter(None, names))) < sum(map(bool, names))
    is_upper = all(lower in ("", upper) for upper, lower in pairs if upper in ungrouped)
    if is_upper and any(lower and (has_repeated_names or not upper) for upper, lower in pairs):
        number += 1
    elif has_repeated_names:
        pairs = list(zip_longest(above, names, fillvalue=""))
    else:
        return names, number
    joined, group = [], ""
    for upper, lower in pairs:
        group = "" if upper in ungrouped else upper or group
        is_grouped = group and lower and lower not in (*ungrouped, group)
        joined.append(f"{group}_{lower}" if is_grouped else lower or upper)
    return joined, number


def _body(source: str, names: list[str], rows: Lines, first_number: int) -> pd.DataFrame:
    named = [index for index, name in enumerate(names) if name]
    if len(named) > MAX_COLUMNS:
        raise DaltError(f"{source} has {len(named):,} columns; the limit is {MAX_COLUMNS:,}.")
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DaltError(f"{source} has two columns named {twice[0]}. Rename or remove one.")
    width, body = named[-1] + 1, {}
    for number, row in enumerate(rows, start=first_number):
        if row and row[-1].endswith(f"\n{END_MARK}"):
            raise DaltError(f"{source}, row {number} has an unclosed quote. Close or remove it.")
        cells = [cell.strip() for cell in row]
        if any(cells[len(names) :]):
            raise DaltError(
                f"{source}, row {number} has {len(cells)} cells under a header of {len(names)}. "
                "Name every column, and put quotes around a cell that holds the separator."
            )
        cells += [""] * (width - len(cells))
        cells = [cells[index] for index in named]
        is_header_again = column_name(cells[0]) == names[named[0]] and all(
            column_name(cell) == names[index] for cell, index in zip(cells, named, strict=True)
        )
        if any(cells) and not is_header_again:
            body[number] = cells
        if len(body) > MAX_ROWS:
            raise DaltError(f"{source} has over {MAX_ROWS:,} rows, which is the limit.")
    columns = [names[index] for index in named]
    table = pd.DataFrame(list(body.values()), index=list(body), columns=columns, dtype=str)
    table.attrs["source"] = source
    return table
