"""Who was recorded: age, gender, diagnosis and band of severity, by site."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dalt_eval.base.choices import GENDERS
from dalt_eval.base.errors import DaltError
from dalt_eval.base.tables import BLANKS, numbers, read_tables, require
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.ratings.identifiers import SUMMARY_ROWS, id_column, id_key
from dalt_eval.voice.scales import BANDS, SEVERITY, band_index

MAX_AGE_YEARS = 125
FIELDS = {"age", "gender", "sex", "diagnosis"}
NOT_GIVEN = "not given"
# In PVQD, Y and N say whether there was a complaint, and name no diagnosis.
COMPLAINTS = {"y": "voice complaint, no diagnosis", "n": "no voice complaint"}


@dataclass(frozen=True, eq=False)
class Demographics:
    # Counts and means by characteristic and group, with a column for everyone and one for each
    # site.
    table: pd.DataFrame
    # The rated recordings that the table of demographics lacks.
    without_details: list[str]
    # The ids in the table of demographics that have no ratings.
    without_ratings: list[str]


def describe_speakers(path: Path, ratings: Ratings) -> Demographics:
    """Summarise the age, gender, diagnosis and severity of the rated speakers, by site."""
    people = _read_people(path, ratings)
    known = dict.fromkeys(people.index)
    keys = pd.Series(
        [
            key if (key := id_key(recording, known)) in known else id_key(speaker)
            for recording, speaker in ratings.recordings["speaker"].items()
        ],
        ratings.recordings.index,
    )
    if not keys.isin(known).any():
        raise DaltError(
            f"No id in {path} is that of a rated recording or speaker, such as {keys.index[0]}."
        )
    rated = people.reindex(keys).set_axis(keys.index)
    severity = ratings.consensus(SEVERITY)
    rated["severity"] = severity
    rated["severity band"] = pd.Series(np.take(BANDS, band_index(severity)), keys.index).where(
        severity.notna()
    )
    sites = ratings.recordings["site"]
    sites = sites.mask(sites == "", rated.get("site", "")).fillna("")
    groups = {"all": rated} | {site: part for site, part in rated.groupby(sites) if site}
    table = pd.DataFrame({name: _describe(part, rated) for name, part in groups.items()})
    return Demographics(
        table.dropna(how="all").rename_axis(["characteristic", "group"]).reset_index(),
        without_details=list(keys.index[~keys.isin(known)]),
        without_ratings=list(people.loc[~people.index.isin(keys), "id"]),
    )


def _read_people(path: Path, ratings: Ratings) -> pd.DataFrame:
    table = read_tables(
        path,
        lambda names: bool(id_column(names) and FIELDS & set(names)),
        "a column of ids and one of age, gender or diagnosis",
    )[0]
    column = str(id_column(table.columns))
    wanted = {id_key(name) for name in [*ratings.recordings.index, *ratings.recordings["speaker"]]}
    keys = table[column].map(id_key)
    table = table[(keys != "") & (keys.isin(wanted) | ~keys.str.fullmatch(SUMMARY_ROWS))]
    keys = keys[table.index]
    # Summary rows may follow the people under any label, and hold anything.
    used = table[keys.isin(wanted) | keys.str.fullmatch(r"[^\W\d]*\d+")]
    people = pd.DataFrame({"id": table[column], "age": np.nan})
    if "age" in table:
        people["age"] = numbers(used, "age", BLANKS)
        require(table, "age", people["age"].fillna(0).between(0, MAX_AGE_YEARS), "an age in years")
    for name in ("gender" if "gender" in table else "sex", "diagnosis"):
        if name in table:
            text = table[name].map(lambda cell: re.sub(r"\s+", " ", cell.casefold()))
            text = text.replace(COMPLAINTS if name == "diagnosis" else GENDERS)
            people["diagnosis" if name == "diagnosis" else "gender"] = text.mask(text.isin(BLANKS))
    if "site" in table:
        people["site"] = table["site"].str.upper()
    people = people[~people.drop(columns="id").assign(key=keys).duplicated()]
    is_first = ~keys[people.index].duplicated()
    require(
        table.loc[people.index], column, is_first, "an id that no row above describes otherwise"
    )
    return people.set_axis(keys[people.index])


def _describe(part: pd.DataFrame, everyone: pd.DataFrame) -> pd.Series:
    values: dict[tuple[str, str], float] = {("recordings", "count"): len(part)}
    for name in ("age", "severity"):
        summary = part[name].agg(["mean", "std", "min", "max"]).rename({"std": "SD"})
        values |= {(name, str(statistic)): value for statistic, value in summary.items()}
    for name in ("gender", "severity band", "diagnosis"):
        if name in everyone and everyone[name].notna().any():
            groups = everyone[name].fillna(NOT_GIVEN).value_counts().index
            if name == "severity band":
                groups = pd.Index(BANDS).union(groups, sort=False)
            counts = part[name].fillna(NOT_GIVEN).value_counts().reindex(groups, fill_value=0)
            values |= {(name, str(group)): count for group, count in counts.items()}
    return pd.Series(values, dtype=float)
