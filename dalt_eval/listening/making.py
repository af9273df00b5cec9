"""From stored runs to a folder with a page for each listener, and the key to them."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.arguments import forgiving
from dalt_eval.base.audio import SAMPLE_RATE, encoded
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.files import write_text
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.listening import intervals, pages
from dalt_eval.listening.formats import KEY_FILE, Key, Page, Role, Slot, System, read_key
from dalt_eval.listening.schedule import N_SPARE, Schedule
from dalt_eval.scores.comparable import Systems, align, load_systems
from dalt_eval.scores.result import Result, summarise
from dalt_eval.trials.clips import read_scored_clip
from dalt_eval.trials.columns import Status

DEFAULT_TRIALS = 192  # each word of the English DALT once
MAX_SCORED_SHARE = 0.75  # of the recordings, by default: the golden trials are the best of the rest
MAX_LISTENERS = 999
PAGES_FOLDER = "pages"  # apart from the key, so that the whole folder can go on a host
READING_SECONDS = 120  # the consent, the volume check and the instructions
ANSWER_SECONDS = 1.0
MIN_CLEAR_SCORE = 0.5  # under this ASR score, even a system's best words may be hard to hear
MIN_GOLDEN_SCORE = 0.9  # the models' own, on the golden trials
PAGE_COLUMNS = ["listener", "page", "n_trials", "n_scored", "minutes", "megabytes"]


@dataclass(frozen=True, eq=False)
class ListeningTest:
    pages: pd.DataFrame  # of PAGE_COLUMNS
    key: Path
    notes: tuple[str, ...]  # such as what intervals to expect


@forgiving
def make_listening_test(
    systems: Systems,
    listeners: int,
    output_folder: Path | str,
    *,
    trials: int | None = None,
    consent: Path | str | None = None,
    texts: Path | str | None = None,
    shared: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
) -> ListeningTest:
    """Write a page for each listener. The systems are stores, runs or results, as for `compare`.

    A folder that holds a test takes only the same one again, with as many listeners or more.
    """
    if not 0 < listeners <= MAX_LISTENERS:
        raise DaltError(f"A test is for 1 to {MAX_LISTENERS} listeners, not {listeners:,}.")
    wording = pages.read_texts(*(Path(path) if path else None for path in (texts, consent)))
    runs, warnings = align(load_systems(systems), shared=shared)
    described = tuple(_describe(summarise(run)) for run in runs)
    best, best_run = max(zip(described, runs, strict=True), key=lambda own: own[0].asr_score)
    slots = [_slots(run.answers.drop_duplicates("item"), run.plan.name) for run in runs]
    clear = _slots(_clearest_first(best_run), best.name)
    schedule = Schedule(slots, clear, _page_length(slots, clear, trials), seed)
    planned = list(itertools.islice(schedule.pages(), listeners))
    sounds, seconds = _read_sounds(runs, planned, progress)
    folder, rows = Path(output_folder), []
    key = _write_key(folder / KEY_FILE, described, warnings, planned, sounds)
    advance = progress("Writing pages", listeners)
    for number, page in enumerate(key.pages, start=1):
        path = folder / PAGES_FOLDER / f"listener-{number:03}.html"
        played = sum(seconds[slot.system, slot.recording] for slot in page.slots if slot.is_heard)
        roles = [slot.role for slot in page.slots if slot.is_answered]
        n_trials, n_scored = len(roles), roles.count(Role.TEST)
        minutes = math.ceil((READING_SECONDS + played + n_trials * ANSWER_SECONDS) / 60)
        language = runs[0].plan.settings.language
        write_text(path, pages.render(page, number, sounds, wording, language, minutes))
        rows.append((number, str(path), n_trials, n_scored, minutes, path.stat().st_size / 1e6))
        advance(1)
    notes = tuple(_notes(key, best_run))
    return ListeningTest(pd.DataFrame(rows, columns=PAGE_COLUMNS), folder / KEY_FILE, notes)


def _describe(result: Result) -> System:
    ends = result.estimates.loc[0, ["ASR_low", "ASR_high"]]
    low, high = (None if math.isnan(end) else end for end in ends)
    return System(
        name=result.name,
        asr_score=result.score,
        asr_low=low,
        asr_high=high,
        signature=result.signature,
    )


def _slots(trials: pd.DataFrame, system: str) -> list[Slot]:
    columns = ["recording", "talker", "feature", "location", "target", "alternative"]
    rows = trials[columns].assign(is_lost=trials["status"] != Status.OK)
    return [Slot(system=system, **row) for row in rows.to_dict("records")]


def _clearest_first(run: Run) -> pd.DataFrame:
    """A model may be sure of a word only because it prefers it, so its whole pair has a say."""
    answers = run.answers[run.answers["status"] == Status.OK]
    answers = answers.assign(evidence=answers["vote"] * answers["log_odds"])
    means = answers.groupby("item")[["vote", "evidence"]].transform("mean")
    trials = answers.assign(**means, of_pair=answers.groupby("pair")["vote"].transform("mean"))
    trials = trials.drop_duplicates("item").sort_values(["evidence", "item"], ascending=False)
    trials["variety"] = -trials.groupby("pair").cumcount()
    return trials.sort_values(["vote", "of_pair", "variety", "evidence"], ascending=False)


def _page_length(systems: Sequence[list[Slot]], clear: list[Slot], wanted: int | None) -> int:
    """The trials that count. By default, each system gets as many of them."""
    n_recordings = min(len({slot.recording for slot in own}) for own in (*systems, clear))
    least, most = len(systems), n_recordings - N_SPARE
    limit = (
        f"Nobody hears a recording twice, and practice and checks take {N_SPARE} of the "
        f"{counted(n_recordings, 'usable recording')}"
    )
    if most < least:
        raise DaltError(f"{limit}. Test at least {N_SPARE + least} recordings.")
    if wanted is None:
        usual = min(DEFAULT_TRIALS, int(MAX_SCORED_SHARE * n_recordings), most)
        return max(usual // least, 1) * least
    if not least <= wanted <= most:
        raise DaltError(f"{limit}, so --trials must be {least} to {most:,}, not {wanted:,}.")
    return wanted


def _read_sounds(
    runs: Sequence[Run], planned: Sequence[list[Slot]], progress: Progress
) -> tuple[pages.Sounds, dict[tuple[str, str], float]]:
    """Each recording that is played, as the models heard it, and its length in seconds."""
    needed = {(slot.system, slot.recording) for own in planned for slot in own if slot.is_heard}
    advance, problems = progress("Reading recordings", len(needed)), Problems()
    sounds, seconds = {}, {}
    for run in runs:
        plan, faults = run.plan, []
        for _, trial in plan.trials.drop_duplicates("recording").iterrows():
            if (name := (plan.name, trial["recording"])) in needed:
                try:
                    samples = read_scored_clip(trial, plan.settings.level_dbfs, run.samples)
                    sounds[name] = encoded(samples, "FLAC")
                    seconds[name] = len(samples) / SAMPLE_RATE
                except DaltError as error:
                    faults.append(f"{trial['file_path']}: {error}")
                advance(1)
        advice = "Put them back, or run `take-the-test` on the audio as it is now."
        problems.add(f"Recordings of {plan.name} that listeners cannot be given", faults, advice)
    problems.raise_any()
    return sounds, seconds


def _write_key(
    path: Path,
    systems: tuple[System, ...],
    warnings: Sequence[str],
    planned: Sequence[list[Slot]],
    sounds: pages.Sounds,
) -> Key:
    """The id follows the folder, so that a pilot's files are no other test's, and yet the same
    command makes a lost key again. A key is never replaced by one that lacks any of its pages.
    """
    earlier = read_key(path) if path.exists() else None
    test_id = earlier.id if earlier else _digest([bytes(path.resolve())])
    made = tuple(_page(test_id, slots, sounds) for slots in planned)
    if earlier and earlier.pages != made[: len(earlier.pages)]:
        raise DaltError(
            f"{path.parent} holds another listening test, for "
            f"{counted(len(earlier.pages), 'listener')}, whose answers can be scored only with its "
            "key. Choose another --output-folder."
        )
    key = Key(id=test_id, systems=systems, warnings=tuple(warnings), pages=made)
    write_text(path, key.model_dump_json())
    return key


def _page(test_id: str, slots: list[Slot], sounds: pages.Sounds) -> Page:
    parts = [test_id.encode(), *(slot.model_dump_json().encode() for slot in slots)]
    parts += [sounds[slot.system, slot.recording] for slot in slots if slot.is_heard]
    return Page(id=_digest(parts), slots=tuple(slots))


def _digest(parts: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _forecast(key: Key) -> str:
    scored = [slot for page in key.pages for slot in page.slots if slot.role == Role.TEST]
    n_pairs = len({(slot.feature, slot.pair) for slot in scored})
    if lacking := intervals.lacking(len(key.pages), n_pairs):
        return f"The scores will have no intervals. {lacking}"
    score, gap = intervals.forecast(len(key.pages), n_pairs, len(scored) / len(key.systems))
    return (
        f"If all {len(key.pages)} listeners count, expect a 95% interval of about ±{score:.2f} for "
        f"a score near {intervals.TYPICAL_SCORE}"
        f"{f', and ±{gap:.2f} for a difference' * (len(key.systems) > 1)}."
    )


def _notes(key: Key, best: Run) -> Iterator[str]:
    yield from key.warnings
    yield _forecast(key)
    name, votes = best.plan.name, best.answers.set_index(["recording", "alternative"])["vote"]
    yield f"The practice and the golden trials come from {name}, which has the best ASR score."
    slots = (slot for page in key.pages for slot in page.slots if slot.role == Role.GOLDEN)
    golden = votes[votes.index.isin({(slot.recording, slot.alternative) for slot in slots})].mean()
    if votes.mean() < MIN_CLEAR_SCORE or golden < MIN_GOLDEN_SCORE:
        yield (
            f"Careful listeners may fail the golden trials: the models scored {golden:.2f} on "
            f"them, and {votes.mean():.2f} on all of {name}. Lower --trials to leave clearer "
            "words, or add the store of the clean recordings."
        )
