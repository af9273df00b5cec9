"""The study's tables, from a SQLite database or from a folder of exports. Nothing is written."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from dalt_eval.answers.store import check_database
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import note_input
from dalt_eval.base.tables import MAX_ROWS, WORKBOOK_SUFFIXES, column_name, read_table
from dalt_eval.study.layout import ASR_DATABASE, HUMAN_DATABASE

EXPORT_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
# A folder holds the exported tables of one of the study's databases if a file there begins with
# that database's prefix.
_EXPORT_PREFIXES = {HUMAN_DATABASE: "ratingsession", ASR_DATABASE: "results_"}

# A source of named tables, whose `read` returns text cells. Names match in any letter case.
type TableSource = Database | Exports


class Database:
    """The tables of a SQLite file, which is opened read-only."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise DaltError(f"There is no database at {path}.")
        note_input(path)
        with self._connect() as database:
            self.is_ours = check_database(database, path)
            names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            self._names = {name.casefold(): name for (name,) in names}

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._names

    def read(self, name: str, required: Sequence[str]) -> pd.DataFrame:
        if name not in self:
            found = ", ".join(self._names.values())[:300] or "none"
            raise DaltError(f"{self.path} has no table {name}. Its tables are: {found}.")
        source = f"{self.path} (table {name})"
        quoted = self._names[name.casefold()].replace('"', '""')
        with self._connect() as database:
            cursor = database.execute(f'SELECT * FROM "{quoted}"')
            columns = [column_name(column[0]) for column in cursor.description]
            absent = [column for column in required if columns.count(column) != 1]
            if absent:
                raise DaltError(f"{source} should have one column each for {', '.join(absent)}.")
            rows = cursor.fetchmany(MAX_ROWS + 1)
        if len(rows) > MAX_ROWS:
            raise DaltError(f"{source} has over {MAX_ROWS:,} rows, which is the limit.")
        cells = [["" if cell is None else str(cell).strip() for cell in row] for row in rows]
        table = pd.DataFrame(cells, index=range(1, len(rows) + 1), columns=columns, dtype=str)
        table.attrs["source"] = source
        return table

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.resolve().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True)) as database:
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise DaltError(
                f"Cannot read {self.path} as a SQLite database: {error}. "
                "Copy, download or write it again."
            ) from error


class Exports:
    """A folder with a CSV or xlsx file for each table."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = sorted(f for f in path.glob("*") if f.suffix.lower() in EXPORT_SUFFIXES)

    def __contains__(self, name: str) -> bool:
        return bool(self._named(name))

    def read(self, name: str, required: Sequence[str]) -> pd.DataFrame:
        files = self._named(name)
        if not files:
            raise DaltError(f"{self.path} has no {name}.csv. Export that table too.")
        if len(files) > 1:
            raise DaltError(f"{files[0]} and {files[1].name} are the same table. Keep only one.")
        return read_table(files[0], required)

    def _named(self, name: str) -> list[Path]:
        return [file for file in self.files if file.stem.casefold() == name.casefold()]


def find_tables(folder: Path, database_name: str) -> TableSource | None:
    """Find one of the study's databases, or its tables as CSV, in a folder or a checkout."""
    bases = (folder, folder / "data")
    for base in bases:
        if (base / database_name).exists():
            return Database(base / database_name)
    subfolder = f"{Path(database_name).stem}_csv"
    for base in bases:
        for place in (base, base / subfolder, base / "csv" / subfolder):
            exports = Exports(place)
            names = [file.stem.casefold() for file in exports.files]
            if any(name.startswith(_EXPORT_PREFIXES[database_name]) for name in names):
                return exports
    return None


def open_tables(folder: Path, database_name: str) -> TableSource:
    """Open one of the study's databases or its exports, or say that the folder holds neither."""
    if not folder.is_dir():
        raise DaltError(f"{folder} is not a folder. Name the one that holds {database_name}.")
    tables = find_tables(folder, database_name)
    if tables is None:
        raise DaltError(
            f"{folder} holds neither {database_name} nor its tables as CSV. "
            "`dalt fetch study` downloads the study."
        )
    return tables
