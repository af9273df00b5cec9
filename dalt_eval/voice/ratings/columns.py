"""What each column of a table of ratings holds, judged by its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dalt_eval.voice.ratings.identifiers import ID_COLUMNS, SPEAKER_COLUMNS, id_column
from dalt_eval.voice.scales import GRBAS_INITIALS, SCALES, scales_named, words

RATER_WORDS = ("rater", "listener", "judge", "clinician", "annotator", "expert", "slp")
TRIAL_WORDS = ("trial", "time", "repeat", "repetition", "round", "attempt")
ROLES = {
    "scale": ("scale", "characteristics", "characteristic", "quality", "attribute", "dimension"),
    "rater": tuple(f"{word}{end}" for word in RATER_WORDS for end in ("", "_id", "_name")),
    "trial": TRIAL_WORDS,
    "speaker": SPEAKER_COLUMNS,
    "site": ("site", "clinic", "centre", "center"),
}
SCORE_WORDS = {"score", "rating", "value"}
MEAN_WORDS = {"average", "mean", "avg", "consensus"}
SUMMARY_WORDS = {"minimum", "min", "maximum", "standard", "sd", "std", "stdev", "mode"}
SUMMARY_WORDS |= {"median", "category", "range", "total", "sum", "band"}
RANGE_WORDS = (("min", "max"), ("low", "high"))
VISIT_WORDS = {"pre", "post", "before", "after", "baseline", "followup", "pretest", "posttest"}
REMARK_WORDS = {"note", "notes", "comment", "comments", "date", "index", "order", "unnamed"}
DETAIL_WORDS = {"age", "sex", "gender", "diagnosis", "group", "name", "duration"}
DETAIL_WORDS |= {"session", "visit", "condition", "task"}
SCALE_WORDS = {"capev", "grbas", "overall", *(scale.quality for scale in SCALES.values())}


@dataclass(frozen=True)
class ScoreColumn:
    """What the header says of a column's scores; "" where it says nothing."""

    name: str
    scale: str = ""
    rater: str = ""
    trial: str = ""
    is_mean: bool = False


@dataclass(frozen=True)
class Layout:
    roles: dict[str, str]  # the column for `recording`, and for any of ROLES
    scores: list[ScoreColumn]
    unread: list[str]  # columns that might matter, but have no role
    is_guess: bool  # headers that say nothing known were taken for names


def read_layout(names: Sequence[str]) -> Layout | None:
    """None unless there is a column of ids and one of scores."""
    if not (recording := id_column(names)):
        return None
    roles = {"recording": recording}
    for role, spellings in ROLES.items():
        if found := [name for name in spellings if name in names and name != recording]:
            roles[role] = found[0]
    taken = {*roles.values(), *ID_COLUMNS, *SPEAKER_COLUMNS, *ROLES["rater"]}
    rest = [name for name in names if words(name) and name not in taken]
    details = [name for name in rest if DETAIL_WORDS & set(words(name))]
    # Without its opposite, Max or Low is a rater.
    seen = set(words(" ".join(rest)))
    ends = {word for pair in RANGE_WORDS if seen.issuperset(pair) for word in pair}
    passed_over = SUMMARY_WORDS | REMARK_WORDS | ends
    rest = [name for name in rest if name not in details and not passed_over & set(words(name))]
    # The letters a, b and c are raters; g, r, b, a and s are scales.
    letters = {word for name in rest for word in _ends(name) if len(word) == 1 and word.isalpha()}
    has_initials = "g" in letters and letters <= GRBAS_INITIALS.keys()
    known = [column for name in rest if (column := _score_column(name, has_initials))]
    known = [column for column in known if not _is_side_note(column, known)]
    unknown = [name for name in rest if name not in {column.name for column in known}]
    if any(not column.is_mean for column in known) or (known and not unknown):
        return Layout(roles, known, unknown + details, is_guess=False)
    guessed = [
        ScoreColumn(name, scale=name) if "rater" in roles else _named_rater(name)
        for name in unknown
    ]
    return Layout(roles, guessed + known, details, is_guess=True) if guessed else None


def _ends(name: str) -> tuple[str, str]:
    return words(name)[0], words(name)[-1]


def _is_side_note(column: ScoreColumn, columns: Sequence[ScoreColumn]) -> bool:
    """Beside a plain `pitch`, `pitch_direction` is not the score of a rater called Direction."""
    plain = {other.scale for other in columns if not (other.rater or other.is_mean)}
    is_named = column.rater.isdecimal() or set(RATER_WORDS) & set(words(column.name))
    return bool(column.rater and not is_named and plain and column.scale in {*plain, ""})


def _named_rater(name: str) -> ScoreColumn:
    rest, trial = _split_trial(words(name))
    return ScoreColumn(name, rater=" ".join(rest) if trial else name, trial=trial)


def _split_trial(found: list[str]) -> tuple[list[str], str]:
    text = " ".join(found)
    if match := re.search(rf"\b(?:{'|'.join(TRIAL_WORDS)}|(?<=\w )t) (\d+)\b", text):
        return (text[: match.start()] + text[match.end() :]).split(), match[1]
    return found, ""


def _score_column(name: str, has_initials: bool) -> ScoreColumn | None:
    found, trial = _split_trial(words(name))
    is_mean = bool(MEAN_WORDS & set(found))
    is_score = bool(SCORE_WORDS & set(found))
    found = [word for word in found if word not in MEAN_WORDS | SCORE_WORDS]
    if found and found[-1] in RATER_WORDS:  # as in "rater"; `rater_a` is no asthenia
        found = found[:-1]
    rater = ""
    if at := next((i + 1 for i, word in enumerate(found[:-1]) if word in RATER_WORDS), 0):
        rater, found = found[at], found[: at - 1] + found[at + 1 :]
    scale = [word for word in found if word in SCALE_WORDS]
    others = [word for word in found if word not in SCALE_WORDS]
    may_be_initial = has_initials or is_mean or rater or scale == ["grbas"]
    if may_be_initial and len(found) - ("grbas" in found) == 1 and scales_named(" ".join(found)):
        scale, others = found, []
    elif (
        has_initials and not scale and (initial := [w for w in _ends(name) if w in GRBAS_INITIALS])
    ):
        scale, others = initial[:1], [word for word in others if word != initial[0]]  # G1, anna_G
    if scale == ["overall"]:
        scale = ["severity"]
    if not (rater or scale or is_score or is_mean) or (is_mean and others):
        return None
    return ScoreColumn(name, " ".join(scale), " ".join([rater, *others]).strip(), trial, is_mean)
