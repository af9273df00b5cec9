"""Putting the study's items to models, and saving the answers in tables like the study's own."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dalt_backends.checkpoint import Checkpoint
from dalt_eval.answers.runs import Run
from dalt_eval.answers.store import EmptyStore, open_store
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.asr.panel import Models, Panel, as_panel
from dalt_eval.asr.running import run_on_audio
from dalt_eval.base import places
from dalt_eval.base.choices import CarrierPhrase, Metric, Missing, Scoring
from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import Settings
from dalt_eval.scores.exports import ASR_COLUMNS, answer_table
from dalt_eval.scores.result import signature
from dalt_eval.study import items
from dalt_eval.study.layout import ASR_DATABASE, ITEM_COLUMNS, RUN_EVAL_TABLES, table_name
from dalt_eval.trials.material import Material

DATABASE = "run_eval.db"
NUMERIC = {"probability_generated_text": "REAL", "is_correct": "INTEGER"}
COLUMNS = {name: NUMERIC.get(name, "TEXT") for name in ASR_COLUMNS}
COLUMNS |= {"vote": "INTEGER", "log_odds": "REAL"}
INDEX_SCHEMA = f"""CREATE TABLE IF NOT EXISTS {RUN_EVAL_TABLES} (
    table_name TEXT PRIMARY KEY COLLATE NOCASE,
    model TEXT, revision TEXT, carrier_phrase TEXT, scoring TEXT, signature TEXT
)"""


def run_eval(
    models: Panel | Models = "published",
    *,
    study: Path = places.STUDY,
    with_carrier: bool = False,
    database: Path | None = None,
    samples: Path | None = None,
    carrier_metadata: Path | None = None,
    scoring: Scoring | str = Scoring.PUBLISHED,
    missing: Missing | str = Missing.STOP,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Run:
    """Put the study's audio to the models, and write a table of answers for each model.

    The audio keeps the study's own levels. A run that was stopped is resumed.
    """
    panel = as_panel(models)
    study, database = _data_folder(study), database_path(study, database)
    material = _material(study, with_carrier, samples, carrier_metadata)
    settings = _settings(with_carrier, scoring=scoring, missing=missing)

    problems = Problems()
    # A model that cannot be found is ignored for now, because running the models reports it.
    checkpoints = panel.locate(Problems())
    tables = [table_name(model.name, with_carrier).casefold() for model in checkpoints]
    alike = [
        m.name for m, table in zip(checkpoints, tables, strict=True) if tables.count(table) > 1
    ]
    problems.add("Models that would share a table", alike, "Rename one of the folders.")
    outdated = _made_otherwise(database, checkpoints, with_carrier, settings.scoring)
    if not overwrite:
        headline = f"Tables of {database} made by another rule or revision"
        problems.add(headline, outdated, "Choose another --database, or pass --overwrite.")
    with _answered(database, material, panel, settings, overwrite, problems, progress) as done:
        run, connection = done
        _write_tables(connection, run, with_carrier, outdated)
    return run


def answer_study(
    panel: Panel, study: Path, with_carrier: bool, scoring: Scoring, fast: bool, progress: Progress
) -> Run:
    """Put the study's audio to the models, for `dalt fit-mapping`.

    Stored answers are shared with `dalt run-eval`, but no tables are written.
    """
    material = _material(_data_folder(study), with_carrier, None, None)
    settings = _settings(with_carrier, scoring=scoring, fast=fast)
    database = database_path(study)
    with _answered(database, material, panel, settings, False, Problems(), progress) as (run, _):
        return run


@contextmanager
def _answered(
    database: Path,
    material: Material,
    panel: Panel,
    settings: Settings,
    overwrite: bool,
    problems: Problems,
    progress: Progress,
) -> Iterator[tuple[Run, sqlite3.Connection]]:
    """Run the models on the study's audio, and yield the run with an open database transaction."""
    with open_workspace(database, panel.rank) as workspace:
        run = run_on_audio(
            database.stem,
            material,
            workspace,
            panel,
            settings,
            overwrite=overwrite,
            problems=problems,
            progress=progress,
        )
        with workspace.editing() as store, store.connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            # The index table marks the database as written by `dalt run-eval`, not by
            # `take-the-test`.
            connection.execute(INDEX_SCHEMA)
            yield run, connection


def database_path(study: Path, chosen: Path | None = None) -> Path:
    """The path of the database for our models' answers to the study's items.

    By default it lies beside the study's own database, which is never written to.
    """
    folder = _data_folder(study)
    if chosen and chosen.resolve() == (folder / ASR_DATABASE).resolve():
        raise DaltError(f"{chosen} is the study's own database. Choose another --database.")
    return chosen or folder / DATABASE


def _material(
    study: Path, with_carrier: bool, samples: Path | None, carrier_metadata: Path | None
) -> Material:
    listed = items.read_items(samples or study / "samples")
    if with_carrier:
        return items.find_carrier_audio(listed, study / "audio", carrier_metadata)
    return items.find_plain_audio(listed, study / "audio")


def _settings(with_carrier: bool, **given: Any) -> Settings:
    return Settings.parse(carrier="per item" if with_carrier else "", level_dbfs=None, **given)


def _data_folder(study: Path) -> Path:
    """The folder with the study's data, which is `data/` in a checkout of its repository."""
    return study / "data" if (study / "data" / "audio").is_dir() else study


def _made_otherwise(
    database: Path, models: Iterable[Checkpoint], with_carrier: bool, scoring: Scoring
) -> list[str]:
    """Find the tables of answers that another scoring rule, model or revision made.

    New answers cannot be added to such a table.
    """
    made = {}
    if database.is_file():
        with suppress(EmptyStore), open_store(database) as store:
            has_index = "SELECT 1 FROM sqlite_master WHERE name = ?"
            if store.connection.execute(has_index, [RUN_EVAL_TABLES]).fetchone():
                query = f"SELECT table_name, model, revision, scoring FROM {RUN_EVAL_TABLES}"
                made = {name.casefold(): how for name, *how in store.connection.execute(query)}
    wanted = {table_name(m.name, with_carrier): [m.name, m.revision, scoring] for m in models}
    return [name for name, how in wanted.items() if made.get(name.casefold(), how) != how]


def _write_tables(
    connection: sqlite3.Connection, run: Run, with_carrier: bool, outdated: Iterable[str]
) -> None:
    """Write a table of answers for each model, keeping any earlier rows for other items."""
    answers, plan = answer_table(run), run.plan
    setting = CarrierPhrase.WITH if with_carrier else CarrierPhrase.WITHOUT
    layout = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    layout += f", UNIQUE ({', '.join(ITEM_COLUMNS)})"
    for name in outdated:
        connection.execute(f'DROP TABLE IF EXISTS "{name}"')
    for model in plan.models:
        # A table's name has only letters, digits and underscores, so it is safe to put into SQL.
        name = table_name(model.name, with_carrier)
        rows = answers.loc[answers["model"] == model.name, list(COLUMNS)].astype(object)
        connection.execute(f'CREATE TABLE IF NOT EXISTS "{name}" ({layout})')
        insert = f'INSERT OR REPLACE INTO "{name}" VALUES ({", ".join("?" * len(COLUMNS))})'
        connection.executemany(insert, rows.to_numpy().tolist())
        line = signature(replace(plan, models=(model,)), Metric.HARD_VOTING)
        connection.execute(
            f"INSERT OR REPLACE INTO {RUN_EVAL_TABLES} VALUES (?, ?, ?, ?, ?, ?)",
            [name, model.name, model.revision, setting, plan.settings.scoring, line],
        )
