"""What a test is made of: a design, and the audio that a system gave for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import ArrayLike

from dalt_eval.base import places
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.settings import language_code
from dalt_eval.base.tables import read_text
from dalt_eval.trials.design import Design, digest, read_design
from dalt_eval.trials.english_dalt import ANY_WORDS, ENGLISH_DALT, design_from_names
from dalt_eval.trials.matching import Recording, distinct, find_recordings, match

CORPUS_DESIGN = "test_design.csv"

type AudioInput = Path | str | Mapping[str, ArrayLike]
type Subset = Path | str | Iterable[Path | str]


@dataclass(frozen=True, eq=False)
class Material:
    """A design, and the audio at hand for it, still unread."""

    design: Design  # each trial with its `carrier`
    recordings: dict[str, Recording]  # by the trials' `recording`
    source: str  # where they came from
    language: str
    notes: tuple[str, ...] = ()
    command: str = ""  # what made them, if we ran it

    @property
    def is_in_memory(self) -> bool:
        return not all(isinstance(audio.source, Path) for audio in self.recordings.values())


def gather(
    audio: AudioInput,
    *,
    design: Path | str | None = None,
    language: str | None = None,
    subset: Subset | None = None,
    carrier: str = "",
    sample_rate: int = SAMPLE_RATE,
    ignoring: Path | None = None,
    problems: Problems,
) -> Material:
    if isinstance(audio, Mapping):
        found = [Recording(str(name), (samples, sample_rate)) for name, samples in audio.items()]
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
    part = whole if subset is None else _subset(whole, subset)
    return Material(
        Design(part.label, part.trials.assign(carrier=carrier), part.n_whole),
        {key: matched[key] for key in part.filenames if key in matched},
        "" if isinstance(audio, Mapping) else str(Path(audio).resolve()),
        language or whole.language or "en",
        tuple(notes),
    )


def describes(stored: Design, design: str | None, subset: Path | None) -> bool:
    """Whether these options describe the trials of a stored run."""
    asked = stored
    if design and design.lower() != ANY_WORDS:
        asked = read_design(Path(design))
    elif design and stored.label != ANY_WORDS:
        return False
    asked = _subset(asked, subset) if subset else asked
    return digest(asked.trials) == digest(stored.trials)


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


def _choose_design(design: Path | str | None, language: str, found: list[Recording]) -> Design:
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


def _subset(design: Design, subset: Subset) -> Design:
    """The trials of the recordings that a folder holds, or that a list or a text file names."""
    place = Path(subset) if isinstance(subset, Path | str) else "the subset"
    if isinstance(place, Path) and place.is_dir():
        named = find_recordings(place)
    elif isinstance(place, Path) and not place.is_file():
        raise DaltError(
            f"{place} does not exist. A subset is a folder of recordings, or their list."
        )
    else:
        lines = read_text(Path(subset)).splitlines() if isinstance(subset, Path | str) else subset
        names = dict.fromkeys(str(line).strip() for line in lines)
        named = [Recording(name, ([], SAMPLE_RATE)) for name in names if name]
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
