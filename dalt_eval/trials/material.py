"""What a test is made of: a design, and the audio that a system gave for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from dalt_eval.base import places
from dalt_eval.base.arguments import forgiving
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.choices import Missing
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.settings import corpus_code, language_code
from dalt_eval.base.tables import read_text
from dalt_eval.resources import RHYME_DESIGN
from dalt_eval.trials.design import ANY_WORDS, RHYME, Design, check_english, digest, read_design
from dalt_eval.trials.english_dalt import ENGLISH_DALT, design_from_names, word_design
from dalt_eval.trials.matching import Recording, distinct, find_recordings, match

CORPUS_DESIGN = "test_design.csv"

type AudioInput = Path | str | Mapping[str, ArrayLike]
type DesignInput = Path | str | pd.DataFrame | None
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
    design: DesignInput = None,
    language: str | None = None,
    subset: Subset | None = None,
    carrier: str = "",
    sample_rate: int | None = None,
    ignoring: Sequence[Path] = (),
    problems: Problems,
) -> Material:
    if not isinstance(audio, Mapping):
        found = find_recordings(Path(audio), ignoring)
    elif not audio:
        raise DaltError("No audio was given.")
    elif not sample_rate:
        raise DaltError("Give the arrays' `sample_rate`: at a wrong one they would score low.")
    else:
        found = [Recording(str(name), (samples, sample_rate)) for name, samples in audio.items()]
    whole = _choose_design(design, corpus_code(language or "en"), found)
    spoken, matched = _language(whole, language), match(whole.filenames, found, problems)
    notes = [*whole.notes]
    if unused := _unmatched(found, matched):
        notes.append(
            f"Ignored {counted(len(unused), 'file')} that the design does not name, such as "
            f"{Path(unused[0]).name}."
        )
    part = _part(whole, subset, carrier)
    return Material(
        part,
        {key: matched[key] for key in part.filenames if key in matched},
        "" if isinstance(audio, Mapping) else str(Path(audio).resolve()),
        spoken,
        tuple(notes),
    )


def gather_words(
    design: DesignInput = None,
    language: str | None = None,
    subset: Subset | None = None,
    carrier: str = "",
) -> Material:
    """The words of a design or of a language's corpus, for a synthesizer to speak."""
    if design is not None and not _is_any_words(design):
        table = _read(design)
    elif language and language_code(language) != "en":
        table = read_design(fetched_design(language))
    else:
        table = None
    spoken = _language(table, language) if table else "en"
    return Material(
        _part(word_design(table), subset, carrier), {}, "", spoken, table.notes if table else ()
    )


@forgiving
def word_list(language: str | None = None, design: DesignInput = None) -> pd.DataFrame:
    """Each word of the test, with an alternative that it is offered against."""
    trials = gather_words(design, language).design.trials.rename(columns={"target": "word"})
    columns = ["word", "alternative", "feature", "location"]
    return trials[columns].sort_values(columns, ignore_index=True)


def require_inputs(material: Material, missing: Missing) -> None:
    """What a system is never given is not its failure, so cannot count against it."""
    filenames, problems = material.design.filenames, Problems()
    absent = [name for key, name in filenames.items() if key not in material.recordings]
    if missing != Missing.SKIP or not material.recordings:
        problems.add("Missing inputs", absent, "Supply them, or choose a part with `--subset`.")
    problems.raise_any()


def describes(stored: Design, design: str | None, subset: Path | None) -> bool:
    """Whether these options describe the trials of a stored run."""
    asked = stored
    if design and design.lower() != ANY_WORDS:
        asked = _read(design)
    elif design and stored.label != ANY_WORDS:
        return False
    asked = _subset(asked, subset) if subset else asked
    return digest(asked.trials) == digest(stored.trials)


def fetched_design(language: str) -> Path:
    """The design that `dalt fetch corpus` left, with the recordings below its folder."""
    code = corpus_code(language)
    path = places.CORPUS / code / CORPUS_DESIGN
    if not path.is_file():
        raise DaltError(
            f"{path} is not there. Run `dalt fetch corpus --language {code}` first, "
            "or give your own material with `--audio-folder` and `--design`."
        )
    return path


def _is_any_words(design: DesignInput) -> bool:
    return isinstance(design, str) and design.lower() == ANY_WORDS


def is_rhyme(design: DesignInput) -> bool:
    return isinstance(design, str) and design.lower() == RHYME


def _read(design: Path | str | pd.DataFrame) -> Design:
    if is_rhyme(design):
        return replace(read_design(RHYME_DESIGN), label=RHYME)
    return read_design(design if isinstance(design, pd.DataFrame) else Path(design))


def _language(design: Design, given: str | None) -> str:
    if not given:
        if not design.language:
            check_english(design)
        return design.language or "en"
    if design.language not in (None, code := language_code(given)):
        raise DaltError(
            f"--language is {code}, but the talker ids of {design.label} say {design.language}. "
            "Leave it out."
        )
    return code


def _part(whole: Design, subset: Subset | None, carrier: str) -> Design:
    part = whole if subset is None else _subset(whole, subset)
    return replace(part, trials=part.trials.assign(carrier=carrier))


def _unmatched(found: list[Recording], matched: Mapping[str, Recording]) -> list[str]:
    used = set(matched.values())
    return [audio.label for audio in distinct([*found, *used]) if audio not in used]


def _choose_design(design: DesignInput, language: str, found: list[Recording]) -> Design:
    if _is_any_words(design):
        if language != "en":
            raise DaltError("`--design words` has the English words only. Give a design's table.")
        return design_from_names(found, any_number=True)
    if design is not None:
        return _read(design)
    if language == "en" and not (places.CORPUS / language / CORPUS_DESIGN).exists():
        return design_from_names(found, any_number=False)
    label = ENGLISH_DALT if language == "en" else f"{language}-corpus"
    return replace(read_design(fetched_design(language)), label=label)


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
    strangers = _unmatched(named, matched)
    problems.add(
        f"Names in {place} that {design.label} lacks", strangers, "Correct or remove them."
    )
    problems.raise_any()
    if not matched:
        raise DaltError(f"{place} names no recording.")
    kept = design.trials[design.trials["recording"].isin(matched)]
    return replace(design, trials=kept.reset_index(drop=True))
