"""From stored runs to a folder with a page for each listener, and the key to them."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.files import write_text
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.listening import intervals, pages
from dalt_eval.listening.formats import (
    KEY_FILE,
    PAGES_FOLDER,
    Key,
    ListenerPage,
    Role,
    Slot,
    SystemScore,
    read_key,
)
from dalt_eval.listening.schedule import N_UNSCORED, Schedule
from dalt_eval.scores.comparable import align
from dalt_eval.scores.loading import Systems, load_systems
from dalt_eval.scores.result import Result, summarise
from dalt_eval.trials.clips import read_scored_clip
from dalt_eval.trials.columns import Status

# By default a listener's page has as many scored trials as the English DALT has words.
DEFAULT_TRIALS = 192
# By default a listener's page scores at most three quarters of the recordings, to leave clear ones
# for the attention checks.
MAX_SCORED_SHARE = 0.75
MAX_LISTENERS = 999
# A listener is assumed to need two minutes for the consent, the volume check and the instructions.
READING_SECONDS = 120
ANSWER_SECONDS = 1.0
# If a system's ASR score is under 0.5, even its best words may be hard for listeners to hear.
MIN_CLEAR_SCORE = 0.5
# If the models score under 0.9 on the attention checks' words, careful listeners may fail the
# checks.
MIN_GOLDEN_SCORE = 0.9


@dataclass(frozen=True, eq=False)
class ListeningTest:
    # The table of pages has a row for each listener, with the page's path, length and size.
    pages: pd.DataFrame
    key: Path
    # The notes are remarks for the researcher, such as how wide the intervals will be.
    notes: tuple[str, ...]


@user_facing
def make_listening_test(
    systems: Systems,
    listeners: int,
    output_folder: Path | str,
    *,
    trials: int | None = None,
    consent: Path | str | None = None,
    texts: Path | str | None = None,
    completion_url: str | None = None,
    completion_code: str | None = None,
    shared: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
) -> ListeningTest:
    """Make a listening test, with an HTML page for each listener.

    The systems are stores, runs or results, as for `compare`. A folder that holds a test takes only
    the same one again, with as many listeners or more. A page shows a crowd platform's completion
    link or code once the answers have been saved.
    """
    if not 0 < listeners <= MAX_LISTENERS:
        raise DaltError(f"A test is for 1 to {MAX_LISTENERS} listeners, not {listeners:,}.")
    wording = pages.read_wording(
        texts=Path(texts) if texts else None,
        consent=Path(consent) if consent else None,
        completion_url=completion_url or "",
        completion_code=completion_code or "",
    )
    runs, warnings = align(load_systems(systems), shared=shared)
    results = [summarise(run) for run in runs]
    best = max(results, key=lambda result: result.score).run

    slots = [_slots(run.answers.drop_duplicates("item"), run.plan.name) for run in runs]
    clear = _slots(_clearest_first(best), best.plan.name)
    schedule = Schedule(slots, clear, _n_scored_trials(slots, clear, trials), seed)
    planned = list(itertools.islice(schedule.pages(), listeners))
    sounds = _read_sounds(runs, planned, progress)

    folder = Path(output_folder)
    scores = tuple(_system_score(result) for result in results)
    key = _write_key(folder / KEY_FILE, scores, warnings, planned, sounds)
    language = runs[0].plan.settings.language
    written = _write_pages(folder / PAGES_FOLDER, key, sounds, wording, language, progress)
    return ListeningTest(written, folder / KEY_FILE, tuple(_notes(key, best, wording)))


def _system_score(result: Result) -> SystemScore:
    low, high = result.estimates.loc[0, ["ASR_low", "ASR_high"]]
    return SystemScore(
        name=result.name,
        asr_score=result.score,
        asr_low=None if math.isnan(low) else low,
        asr_high=None if math.isnan(high) else high,
        signature=result.signature,
    )


def _slots(trials: pd.DataFrame, system: str) -> list[Slot]:
    columns = ["recording", "talker", "feature", "location", "target", "alternative"]
    rows = trials[columns].assign(is_lost=trials["status"] != Status.OK)
    return [Slot(system=system, **row) for row in rows.to_dict("records")]


def _clearest_first(run: Run) -> pd.DataFrame:
    """A run's audible trials, from the one that the models found clearest to the least clear.

    Trials are ranked by their own votes, and then by those of their whole word pair, since a model
    may be sure of a word only because it prefers that word. Among equals, each pair's best trial
    comes before any pair's second best, so that the clearest trials are of many different words.
    """
    answers = run.answers[run.answers["status"] == Status.OK]
    answers = answers.assign(evidence=answers["vote"] * answers["log_odds"])
    trials = answers.assign(
        vote=answers.groupby("item")["vote"].transform("mean"),
        evidence=answers.groupby("item")["evidence"].transform("mean"),
        pair_vote=answers.groupby("pair")["vote"].transform("mean"),
    )
    trials = trials.drop_duplicates("item").sort_values(["evidence", "item"], ascending=False)
    trials["rank_in_pair"] = trials.groupby("pair").cumcount()
    return trials.sort_values(
        ["vote", "pair_vote", "rank_in_pair", "evidence"], ascending=[False, False, True, False]
    )


def _n_scored_trials(systems: Sequence[list[Slot]], clear: list[Slot], wanted: int | None) -> int:
    """How many scored trials a listener gets. By default each system has an equal share."""
    n_recordings = min(len({slot.recording for slot in slots}) for slots in (*systems, clear))
    n_systems, most = len(systems), n_recordings - N_UNSCORED
    limit = (
        f"Nobody hears a recording twice, and practice and checks take {N_UNSCORED} of the "
        f"{counted(n_recordings, 'usable recording')}"
    )
    if most < n_systems:
        raise DaltError(f"{limit}. Test at least {N_UNSCORED + n_systems} recordings.")
    if wanted is None:
        usual = min(DEFAULT_TRIALS, int(MAX_SCORED_SHARE * n_recordings), most)
        return max(usual // n_systems, 1) * n_systems
    if not n_systems <= wanted <= most:
        raise DaltError(f"{limit}, so --trials must be {n_systems} to {most:,}, not {wanted:,}.")
    return wanted


def _read_sounds(
    runs: Sequence[Run], planned: Sequence[list[Slot]], progress: Progress
) -> pages.Sounds:
    """Read each recording that listeners will hear, exactly as the ASR models heard it."""
    needed = {(slot.system, slot.recording) for page in planned for slot in page if slot.is_heard}
    advance = progress("Reading recordings", len(needed))
    sounds, problems = {}, Problems()
    for run in runs:
        plan, faults = run.plan, []
        for _, trial in plan.trials.drop_duplicates("recording").iterrows():
            if (plan.name, trial["recording"]) not in needed:
                continue
            try:
                samples = read_scored_clip(trial, plan.settings.level_dbfs, run.samples)
                sounds[plan.name, trial["recording"]] = pages.Sound.of(samples)
            except DaltError as error:
                faults.append(f"{trial['file_path']}: {error}")
            advance(1)
        advice = "Put them back, or run `take-the-test` on the audio as it is now."
        problems.add(f"Recordings of {plan.name} that listeners cannot be given", faults, advice)
    problems.raise_any()
    return sounds


def _write_key(
    path: Path,
    systems: tuple[SystemScore, ...],
    warnings: Sequence[str],
    planned: Sequence[list[Slot]],
    sounds: pages.Sounds,
) -> Key:
    """Write a listening test's key to the right answers, unless an older key would lose pages.

    A new test's id is a digest of the key's path. A pilot's answers then fit no other test, and
    yet the same command makes a lost key again.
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
    write_text(path, key.model_dump_json(), is_update=True)
    return key


