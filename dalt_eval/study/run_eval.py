"""Models over the study's items, into tables laid out as the study's own."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dalt_backends.checkpoint import Checkpoint
from dalt_eval.answers.runs import Run
from dalt_eval.answers.workspace import Workspace, open_workspace
from dalt_eval.asr.answering import Entry, answer
from dalt_eval.asr.panel import Models, Panel, as_panel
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
    """Answer every item at the study's own levels, resumably, and write a table for each model."""
    panel = as_panel(models)
    study, database = _data_folder(study), database_path(study, database)
    material = _material(study, with_carrier, samples, carrier_metadata)
    settings = _settings(with_carrier, scoring=scoring, missing=missing)

    with open_workspace(database, panel.rank) as workspace:
        problems, found = Problems(), panel.locate(Problems())
        tables = [table_name(model.name, with_carrier).casefold() for model in found]
        alike = [m.name for m, t in zip(found, tables, strict=True) if tables.count(t) > 1]
        problems.add("Models that would share a table", alike, "Rename one of the folders.")
        replaced = _made_otherwise(workspace, found, with_carrier, settings.scoring)
        if not overwrite:
            headline = f"Tables of {database} made by another rule or revision"
            problems.add(headline, replaced, "Choose another --database, or pass --overwrite.")
        run = answer(
            [Entry(database.stem, material, workspace)],
            panel,
            settings,
            overwrite=overwrite,
            problems=problems,
            progress=progress,
        )[0]
        _write_tables(workspace, run, with_carrier, replaced)
    return run


def answer_study(
    panel: Panel, study: Path, with_carrier: bool, scoring: Scoring, fast: bool, progress: Progress
) -> Run:
    """As `run_eval`, and sharing its stored answers, but it writes none of its tables."""
    material = _material(_data_folder(study), with_carrier, None, None)
    settings, database = _settings(with_carrier, scoring=scoring, fast=fast), database_path(study)
    with open_workspace(database, panel.rank) as workspace:
        with workspace.store() as store:
            store.connection.execute(INDEX_SCHEMA)  # marks it as no store of `take-the-test`
        return answer(
            [Entry(database.stem, material, workspace)],
            panel,
            settings,
            overwrite=False,
            problems=Problems(),
            progress=progress,
        )[0]


def database_path(study: Path, chosen: Path | None = None) -> Path:
    """Beside the study's database, and never that one."""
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
    """A checkout of the study's repository has everything one level down."""
    return study / "data" if (study / "data" / "audio").is_dir() else study


def _made_otherwise(
    workspace: Workspace, models: Iterable[Checkpoint], with_carrier: bool, scoring: Scoring
) -> list[str]:
    """The tables that exist, but by another rule, model or revision, so cannot be added to."""
    with workspace.store() as store:
        store.connection.execute(INDEX_SCHEMA)
        query = f"SELECT table_name, model, revision, scoring FROM {RUN_EVAL_TABLES}"
        made = {name.casefold(): how for name, *how in store.connection.execute(query)}
    wanted = {table_name(m.name, with_carrier): [m.name, m.revision, scoring] for m in models}
    return [name for name, how in wanted.items() if made.get(name.casefold(), how) != how]


def _write_tables(
    workspace: Workspace, run: Run, with_carrier: bool, replaced: Iterable[str]
) -> None:
    """In one transaction, and only for a finished run. Items of other lists stay in a table."""
    answers, plan = answer_table(run), run.plan
    setting = CarrierPhrase.WITH if with_carrier else CarrierPhrase.WITHOUT
    layout = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    layout += f", UNIQUE ({', '.join(ITEM_COLUMNS)})"
    with workspace.store() as store, store.connection as connection:
        connection.execute("BEGIN IMMEDIATE")
        for name in replaced:
            connection.execute(f'DROP TABLE IF EXISTS "{name}"')
        for model in plan.models:
            name = table_name(model.name, with_carrier)  # letters, digits and _ only
            rows = answers.loc[answers["model"] == model.name, list(COLUMNS)].astype(object)
            connection.execute(f'CREATE TABLE IF NOT EXISTS "{name}" ({layout})')
            insert = f'INSERT OR REPLACE INTO "{name}" VALUES ({", ".join("?" * len(COLUMNS))})'
            connection.executemany(insert, rows.to_numpy().tolist())
            line = signature(replace(plan, models=(model,)), Metric.HARD_VOTING)
            connection.execute(
                f"INSERT OR REPLACE INTO {RUN_EVAL_TABLES} VALUES (?, ?, ?, ?, ?, ?)",
                [name, model.name, model.revision, setting, plan.settings.scoring, line],
            )
