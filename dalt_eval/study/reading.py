"""Reading what the listeners and the models answered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.base.choices import GENDERS, CarrierPhrase, Scoring
from dalt_eval.base.ensembles import PUBLISHED, expand
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.tables import numbers, read_table, require
from dalt_eval.scores.mapping import Conditions
from dalt_eval.stats.voting import to_log_odds
from dalt_eval.study import cells
from dalt_eval.study.layout import (
    ASR_DATABASE,
    HUMAN_DATABASE,
    ITEM_COLUMNS,
    RUN_EVAL_TABLES,
    table_name,
)
from dalt_eval.study.storage import Database, TableSource, open_tables

RATING_COLUMNS = (*ITEM_COLUMNS, "answer")
NO_TALKER = "unknown"
# Matches a talker's name that begins with a gender, such as f1 or male_2, but not Fred.
GENDER_FIRST = rf"^({'|'.join([*GENDERS, *GENDERS.values()])})\d*(?:$|[\W_])"
CHECKS = ("golden_question_passed", "trap_question_passed")


@dataclass(frozen=True)
class Listening:
    """The answers of a listening test.

    `ratings` has a row for each: `item`, the item's six columns, `gender` and `score` (±1).
    """

    ratings: pd.DataFrame
    source: Path
    # The notes say which listeners' answers were left out.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelAnswers:
    """Models' answers to the items of a listening test.

    `table` has the columns that `stats.voting` reads, and `model` and `carrier_phrase`.
    """

    table: pd.DataFrame
    models: tuple[str, ...]
    carrier_phrase: CarrierPhrase
    scoring: Scoring
    notes: tuple[str, ...] = ()
    # If the answers come from `take-the-test`, each run's settings are kept with them.
    runs: tuple[Conditions, ...] = ()
    # `are_systems` is true if the answers are to the user's own systems, not the study's
    # conditions.
    are_systems: bool = False


def read_listening(folder: Path, *, behaviour: bool = False) -> Listening:
    """Read the study's listeners' answers, from sessions that passed both attention checks.

    `behaviour` adds the columns `replays` and `seconds`, where the test recorded them.
    """
    tables = open_tables(folder, HUMAN_DATABASE)
    table = tables.read("ratingsession", (*RATING_COLUMNS, "session_id"))
    table, notes = _passed(table, tables.read("job", ("session_id", *CHECKS)))
    return _listening(table, tables.path, notes, behaviour)


def read_listening_file(path: Path, *, behaviour: bool = False) -> Listening:
    """Read the answers of the user's own listening test from one table.

    Every row counts, unless it failed an attention check.
    """
    table, notes = read_table(path, RATING_COLUMNS), []
    checks = [cells.flags(table, check) for check in CHECKS if check in table]
    if checks:
        has_passed = pd.concat(checks, axis=1).all(axis=1)
        if not has_passed.all():
            notes.append(f"Left out {counted((~has_passed).sum(), 'answer')} that failed a check.")
        table = table[has_passed]
    elif "session_id" in table and "job_id" in table:
        raise DaltError(
            f"{path} does not say which sessions passed the checks; the table job does. "
            "Put both in a folder as ratingsession.csv and job.csv, and name it with --study."
        )
    return _listening(table, path, notes, behaviour)


def read_answers(
    paths: Path | Sequence[Path],
    models: Sequence[str] | None = None,
    carrier_phrase: CarrierPhrase | None = CarrierPhrase.WITHOUT,
) -> ModelAnswers:
    """The models' answers, each from the first database or study folder that has its table.

    The default models are those that `run-eval` wrote there, or else the published twelve.
    With None for `carrier_phrase`, every setting that all of them have is read.
    """
    paths = [paths] if isinstance(paths, Path) else paths
    sources = [open_tables(p, ASR_DATABASE) if p.is_dir() else Database(p) for p in paths]
    written = [_written_by_run_eval(source) for source in sources]
    own = {model.casefold(): model for index in written for model, _ in index.values()}
    if models:
        models = expand(_as_stored(name, own) for name in models)
    else:
        models = expand(own.values() or PUBLISHED)
    carrier_phrase = carrier_phrase or _settings_held(sources, models)

    parts, absent, rules = [], [], {}
    notes: list[str] = []
    for name, (model, setting) in _wanted_tables(models, carrier_phrase).items():
        found = next((i for i, source in enumerate(sources) if name in source), None)
        if found is None:
            absent.append(f"{model}, {setting} a carrier phrase (table {name})")
            continue
        author, rule = written[found].get(name.casefold(), (model, Scoring.PUBLISHED))
        if author != model:
            raise DaltError(f"In {sources[found].path}, {name} is by {author}, not by {model}.")
        rules[rule] = model
        part = _read_model(sources[found], name, notes)
        parts.append(part.assign(model=model, carrier_phrase=str(setting)))
    if absent:
        places = ", ".join(str(source.path) for source in sources)
        advice = "Choose others with --models, or add them with `dalt run-eval` and --database."
        raise DaltError(listing(f"{places} holds no answers of", absent, advice))
    if len(rules) > 1:
        both = " and ".join(f"{model} by the {rule} rule" for rule, model in rules.items())
        raise DaltError(f"These answers cannot be pooled: {both}. Run them with one --scoring.")
    table = pd.concat(parts, ignore_index=True)
    return ModelAnswers(table, tuple(models), carrier_phrase, next(iter(rules)), tuple(notes))


def _passed(table: pd.DataFrame, jobs: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Keep the answers of sessions that passed both attention checks, and note the others."""
    require(table, "session_id", table["session_id"] != "", "the session's id")
    sessions = table["session_id"].str.casefold()
    jobs = jobs[jobs["session_id"].str.casefold().isin(sessions)]
    has_passed = cells.flags(jobs, CHECKS[0]) & cells.flags(jobs, CHECKS[1])
    by_session = has_passed.groupby(jobs["session_id"].str.casefold())
    is_agreed = by_session.transform("nunique") == 1
    require(jobs, "session_id", is_agreed, "a session that either passed or failed, not both")
    verdict = sessions.map(by_session.all().astype(float))
    notes = [
        f"Left out {counted(is_out.sum(), 'answer')} of "
        f"{counted(sessions[is_out].nunique(), 'session')} that {reason}."
        for is_out, reason in (
            (verdict == 0, "did not pass both checks"),
            (verdict.isna(), "the table job does not list"),
        )
        if is_out.any()
    ]
    return table[verdict == 1], notes


