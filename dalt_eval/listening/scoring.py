"""From the listeners' answers to each system's intelligibility."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.listening.formats import KEY_FILE, PAGES_FOLDER, RATINGS_FILE, Key, Role, read_key
from dalt_eval.listening.intervals import ListenerVotes, why_no_interval
from dalt_eval.listening.schedule import N_GOLDEN
from dalt_eval.listening.submissions import Submission, read_submissions
from dalt_eval.stats.intervals import Interval

# A listener must get 10 of the 12 golden trials (clear words) right, and all the traps (written
# instructions). Then 1 guesser in 400 passes.
MIN_GOLDEN = 10
# The columns of ratings.csv, in order: our name for each, and the name that the study's files use.
RATING_COLUMNS = {
    "listener": "listener",
    "system": "condition",
    "location": "test_type",
    "feature": "feature",
    "target": "present_word",
    "alternative": "absent_word",
    "talker": "talker",
    "recording": "recording",
    "word": "answer",
    "replays": "replay_count",
    "seconds": "completion_time",
}


@dataclass(frozen=True, eq=False)
class ListeningScores:
    # The table of scores has a row for each system. Differences are from the first system.
    table: pd.DataFrame
    # The table of listeners has a row for each set of answers, with whether it counts, or why not.
    listeners: pd.DataFrame
    # The ratings have a row for each answer that counts, as `dalt fit-mapping --ratings` reads
    # them.
    ratings: pd.DataFrame
    # The notes for the researcher include one for each returned file that could not be used.
    notes: tuple[str, ...]


@user_facing
def score_listening_test(
    folder: Path | str,
    responses: Path | str | Iterable[Path | str],
    *,
    min_golden: int = MIN_GOLDEN,
) -> ListeningScores:
    """Score what listeners sent back. Nothing is written.

    `responses` are saved files, texts with answer codes, mails or zips, or folders of any of these.
    A file that cannot be used is named in the `notes`, and the others are scored.
    """
    if not 0 <= min_golden <= N_GOLDEN:
        raise DaltError(f"A page has {N_GOLDEN} golden trials, so {min_golden} cannot be asked.")
    key = read_key(Path(folder) / KEY_FILE)
    places = [responses] if isinstance(responses, Path | str) else responses
    paths = _find_files([Path(place) for place in places], Path(folder))
    submissions, problems = read_submissions(paths, key)
    if not submissions:
        advice = "Give the files or the answer codes that the pages make, or their folder."
        raise DaltError(_with_reasons("No listener's answers were found", problems, advice))

    # If a listener sent the same answers as a file and as a one-line code, count the file, which
    # also has the answer times.
    submissions.sort(key=lambda submission: (submission.finished, not submission.choices))
    votes = [_votes(submission, key) for submission in submissions]
    listeners = _screen(submissions, votes, min_golden).sort_values("listener", kind="stable")
    kept = [votes[index] for index in listeners.index[listeners["is_counted"]]]
    if not kept:
        verdicts = (listeners["file"] + ": " + listeners["verdict"]).tolist()
        advice = "If even the clearest system is hard to understand, lower --min-golden."
        raise DaltError(_with_reasons("No listener passed the checks", verdicts + problems, advice))

    answers = pd.concat(kept).query("role == 'test'")
    ratings = answers.loc[~answers["is_lost"], list(RATING_COLUMNS)].astype({"replays": "Int64"})
    return ListeningScores(
        table=pd.DataFrame(_scores(answers, key)),
        listeners=listeners.reset_index(drop=True),
        ratings=ratings.rename(columns=RATING_COLUMNS).reset_index(drop=True),
        notes=(*_notes(key, listeners, answers), *(f"Not used: {text}" for text in problems)),
    )


def _find_files(places: Sequence[Path], test_folder: Path) -> list[Path]:
    """List the files that may hold listeners' answers, searching any folders that are given.

    The test's own key, pages and ratings are left out.
    """
    own_files = [test_folder / KEY_FILE, test_folder / RATINGS_FILE]
    own_files += (test_folder / PAGES_FOLDER).glob("listener-*.html")
    skipped = {path.resolve() for path in own_files}
    paths = []
    for place in places:
        if not place.exists():
            raise DaltError(f"There is no file or folder {place}.")
        if place.is_dir():
            inside = place.rglob("*")
            paths += sorted(path for path in inside if path.is_file() or path.is_symlink())
        else:
            paths.append(place)
    return [path for path in paths if path.resolve() not in skipped]


def _with_reasons(headline: str, reasons: Sequence[str], advice: str) -> str:
    """An error that lists every reason, however many, so that no file goes unnamed."""
    return "\n".join([f"{headline}.", *(f"  - {reason}" for reason in reasons), advice])


def _votes(submission: Submission, key: Key) -> pd.DataFrame:
    """A table of one listener's trials, with `vote` 1 for right, -1 wrong and 0 unanswered."""
    slots = key.pages[submission.listener - 1].slots
    table = pd.DataFrame(dict(slot) | {"pair": slot.pair} for slot in slots)
    answered = [index for index, slot in enumerate(slots) if slot.is_answered]
    given = pd.DataFrame({"word": submission.words}, index=answered)
    given["vote"] = (given["word"] == table["target"][answered]).map({True: 1, False: -1})
    given["replays"] = [choice.replays for choice in submission.choices] or math.nan
    given["seconds"] = [choice.seconds for choice in submission.choices] or math.nan
    return table.join(given).fillna({"vote": 0}).assign(listener=submission.listener)


