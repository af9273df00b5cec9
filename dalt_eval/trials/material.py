"""What a test is made of: a design, and the audio that a system gave for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import ArrayLike

from dalt_eval.answers.plan import Plan
from dalt_eval.base import places
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.settings import language_code
from dalt_eval.base.tables import read_text
from dalt_eval.trials.design import Design, digest, read_design
from dalt_eval.trials.english_dalt import ANY_WORDS, ENGLISH_DALT, design_from_names
from dalt_eval.trials.matching import Found, distinct, find_recordings, match

CORPUS_DESIGN = "test_design.csv"

type AudioInput = Path | str | Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class Material:
    design: Design
    language: str
    matched: dict[str, Found]  # by recording
    notes: tuple[str, ...]


def gather(
    audio: AudioInput,
    *,
    design: Path | str | None,
    language: str | None,
    subset: Path | str | None,
    sample_rate: int = SAMPLE_RATE,
    ignoring: Path | None = None,
    problems: Problems,
) -> Material:
    if isinstance(audio, Mapping):
        found = [Found(str(name), (samples, sample_rate)) for name, samples in audio.items()]
        if not found:
            raise DaltError("No audio was given.")
    else:
        found = find_recordings(Path(audio), ignoring)
    language = language and language_code(language)
    whole = _choose_design(design, language or "en", found)
    if language and whole.language not in (None, language):
        raise DaltError(
            f"--language is {language}, but the talker ids of {whole.label} say {whole.language}. "
            "Leave it out."
        )
    matched = match(whole.filenames, found, problems)
    n_unused = len(distinct(found)) - len(matched)
    notes = [f"Ignored {counted(n_unused, 'file')} that the design does not name."] * (n_unused > 0)
    part = whole if subset is None else _subset(whole, Path(subset))
    wanted = part.filenames
    matched = {recording: audio for recording, audio in matched.items() if recording in wanted}
    return Material(part, language or whole.language or "en", matched, tuple(notes))


def is_design_of(plan: Plan, design: str | None, subset: Path | None) -> bool:
    """Whether these options describe the trials of a stored run."""
    asked = Design(plan.design, plan.trials, plan.n_whole)
    if design and design.lower() != ANY_WORDS:
        asked = read_design(Path(design))
    elif design and plan.design != ANY_WORDS:
        return False
    asked = _subset(asked, subset) if subset else asked
    return digest(asked.trials) == digest(plan.trials)


def fetched_design(language: str) -> Path:
    """The design that `dalt fetch corpus` left, with the recordings below its folder."""
    code = language_code(language)
    path = places.CORPUS / code / CORPUS_DESIGN
    if not path.is_file():
        raise DaltError(
            f"{path} is not there. Run `dalt fetch corpus --language {code}` first, "
            "or give your own material with `--audio-folder` and `--design`."
        )
    return path


def _choose_design(design: Path | str | None, language: str, found: list[Found]) -> Design:
    if isinstance(design, str) and design.lower() == ANY_WORDS:
        if language != "en":
            raise DaltError("`--design words` has the English words only. Give a design's table.")
        return design_from_names(found, any_number=True)
    if design is not None:
        return read_design(Path(design))
    if language == "en" and not (places.CORPUS / language / CORPUS_DESIGN).exists():
        return design_from_names(found, any_number=False)
    table = read_design(fetched_design(language))
    return Design(
        ENGLISH_DALT if language == "en" else f"{language}-corpus", table.trials, table.n_whole
    )


def _subset(design: Design, place: Path) -> Design:
    """The trials of the recordings that a folder holds, or that a text file names, one a line."""
    if place.is_dir():
        named = find_recordings(place)
    elif place.is_file():
        lines = dict.fromkeys(line.strip() for line in read_text(place).splitlines())
        named = [Found(line, ([], SAMPLE_RATE)) for line in lines if line]
    else:
        raise DaltError(
            f"{place} does not exist. A subset is a folder of recordings, or their list."
        )
    problems = Problems()
    matched = match(design.filenames, named, problems)
    known = {audio.label for audio in matched.values()}
    strangers = [
        audio.label for audio in distinct([*named, *matched.values()]) if audio.label not in known
    ]
    problems.add(
        f"Names in {place} that {design.label} lacks", strangers, "Correct or remove them."
    )
    problems.raise_any()
    if not matched:
        raise DaltError(f"{place} names no recording.")
    kept = design.trials[design.trials["recording"].isin(matched)]
    return replace(design, trials=kept.reset_index(drop=True))