def _listening(table: pd.DataFrame, path: Path, notes: list[str], behaviour: bool) -> Listening:
    if table.empty:
        raise DaltError(" ".join([f"{path} holds no listener's answer that counts.", *notes]))
    # Identical rows count as accidental repeats only if they have a session and an id. Otherwise
    # two listeners may have given the same answer.
    if "id" in table and "session_id" in table:
        is_repeat = table.duplicated() & (table["id"] != "")
        if is_repeat.any():
            notes.append(f"{path}: {counted(is_repeat.sum(), 'repeated row')} left out.")
            table = table[~is_repeat]
    ratings = pd.DataFrame(index=table.index)
    # If the table names each recording, that tells the trials apart, so the talker may be blank.
    if "recording" in table:
        table = table.assign(talker=table["talker"].replace("", NO_TALKER))
        ratings["recording"] = table["recording"]
    ratings["item"] = cells.item_keys(table)
    for column in ITEM_COLUMNS:
        ratings[column] = cells.respelt(table[column])
    stated = ratings["talker"].str.casefold().str.extract(GENDER_FIRST)[0]
    ratings["gender"] = stated.replace(GENDERS).fillna("none")
    ratings["score"] = cells.votes(table, "answer")
    if behaviour and "replay_count" in table:
        ratings["replays"] = cells.counts(table, "replay_count")
    if behaviour and "completion_time" in table:
        ratings["seconds"] = cells.seconds(table, "completion_time")
    return Listening(ratings.reset_index(drop=True), path, tuple(notes))


