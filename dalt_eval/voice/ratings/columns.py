"""What each column of a table of ratings holds, judged by its header alone.

A header of scores names up to three things, in any order: a scale, a trial and a rater. The rater
is what is left of the header once the other two are taken out. Where a header does not show that
it is a rater's, or that a trial is a repeat, the user is asked.
"""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from dalt_eval.base.tables import column_name, fold, to_numbers
from dalt_eval.voice.ratings.identifiers import (
    AUDIO_COLUMNS,
    ID_COLUMNS,
    SPEAKER_COLUMNS,
    id_column,
)
from dalt_eval.voice.scales import GRBAS_INITIALS, SCALES, words

RATER_WORDS = ("rater", "listener", "judge", "clinician", "annotator", "expert", "slp")
REPEAT_WORDS = ("trial", "repeat", "repetition", "attempt")
# A header with one of these words may number a rater's repeats, or a patient's visits.
OCCASION_WORDS = ("time", "round", "session")
# The headers that a table of ratings may use for the columns that are neither ids nor scores.
ROLES = {
    "scale": ("scale", "characteristics", "characteristic", "quality", "attribute", "dimension"),
    "rater": tuple(f"{word}{end}" for word in RATER_WORDS for end in ("", "_id", "_name")),
    "trial": (*REPEAT_WORDS, *OCCASION_WORDS),
    "speaker": SPEAKER_COLUMNS,
    "site": ("site", "clinic", "centre", "center"),
    "notes": ("notes", "note", "comments", "comment"),
}
ROLE_COLUMNS = frozenset(ID_COLUMNS).union(*ROLES.values())
TRIAL = f"(?:{'|'.join(ROLES['trial'])}|(?<=.)t)_?(\\d+)"
SCALE = "|".join(["cape_?v", "grbas", "overall", *(scale.quality for scale in SCALES.values())])
RATER_PREFIX = re.compile(rf"^({'|'.join(RATER_WORDS)})([\W_]+|(?=\d))(?=\w)")
VISIT_OR_TASK = (
    "pre|post|before|after|baseline|follow_?up|pretest|posttest|vowels?|sentences?|speech"
    r"|(?:visit|week|month)_?\d+"
)
# This pattern matches at any position that does not lie between two letters.
NOT_IN_A_WORD = r"(?!(?<=[^\W\d_])[^\W\d_])"
# This pattern matches a scale's range in a header, as in `Severity (0-100)`.
RANGE = r"\(0[_–]\d+\)"
OWN_IDS = "give each recording a row and an id of its own"


@dataclass(frozen=True)
class Declared:
    """What the user's options say about a table of ratings: its raters, and its repeats."""

    # The names that the user gave with --raters, in normalised form.
    raters: Collection[str] = ()
    # If true, a rater's several scores for one id are repeats on one recording, and not visits.
    is_retest: bool = False


@dataclass(frozen=True)
class ScoreColumn:
    """The scale, rater and trial that a column's header names; each is empty if it is not named."""

    name: str
    scale: str = ""
    # The rater as the header spells it, such as `rater_1`.
    rater: str = ""
    trial: str = ""
    is_mean: bool = False


@dataclass(frozen=True)
class Layout:
    # The names of the columns that hold the recording's id, the rater, the scale and so on.
    roles: dict[str, str]
    scores: list[ScoreColumn]
    unread: list[str]
    # If no header marks a column as scores: the headers of numeric columns, which may be raters.
    possible_raters: list[str]
    # Why the table cannot be read as ratings without the user's help; empty if it can.
    objection: str


def rater_name(text: str) -> str:
    """Normalise a rater's name, so that `Rater 1` and `1` are the same rater."""
    return RATER_PREFIX.sub("", fold(text))


def rater_key(text: str) -> str:
    return column_name(rater_name(text))


def is_numbered_rater(text: str) -> bool:
    """Whether a header numbers or letters a rater, as `Rater 1` does and `Rater SD` does not."""
    name = rater_name(text)
    return name != fold(text) and (name.isdecimal() or len(name) == 1)


