"""Models over the study's items, into tables laid out as the study's own."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dalt_eval import places
from dalt_eval.answering import answer, check_models
from dalt_eval.choices import CarrierPhrase, Metric, Missing, Scoring
from dalt_eval.clips import read_clips
from dalt_eval.errors import DaltError, Problems
from dalt_eval.exports import answer_table
from dalt_eval.panel import Panel, as_panel
from dalt_eval.plan import Plan
from dalt_eval.progress import Progress, no_progress
from dalt_eval.result import signature
from dalt_eval.runs import Run
from dalt_eval.settings import Settings
from dalt_eval.store import open_store
from dalt_eval.study import items
from dalt_eval.study.layout import ASR_COLUMNS, ASR_DATABASE, RUN_EVAL_TABLES, table_name
from dalt_eval.workspace import open_workspace

DATABASE = "run_eval.db"
NUMERIC = {"probability_generated_text": "REAL", "is_correct": "INTEGER"}
COLUMNS = {name: NUMERIC.get(name, "TEXT") for name in ASR_COLUMNS}
COLUMNS |= {"vote": "INTEGER", "log_odds": "REAL"}


def run_eval(
    models: Panel | str | Iterable[str] = "published",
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
    listed = items.read_items(samples or study / "samples")
    if with_carrier:
        trials, matched = items.find_carrier_audio(listed, study / "audio", carrier_metadata)
    else:
        trials, matched = items.find_plain_audio(listed, study / "audio")
    carrier = "per item" if with_carrier else ""
    settings = Settings.parse(scoring=scoring, carrier=carrier, level_dbfs=None, missing=missing)

    with open_workspace(database, panel.rank) as workspace:
        problems = Problems()
        candidates = check_models(panel, trials, settings, problems)
        tables = [table_name(c.use.name, with_carrier).casefold() for c in candidates]
        alike = [c.use.name for c, t in zip(candidates, tables, strict=True) if tables.count(t) > 1]
        problems.add("Models that would share a table", alike, "Rename one of the folders.")
        clips = read_clips(trials, matched, settings, problems)
        problems.raise_any()
        plan = Plan(
            database.stem, str(study.resolve()), "study", len(trials), settings, clips.trials
        )
        run = answer(plan, clips.samples, candidates, panel, workspace, overwrite, progress)
        _write_tables(database, run, with_carrier)
    return run


def database_path(study: Path, chosen: Path | None) -> Path:
    """Beside the study's database, and never that one."""
    folder = _data_folder(study)
    if chosen and chosen.resolve() == (folder / ASR_DATABASE).resolve():
        raise DaltError(f"{chosen} is the study's own database. Choose another --database.")
    return chosen or folder / DATABASE


def _data_folder(study: Path) -> Path:
    """A checkout of the study's repository has everything one level down."""
    return study / "data" if (study / "data" / "audio").is_dir() else study


def _write_tables(database: Path, run: Run, with_carrier: bool) -> None:
    """All in one transaction, and only for a finished run: a table that exists is whole."""
    answers = answer_table(run)
    setting = CarrierPhrase.WITH if with_carrier else CarrierPhrase.WITHOUT
    layout = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    with open_store(database) as store, store.connection as connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute(
            f"CREATE TABLE IF NOT EXISTS {RUN_EVAL_TABLES} (table_name TEXT PRIMARY KEY COLLATE "
            "NOCASE, model TEXT, carrier_phrase TEXT, scoring TEXT, signature TEXT)"
        )
        for model in run.plan.models:
            name = table_name(model.name, with_carrier)  # letters, digits and _ only
            rows = answers.loc[answers["model"] == model.name, list(COLUMNS)].astype(object)
            connection.execute(f'DROP TABLE IF EXISTS "{name}"')
            connection.execute(f'CREATE TABLE "{name}" ({layout})')
            blanks = ", ".join("?" * len(COLUMNS))
            connection.executemany(
                f'INSERT INTO "{name}" VALUES ({blanks})', rows.to_numpy().tolist()
            )
            line = signature(replace(run.plan, models=(model,)), Metric.HARD_VOTING)
            connection.execute(
                f"INSERT OR REPLACE INTO {RUN_EVAL_TABLES} VALUES (?, ?, ?, ?, ?)",
                [name, model.name, setting, run.plan.settings.scoring, line],
            )