def _as_stored(name: str, own: Mapping[str, str]) -> str:
    """A model's name as `run-eval` stored it: in its letter case, and a folder by its full path."""
    return own.get(name.casefold()) or own.get(str(Path(name).resolve()).casefold(), name)


def _settings_held(sources: Sequence[TableSource], models: Sequence[str]) -> CarrierPhrase:
    """Find whether all the models have answers with a carrier phrase, without one, or both."""

    def all_have(with_carrier: bool) -> bool:
        tables = [table_name(model, with_carrier) for model in models]
        return all(any(table in source for source in sources) for table in tables)

    if not all_have(with_carrier=True):
        return CarrierPhrase.WITHOUT
    return CarrierPhrase.BOTH if all_have(with_carrier=False) else CarrierPhrase.WITH


def _wanted_tables(
    models: Sequence[str], carrier_phrase: CarrierPhrase
) -> dict[str, tuple[str, CarrierPhrase]]:
    is_both = carrier_phrase == CarrierPhrase.BOTH
    settings = (CarrierPhrase.WITHOUT, CarrierPhrase.WITH) if is_both else (carrier_phrase,)
    owners: dict[str, str] = {}
    for model in models:
        other = owners.setdefault(table_name(model, False).casefold(), model)
        if other != model:
            raise DaltError(f"{other} and {model} name the same table. Give only one of them.")
    return {
        table_name(model, setting == CarrierPhrase.WITH): (model, setting)
        for model in models
        for setting in settings
    }


def _written_by_run_eval(source: TableSource) -> dict[str, tuple[str, Scoring]]:
    """The model and the scoring rule of each table that `run-eval` wrote, by the table's name."""
    if RUN_EVAL_TABLES not in source:
        return {}
    index = source.read(RUN_EVAL_TABLES, ("table_name", "model", "scoring"))
    rules = index["scoring"].str.casefold()
    require(index, "scoring", rules.isin(list(Scoring)), " or ".join(Scoring))
    rows = zip(index["table_name"], index["model"], rules, strict=True)
    return {name.casefold(): (model, Scoring(rule)) for name, model, rule in rows}


def _read_model(source: TableSource, name: str, notes: list[str]) -> pd.DataFrame:
    """Read one model's table into the columns `item`, `vote` and `log_odds`.

    `run-eval` stores the last two. For the study's tables they follow from the predicted word.
    """
    table = source.read(name, (*ITEM_COLUMNS, "predicted_word", "probability_generated_text"))
    if table.empty:
        raise DaltError(f"{table.attrs['source']} holds no answers.")
    if "vote" in table and "log_odds" in table:
        vote = numbers(table, "vote")
        require(table, "vote", vote.isin([-1, 0, 1]), "1, -1 or 0")
        log_odds = numbers(table, "log_odds").mask(vote == 0, 0.0)
        require(table, "log_odds", log_odds >= 0, "the log-odds of the chosen word")
    else:
        vote = cells.votes(table, "predicted_word")
        probability = numbers(table, "probability_generated_text")
        is_probability = probability.between(0, 1)
        require(table, "probability_generated_text", is_probability, "a number from 0 to 1")
        log_odds = pd.Series(to_log_odds(probability), index=table.index)
    answers = pd.DataFrame(
        {"item": cells.item_keys(table), "vote": vote.astype(int), "log_odds": log_odds}
    )
    if not answers["item"].is_unique:
        answers = answers.drop_duplicates()
        is_single = ~answers["item"].duplicated(keep=False)
        require(table.loc[answers.index], "present_word", is_single, "an item answered once")
        repeats = counted(len(table) - len(answers), "repeated row")
        notes.append(f"{table.attrs['source']}: {repeats} left out.")
    return answers