def ask_for_raters(names: Sequence[str], what: str) -> str:
    """Ask the user which names are raters, and offer a --raters option to paste."""
    question = (
        f"which of these {what} are raters? Add this, without any name that is not a rater's:\n"
        f"  --raters {shlex.join(names)}"
    )
    stems = Counter(_numbered_as_trial(ScoreColumn(name, rater=name)).rater for name in names)
    if 1 < len(stems) < len(names):
        question += (
            "\nOr, if the numbers count each rater's repeats of the same recordings:\n"
            f"  --raters {shlex.join(stems)} --retest"
        )
    return question


def read_layout(table: pd.DataFrame, declared: Declared) -> Layout:
    roles = _roles(table)
    columns = _split_headers([name for name in table if words(name) and name not in ROLE_COLUMNS])
    of_scales = [column for column in columns if not (column.rater or column.is_mean)]
    means = [column for column in columns if column.is_mean and not column.rater]
    named = [c for c in columns if c.rater and not c.is_mean and to_numbers(table[c.name]).count()]

    if "rater" in roles:
        # Each row names its rater, so another header over numbers names a scale of the user's own.
        own = [ScoreColumn(c.name, c.name) for c in named if not (c.scale or "scale" in roles)]
        chosen, candidates = of_scales or own, of_scales or named
    else:
        chosen = _of_raters(named, declared.raters) or _headed_as_scores(named, of_scales)
        candidates = chosen or named
    possible_raters = []
    # Beside a column of means, a single other name is a further summary, such as the mode.
    could_be_raters = len({column.rater for column in named}) > (1 if means else 0)
    if could_be_raters and not chosen:
        possible_raters = list(dict.fromkeys(_as_written(table, column) for column in named))

    objection = _visit_column_error(candidates) or _duplicate_column_error(chosen)
    if not (objection or declared.is_retest):
        objection = _unclear_trials(table, roles, candidates, possible_raters)
    used = {*roles.values(), *(column.name for column in chosen + means)}
    unread = [name for name in table if name not in used and table[name].any()]
    return Layout(roles, chosen + means, unread, possible_raters, objection)


def _roles(table: pd.DataFrame) -> dict[str, str]:
    roles = {"recording": str(id_column(table.columns))}
    for role, spellings in ROLES.items():
        if found := [name for name in spellings if name in table and name != roles["recording"]]:
            roles[role] = found[0]
    if roles.get("trial") == "session" and to_numbers(table["session"]).isna().all():
        # A session column without numbers holds dates or words such as `pre`, and numbers no
        # trials.
        del roles["trial"]
    return roles


def _of_raters(columns: list[ScoreColumn], raters: Collection[str]) -> list[ScoreColumn]:
    """Select the columns of the named raters. `KT` also selects KT_1 and KT_2, as two trials."""
    readings = [c if rater_key(c.rater) in raters else _numbered_as_trial(c) for c in columns]
    return [column for column in readings if rater_key(column.rater) in raters]


def _headed_as_scores(named: list[ScoreColumn], of_scales: list[ScoreColumn]) -> list[ScoreColumn]:
    """The columns that are headed as scores, such as `Rater 1` and `severity`.

    `severity_KT` is not, since a visit's column, such as `severity_intake`, has the same form.
    """
    readings = [c if is_numbered_rater(c.rater) else _numbered_as_trial(c) for c in named]
    numbered = [column for column in readings if is_numbered_rater(column.rater)]
    if of_scales and len(numbered) < 2:
        return of_scales
    # `SLP Kate`, or a second series such as ENT1 and ENT2, may be further raters.
    rest = {c.rater for c, read in zip(named, readings, strict=True) if read not in numbered}
    is_series = sum(name[-1].isdecimal() for name in rest) > 1
    return [] if is_series or any(RATER_PREFIX.match(name) for name in rest) else numbered