def _page(test_id: str, slots: list[Slot], sounds: pages.Sounds) -> ListenerPage:
    parts = [test_id.encode(), *(slot.model_dump_json().encode() for slot in slots)]
    parts += [sounds[slot.system, slot.recording].flac for slot in slots if slot.is_heard]
    return ListenerPage(id=_digest(parts), slots=tuple(slots))


def _digest(parts: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _write_pages(
    folder: Path,
    key: Key,
    sounds: pages.Sounds,
    wording: pages.Wording,
    word_language: str,
    progress: Progress,
) -> pd.DataFrame:
    """Write each listener's HTML file, and return a table that describes them."""
    advance, rows = progress("Writing pages", len(key.pages)), []
    for number, page in enumerate(key.pages, start=1):
        n_trials = len(page.answered_slots)
        played = [sounds[slot.system, slot.recording] for slot in page.slots if slot.is_heard]
        listening_seconds = sum(sound.seconds for sound in played)
        minutes = math.ceil((READING_SECONDS + listening_seconds + n_trials * ANSWER_SECONDS) / 60)
        html = pages.render(
            page, sounds, wording, number=number, word_language=word_language, minutes=minutes
        )
        path = folder / f"listener-{number:03}.html"
        write_text(path, html)
        rows.append(
            {
                "listener": number,
                "page": str(path),
                "n_trials": n_trials,
                "n_scored": sum(slot.role == Role.TEST for slot in page.answered_slots),
                "minutes": minutes,
                "megabytes": path.stat().st_size / 1e6,
            }
        )
        advance(1)
    return pd.DataFrame(rows)


def _notes(key: Key, best: Run, wording: pages.Wording) -> Iterator[str]:
    yield from key.warnings
    if wording.untranslated:
        yield f"--texts lacks these, which stay in English: {', '.join(wording.untranslated)}."
    yield _forecast(key)
    name = best.plan.name
    yield f"The practice and the golden trials come from {name}, which has the best ASR score."
    votes = best.answers.set_index(["recording", "alternative"])["vote"]
    golden = {(slot.recording, slot.alternative) for slot in _in_role(key, Role.GOLDEN)}
    golden_score = votes[votes.index.isin(golden)].mean()
    if votes.mean() < MIN_CLEAR_SCORE or golden_score < MIN_GOLDEN_SCORE:
        yield (
            f"Careful listeners may fail the golden trials: the models scored {golden_score:.2f} "
            f"on them, and {votes.mean():.2f} on all of {name}. Lower --trials to leave clearer "
            "words, or add the store of the clean recordings."
        )


def _forecast(key: Key) -> str:
    """A sentence on how wide the test's intervals will be."""
    scored, n_listeners = _in_role(key, Role.TEST), len(key.pages)
    n_pairs = len({(slot.feature, slot.pair) for slot in scored})
    if reason := intervals.why_no_interval(n_listeners, n_pairs):
        return f"The scores will have no intervals. {reason}"
    score, gap = intervals.forecast(n_listeners, n_pairs, len(scored) / len(key.systems))
    sentence = (
        f"If all {n_listeners} listeners count, expect a 95% interval of about ±{score:.2f} for "
        f"a score near {intervals.TYPICAL_SCORE}"
    )
    if len(key.systems) > 1:
        sentence += f", and ±{gap:.2f} for a difference"
    return f"{sentence}."


def _in_role(key: Key, role: Role) -> list[Slot]:
    return [slot for page in key.pages for slot in page.slots if slot.role == role]
