"""From the listeners' files to each system's intelligibility."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.errors import DaltError, Problems, counted, listing
from dalt_eval.listening.formats import KEY_FILE, Key, Response, Role, read_key, read_response
from dalt_eval.listening.intervals import Answers, lacking
from dalt_eval.listening.schedule import N_GOLDEN
from dalt_eval.stats.intervals import Interval

MIN_GOLDEN = 10  # with the traps, one guesser in 400 gets through
RATING_NAMES = {"system": "condition", "location": "test_type", "target": "present_word"}
RATING_NAMES |= {"alternative": "absent_word", "word": "answer"}
RATING_COLUMNS = ["listener", "system", "location", "feature", "target", "alternative", "talker"]
RATING_COLUMNS += ["recording", "word", "replay_count", "completion_time"]


@dataclass(frozen=True, eq=False)
class ListeningScores:
    table: pd.DataFrame  # a row for each system; differences are from the first
    listeners: pd.DataFrame  # a row for each file: whether it `is_counted`, and the `verdict`
    ratings: pd.DataFrame  # a row for each answer that counts, as `fit-mapping --ratings` reads it
    notes: tuple[str, ...]


class _Returned(NamedTuple):
    listener: int
    path: Path
    response: Response


@forgiving
def score_listening_test(
    folder: Path | str,
    responses: Path | str | Iterable[Path | str],
    *,
    min_golden: int = MIN_GOLDEN,
) -> ListeningScores:
    """Score the files that listeners sent back, or folders of them. Nothing is written."""
    if not 0 <= min_golden <= N_GOLDEN:
        raise DaltError(f"A page has {N_GOLDEN} golden trials, so {min_golden} cannot be asked.")
    key_path = Path(folder) / KEY_FILE
    key = read_key(key_path)
    given = [responses] if isinstance(responses, Path | str) else responses
    files, unread = _find_files(map(Path, given), key_path)
    returned = _read_all(files, key, key_path)
    tables = [_answers(own, key) for own in returned]
    listeners = _screen(returned, tables, min_golden)
    kept = [tables[index] for index in listeners.index[listeners["is_counted"]]]
    if not kept:
        reasons = (listeners["file"] + ": " + listeners["verdict"]).tolist()
        advice = "If even the clearest system is hard to understand, lower --min-golden."
        raise DaltError(listing("No listener passed the checks", reasons, advice))
    answers = pd.concat(kept).query("role == 'test'")
    ratings = answers.loc[~answers["is_lost"], RATING_COLUMNS].rename(columns=RATING_NAMES)
    ratings = ratings.astype({"replay_count": int}).reset_index(drop=True)
    notes = list(_notes(key, listeners, answers))
    if unread and len(kept) < len(key.pages):
        advice = "If one holds a listener's answers as text, rename it."
        notes.append(listing("Not read, since their names lack .json", unread, advice))
    return ListeningScores(pd.DataFrame(_scores(answers, key)), listeners, ratings, tuple(notes))


def _find_files(places: Iterable[Path], key_path: Path) -> tuple[list[Path], list[str]]:
    """Those to read, and the folders' others: a listener who cannot save sends pasted text."""
    files, unread = [], []
    for place in places:
        for path in sorted(place.rglob("[!.]*.*")) if place.is_dir() else [place]:
            if path == place or ".json" in path.name.lower():
                files += [path] * (path.resolve() != key_path.resolve())
            elif path.suffix not in (".html", ".csv"):  # the pages and the ratings
                unread.append(str(path))
    if not files:
        raise DaltError("No listener's file was found. Give the .json files, or their folder.")
    return files, unread


def _read_all(paths: Sequence[Path], key: Key, key_path: Path) -> list[_Returned]:
    """By listener, and then by when they finished."""
    numbers = {page.id: number for number, page in enumerate(key.pages, start=1)}
    returned, problems = [], Problems()
    for path in paths:
        with problems.collecting():
            response = read_response(path)
            if not (number := numbers.get(response.page)):
                raise DaltError(
                    f"{path} answers another test than that of {key_path}. Leave it out, or give "
                    "that test's folder."
                )
            slots = [slot for slot in key.pages[number - 1].slots if slot.is_answered]
            if len(slots) != len(response.choices) or any(
                choice.word not in slot.words
                for choice, slot in zip(response.choices, slots, strict=True)
            ):
                raise DaltError(
                    f"{path} has been changed: its answers do not fit the {len(slots)} trials of "
                    f"page {number}. Ask the listener to open the page and save them again."
                )
            returned.append(_Returned(number, path, response))
    problems.raise_any()
    return sorted(returned, key=lambda own: (own.listener, own.response.finished))