def _screen(
    submissions: Sequence[Submission], votes: Sequence[pd.DataFrame], min_golden: int
) -> pd.DataFrame:
    """Decide which listeners' answers count. They must be sorted by the time of finishing.

    Each page and each participant counts once: for the first submission that passes the checks.
    """
    rows = []
    first_copies: dict[tuple[object, ...], str] = {}
    by_page: dict[int, Submission] = {}
    by_participant: dict[str, Submission] = {}
    for submission, table in zip(submissions, votes, strict=True):
        n_right = (table["vote"] > 0).groupby(table["role"]).sum()
        failed = []
        if n_right[Role.GOLDEN] < min_golden:
            failed.append("golden")
        if n_right[Role.TRAP] < (table["role"] == Role.TRAP).sum():
            failed.append("trap")

        content = submission.listener, submission.participant, submission.finished, submission.words
        if content in first_copies:
            verdict = f"repeats {first_copies[content]}"
        elif failed:
            verdict = f"failed the {' and '.join(failed)} trials"
        elif submission.listener in by_page:
            verdict = f"the page was taken earlier, in {by_page[submission.listener].file}"
        elif submission.participant in by_participant:
            earlier = by_participant[submission.participant]
            verdict = f"the participant took page {earlier.listener} earlier"
        else:
            verdict = "counted"
            by_page[submission.listener] = submission
            if submission.participant:
                by_participant[submission.participant] = submission
        first_copies.setdefault(content, submission.file)
        rows.append(
            {
                "listener": submission.listener,
                "file": submission.file,
                "golden_right": n_right[Role.GOLDEN],
                "traps_right": n_right[Role.TRAP],
                "score": table.loc[table["role"] == Role.TEST, "vote"].mean(),
                "minutes": submission.seconds / 60,
                "is_counted": verdict == "counted",
                "verdict": verdict,
                "participant": submission.participant,
            }
        )
    return pd.DataFrame(rows)


def _scores(answers: pd.DataFrame, key: Key) -> Iterator[dict[str, object]]:
    votes, baseline = ListenerVotes(answers), key.systems[0]
    for system in key.systems:
        own = answers[answers["system"] == system.name]
        score = votes.score(system.name)
        gap = Interval() if system == baseline else votes.difference(system.name, baseline.name)
        yield {
            "system": system.name,
            "n_listeners": own["listener"].nunique(),
            "score": score.value,
            "low": score.low,
            "high": score.high,
            "difference": gap.value,
            "difference_low": gap.low,
            "difference_high": gap.high,
            "ASR_score": system.asr_score,
            "ASR_low": math.nan if system.asr_low is None else system.asr_low,
            "ASR_high": math.nan if system.asr_high is None else system.asr_high,
            "n_answers": len(own),
            "ASR_signature": system.signature,
        }


def _notes(key: Key, listeners: pd.DataFrame, answers: pd.DataFrame) -> Iterator[str]:
    yield from key.warnings
    fewest = answers.groupby("system")[["listener", "pair"]].nunique().min()
    if reason := why_no_interval(fewest["listener"], fewest["pair"]):
        yield reason
    for system, n_lost in answers[answers["is_lost"]].groupby("system").size().items():
        yield f"{system}: {counted(n_lost, 'trial')} had no sound, and counted as chance."

    returned = set(listeners["listener"])
    left_out = returned - set(answers["listener"])
    second_pages = listeners["verdict"].str.startswith("the participant")
    repeaters = left_out & set(listeners["listener"][second_pages])
    awaited = set(range(1, len(key.pages) + 1)) - returned
    if left_out - repeaters:
        yield f"Left out for failing the checks: {_named(left_out - repeaters)}."
    if repeaters:
        yield f"Left out as a participant's second page: {_named(repeaters)}."
    if awaited:
        yield f"No file yet: {_named(awaited)}."


def _named(listeners: set[int]) -> str:
    noun = "listener" if len(listeners) == 1 else "listeners"
    return f"{noun} {', '.join(str(number) for number in sorted(listeners))}"
