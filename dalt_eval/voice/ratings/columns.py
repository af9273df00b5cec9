"""What each column of a table of ratings holds.

A header of scores names up to three things, in any order: a scale, a trial and a rater. The rater
is what is left of it. Only the form of that rest, and never its meaning, says how sure that is.
"""

import re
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
ROLES = {
    "scale": ("scale", "characteristics", "characteristic", "quality", "attribute", "dimension"),
    "rater": tuple(f"{word}{end}" for word in RATER_WORDS for end in ("", "_id", "_name")),
    "trial": ("trial", "time", "repeat", "repetition", "round", "attempt", "session"),
    "speaker": SPEAKER_COLUMNS,
    "site": ("site", "clinic", "centre", "center"),
    "notes": ("notes", "note", "comments", "comment"),
}
ROLE_COLUMNS = frozenset(ID_COLUMNS).union(*ROLES.values())
TRIAL = f"(?:{'|'.join(ROLES['trial'])}|(?<=.)t)_?(\\d+)"
SCALE = "|".join(["cape_?v", "grbas", "overall", *(scale.quality for scale in SCALES.values())])
RATER_PREFIX = re.compile(rf"^({'|'.join(RATER_WORDS)})([\W_]+|(?=\d))(?=\w)")
VISIT = (
    "pre|post|before|after|baseline|follow_?up|pretest|posttest|vowels?|sentences?|speech"
    r"|(?:visit|week|month)_?\d+"
)
ASK = "it is unclear which columns are raters. Name them all with --raters"
NOT_IN_A_WORD = r"(?!(?<=[^\W\d_])[^\W\d_])"
RANGE = r"\(0[_–]\d+\)"  # as in Severity (0-100)


@dataclass(frozen=True)
class ScoreColumn:
    """What a header says of its column's scores; "" where it says nothing."""

    name: str
    scale: str = ""
    rater: str = ""  # as it is written, so `rater_1`
    trial: str = ""
    is_mean: bool = False


@dataclass(frozen=True)
class Layout:
    roles: dict[str, str]  # the column for `recording`, and for any of ROLES
    scores: list[ScoreColumn]
    unread: list[str]
    is_marked: bool  # its headers speak of raters, scales or scores, and are not mere names
    names_are_sure: bool  # else a "rater" might be the patients' weight, and the scores must tell
    objection: str  # why it cannot be read, if it is a table of ratings at all


def rater_name(text: str) -> str:
    """`Rater 1` and `1` are one rater."""
    return RATER_PREFIX.sub("", fold(text))


def rater_key(text: str) -> str:
    return column_name(rater_name(text))


def read_layout(table: pd.DataFrame, raters: Collection[str]) -> Layout:
    """`raters` holds the `rater_key` of each rater whom the user named."""
    roles = _roles(table)
    names = [name for name in table if words(name) and name not in ROLE_COLUMNS]
    columns = _split_headers(names)
    plain = [column for column in columns if not (column.rater or column.is_mean)]
    means = [column for column in columns if column.is_mean and not column.rater]
    others = [c for c in columns if c.rater and not c.is_mean and to_numbers(table[c.name]).count()]
    is_sure, objection = True, ""
    if "rater" in roles:
        own = [ScoreColumn(c.name, c.name) for c in others if not (c.scale or "scale" in roles)]
        chosen, is_marked = plain or own, bool(plain)
        objection = _visits(plain or others, roles)
    elif chosen := _named(others, raters):
        is_marked = True
    else:
        chosen, is_marked = _most_marked(others, plain, means)
        chosen, objection = _with_sessions(chosen)
        objection = _visits(chosen, roles) or objection or _shared_names(chosen)
        forms = {_form(column.rater) for column in chosen if column.rater}
        is_sure = len(forms) <= 1 and not forms & {"", "rater name"}  # as is `Rater SD`
    meanings = {(c.scale, rater_key(c.rater), c.trial): c.name for c in chosen}
    if twins := [column.name for column in chosen if column.name not in meanings.values()]:
        objection = objection or f"{twins[0]} and another column mean the same rating. Rename one."
    used = {*roles.values(), *(column.name for column in chosen + means)}
    unread = [name for name in table if name not in used and table[name].any()]
    return Layout(roles, chosen + means, unread, is_marked, is_sure, objection)


def _roles(table: pd.DataFrame) -> dict[str, str]:
    roles = {"recording": str(id_column(table.columns))}
    for role, spellings in ROLES.items():
        if found := [name for name in spellings if name in table and name != roles["recording"]]:
            roles[role] = found[0]
    # A patient's second session is another recording, where a recording's is a repeat.
    if roles.get("trial") == "session" and (
        roles["recording"] not in AUDIO_COLUMNS
        or (to_numbers(table["session"].replace("", "0")) % 1 != 0).any()
    ):
        del roles["trial"]
    return roles