def _answers(own: _Returned, key: Key) -> pd.DataFrame:
    """A row for each slot of the page. One without an answer has the vote of chance."""
    choices, rows = iter(own.response.choices), []
    for slot in key.pages[own.listener - 1].slots:
        row = dict(slot) | {"listener": own.listener, "pair": slot.pair, "vote": 0}
        if slot.is_answered:
            choice = next(choices)
            row |= {"word": choice.word, "vote": 1 if choice.word == slot.target else -1}
            row |= {"replay_count": choice.replays, "completion_time": choice.seconds}
        rows.append(row)
    return pd.DataFrame(rows)


def _screen(
    returned: Sequence[_Returned], tables: Sequence[pd.DataFrame], min_golden: int
) -> pd.DataFrame:
    """A page counts once: the first time that it was taken well enough."""
    rows, firsts, counted_for = [], dict[Response, Path](), dict[int, Path]()
    for (listener, path, response), table in zip(returned, tables, strict=True):
        n_right = (table["vote"] > 0).groupby(table["role"]).sum()
        failed = ["golden"] * int(n_right[Role.GOLDEN] < min_golden)
        failed += ["trap"] * int(n_right[Role.TRAP] < (table["role"] == Role.TRAP).sum())
        is_counted = not failed and listener not in counted_for
        if is_counted:
            verdict, counted_for[listener] = "counted", path
        elif response in firsts:
            verdict = f"repeats {firsts[response]}"
        elif failed:
            verdict = f"failed the {' and '.join(failed)} trials"
        else:
            verdict = f"the page was taken earlier, in {counted_for[listener]}"
        firsts.setdefault(response, path)
        rows.append(
            {"listener": listener, "file": str(path)}
            | {"golden_right": n_right[Role.GOLDEN], "traps_right": n_right[Role.TRAP]}
            | {"score": table.loc[table["role"] == Role.TEST, "vote"].mean()}
            | {"minutes": table["completion_time"].sum() / 60}
            | {"is_counted": is_counted, "verdict": verdict}
        )
    return pd.DataFrame(rows)


def _scores(table: pd.DataFrame, key: Key) -> Iterator[dict[str, object]]:
    answers, baseline = Answers(table), key.systems[0]
    for system in key.systems:
        own, score = table[table["system"] == system.name], answers.score(system.name)
        gap = Interval() if system == baseline else answers.difference(system.name, baseline.name)
        asr = pd.Series([system.asr_score, system.asr_low, system.asr_high], dtype=float)
        yield (
            {"system": system.name, "n_listeners": own["listener"].nunique()}
            | dict(zip(("score", "low", "high"), score, strict=True))
            | dict(zip(("difference", "difference_low", "difference_high"), gap, strict=True))
            | dict(zip(("ASR_score", "ASR_low", "ASR_high"), asr, strict=True))
            | {"n_answers": len(own), "ASR_signature": system.signature}
        )


def _notes(key: Key, listeners: pd.DataFrame, answers: pd.DataFrame) -> Iterator[str]:
    yield from key.warnings
    if why := lacking(*answers.groupby("system")[["listener", "pair"]].nunique().min()):
        yield why
    for system, n_lost in answers[answers["is_lost"]].groupby("system").size().items():
        yield f"{system}: {counted(n_lost, 'trial')} had no sound, and counted as chance."
    returned = set(listeners["listener"])
    for text, numbers in (
        ("Left out for failing the checks", returned - set(answers["listener"])),
        ("No file yet", set(range(1, len(key.pages) + 1)) - returned),
    ):
        if numbers:
            who = ", ".join(map(str, sorted(numbers)))
            yield f"{text}: listener{'s' * (len(numbers) > 1)} {who}."