def _visit_column_error(columns: list[ScoreColumn]) -> str:
    for column in columns:
        if _take(VISIT_OR_TASK, column.rater)[0]:
            return f"the column {column.name} seems to be a visit or a task; {OWN_IDS}."
    return ""


def _duplicate_column_error(columns: list[ScoreColumn]) -> str:
    meanings = [(column.scale, rater_key(column.rater), column.trial) for column in columns]
    for column, meaning in zip(columns, meanings, strict=True):
        if meanings.count(meaning) > 1:
            return f"{column.name} and another column mean the same rating. Rename one."
    return ""


def _unclear_trials(
    table: pd.DataFrame, roles: dict[str, str], columns: list[ScoreColumn], raters: list[str]
) -> str:
    """Ask whether numbered scores are visits or repeats, unless the table's headers say which."""
    if roles["recording"] in AUDIO_COLUMNS:
        return ""
    headers = []
    if len({column.trial for column in columns}) > 1:
        headers += [column.name for column in columns if column.trial]
    if "trial" in roles and table[roles["trial"]].nunique() > 1:
        headers.append(roles["trial"])
    unclear = [header for header in headers if not set(words(header)) & set(REPEAT_WORDS)]
    if not unclear:
        return ""
    options = f"--raters {shlex.join(raters)} --retest" if raters else "--retest"
    return (
        f"does the column {unclear[0]} count visits, or a rater's repeats of one recording? For "
        f"visits, {OWN_IDS}. For repeats, add:\n  {options}"
    )


def _as_written(table: pd.DataFrame, column: ScoreColumn) -> str:
    """A column's rater in the user's own spelling, where the header can be found."""
    header = table.attrs.get("headers", {}).get(column.name, "")
    pattern = r"[\s_-]+".join(re.escape(word) for word in column.rater.split("_"))
    match = re.search(NOT_IN_A_WORD + pattern, header, re.IGNORECASE)
    return match[0] if match else column.rater


def _take(pattern: str, name: str) -> tuple[list[str], str]:
    """The pattern's matches as whole words, and the name without them."""
    whole = re.compile(f"{NOT_IN_A_WORD}(?:{pattern}){NOT_IN_A_WORD}")
    return whole.findall(name), re.sub(r"^[\W_]+|[\W_]+$|_(?=_)", "", whole.sub("_", name))


def _split_headers(names: Sequence[str]) -> list[ScoreColumn]:
    # Single letters are GRBAS scales if there is a G, and no C as in raters A, B and C.
    ends = {words(name)[end] for name in names for end in (0, -1)}
    has_initials = "g" in ends and "c" not in ends
    columns = []
    for name in names:
        trials, rest = _take(TRIAL, re.sub(RANGE, "", name))
        mean, rest = _take("average|mean|avg|consensus", rest)
        _, rest = _take("score|rating|value", rest)
        scale, rest = _take(SCALE, rest)
        if scale == ["grbas"] or (not scale and (has_initials or mean)):
            initial, rest = _take_initial(rest)
            scale += initial
        text = "severity" if scale == ["overall"] else " ".join(scale)
        columns.append(ScoreColumn(name, text, rest, trials[0] if trials else "", bool(mean)))
    return columns


def _take_initial(name: str) -> tuple[list[str], str]:
    """Take a GRBAS scale's letter out of a header such as G1 or anna_G, but not out of rater_a."""
    initial = f"[{''.join(GRBAS_INITIALS)}]"
    found, rest = _take(f"^{initial}", name)
    if not found:
        found, rest = _take(f"{initial}$", name)
    return ([], name) if rest in RATER_WORDS else (found, rest)


def _numbered_as_trial(column: ScoreColumn) -> ScoreColumn:
    """Read the number that ends a rater's name, as in KT_2, as the number of a trial."""
    match = re.fullmatch(r"(.+?)(?:[\W_]+|(?<=\D))(\d+)", column.rater)
    if not match or column.trial or match[1].casefold() in RATER_WORDS:
        return column
    return replace(column, rater=match[1], trial=match[2])