def _visits(columns: list[ScoreColumn], roles: dict[str, str]) -> str:
    for column in columns:
        is_session = "session" in words(column.name) and roles["recording"] not in AUDIO_COLUMNS
        if is_session or _take(VISIT, column.rater)[0]:
            return (
                f"the column {column.name} seems to be a visit or a task. Give each recording a "
                "row and an id of its own, or head repeats of one recording `Time 1`, `Time 2`."
            )
    return ""


def _take(pattern: str, name: str) -> tuple[list[str], str]:
    """The pattern's matches as whole words, and the name without them."""
    whole = re.compile(f"{NOT_IN_A_WORD}(?:{pattern}){NOT_IN_A_WORD}")
    return whole.findall(name), re.sub(r"^[\W_]+|[\W_]+$|_(?=_)", "", whole.sub("_", name))


def _split_headers(names: Sequence[str]) -> list[ScoreColumn]:
    # The letters a, b and c are raters; g, r, b, a and s are scales.
    ends = {words(name)[end] for name in names for end in (0, -1)}
    has_initials = "g" in ends and "c" not in ends
    columns = []
    for name in names:
        trials, rest = _take(TRIAL, re.sub(RANGE, "", name))
        mean, rest = _take("average|mean|avg|consensus", rest)
        scale, rest = _take(SCALE, _take("score|rating|value", rest)[1])
        if scale == ["grbas"] or (not scale and (has_initials or mean)):
            initial, rest = _take_initial(rest)
            scale += initial
        text = "severity" if scale == ["overall"] else " ".join(scale)
        columns.append(ScoreColumn(name, text, rest, "".join(trials[:1]), bool(mean)))
    return columns


def _take_initial(name: str) -> tuple[list[str], str]:
    """As in G1 and anna_G. `rater_a` is no asthenia."""
    initial = f"[{''.join(GRBAS_INITIALS)}]"
    found, rest = _take(f"^{initial}", name)
    found, rest = (found, rest) if found else _take(f"{initial}$", name)
    return ([], name) if rest in RATER_WORDS else (found, rest)


def _named(columns: list[ScoreColumn], raters: Collection[str]) -> list[ScoreColumn]:
    """`KT` names the column KT, and also KT_1 and KT_2 as that rater's trials."""
    readings = [c if rater_key(c.rater) in raters else _as_session(c) for c in columns]
    return [column for column in readings if rater_key(column.rater) in raters]


def _most_marked(
    others: list[ScoreColumn], plain: list[ScoreColumn], means: list[ScoreColumn]
) -> tuple[list[ScoreColumn], bool]:
    """Beside `Rater 1` or `severity`, a column `age` or `severity_confidence` holds no scores."""
    marked = [c for c in others if _form(_as_session(c).rater).startswith("rater")]
    if plain and len(marked) < 2:
        return plain, True
    if marked:  # a second series may be a second kind of rater
        sizes = Counter(_form(rater) for rater in {column.rater for column in others})
        return [
            c for c in others if c in marked or (_form(c.rater) and sizes[_form(c.rater)] > 1)
        ], True
    if means and len({column.rater for column in others}) < 2:
        return [], True
    on_scales = [column for column in others if column.scale]
    return on_scales or others, bool(on_scales) or any(column.trial for column in others)


def _form(rater: str) -> str:
    """What the members of a series share: R1 and R2, or rater_a and rater_b; "" for a mere name."""
    name = rater_name(rater)
    if name != fold(rater) and re.fullmatch(r"[^\W_]+", name):
        return "rater #" if name.isdecimal() else "rater a" if len(name) == 1 else "rater name"
    return re.sub(r"\d+$", "#", name) if name[-1].isdecimal() else ""


def _as_session(column: ScoreColumn) -> ScoreColumn:
    match = re.fullmatch(r"(.+?)(?:[\W_]+|(?<=\D))(\d+)", column.rater)
    if not match or column.trial or match[1] in RATER_WORDS:
        return column
    return replace(column, rater=match[1], trial=match[2])


def _with_sessions(columns: list[ScoreColumn]) -> tuple[list[ScoreColumn], str]:
    """KT_1, MV_1, KT_2 and MV_2 are two raters twice. R_1, R_2 and R_3 are three raters."""
    split = [_as_session(column) for column in columns]
    spellings = {(column.rater, part.rater) for column, part in zip(columns, split, strict=True)}
    counts = Counter(stem for _, stem in spellings)
    if len(counts) < 2 or len(counts) == len(spellings):
        return columns, ""
    if len(set(counts.values())) == 1:
        return split, ""
    stem = counts.most_common(1)[0][0]
    series = " ".join(sorted(whole for whole, part in spellings if part == stem))
    return columns, f"{ASK}: `{series}` for different people, or `{stem}` for one rater's trials."


def _shared_names(columns: list[ScoreColumn]) -> str:
    """KT, KT retest, MV and MV retest are hardly four people."""
    starts = Counter(re.split(r"[\W_]", rater_name(r))[0] for r in {c.rater for c in columns})
    if sum(count > 1 for count in starts.values()) < 2:
        return ""
    return f"{ASK}, or head one rater's repeats `KT Time 1`, `KT Time 2`."
