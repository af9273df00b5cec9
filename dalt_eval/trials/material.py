"""What a test is made of: a design, and the audio that a system gave for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from dalt_eval.base import places
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.choices import Missing
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.names import HEX_RUN
from dalt_eval.base.settings import corpus_code, language_code, plain_carrier
from dalt_eval.base.tables import read_text
from dalt_eval.resources import DEMO_DESIGN, RHYME_DESIGN
from dalt_eval.trials.contrasts import with_contrasts
from dalt_eval.trials.design import ANY_WORDS, RHYME, Design, digest, read_design
from dalt_eval.trials.english_dalt import ENGLISH_DALT, design_from_names, word_design
from dalt_eval.trials.matching import Recording, distinct, find_recordings, match

CORPUS_DESIGN = "test_design.csv"
# Neural synthesizers are trained on sentences and spoil a word alone; see docs/systems.md.
SYNTHESIS_CARRIER = "please select the word"
# The id of the first recording in each language's table, by which a copy of the table is known.
FIRST_RECORDINGS = {
    "en": "24b8e48760f64d1c8a03c36a195b7658",
    "de": "749e81815a9f484bbc0754e7ef95e3c4",
    "fr": "3f03e53075914d4f9a35e1399c167bf9",
    "es": "c7e0483100584d51a499e667d8e70ae8",
    "zh": "dbd791dc332e4294a8bfd69fbe0f271c",
}

type AudioInput = Path | str | Mapping[str, ArrayLike]
type DesignInput = Path | str | pd.DataFrame | None
type Subset = Path | str | Iterable[Path | str]


@dataclass(frozen=True, eq=False)
class Material:
    """A design, and the recordings that were found for it."""

    # Each trial of the design has a `carrier` column.
    design: Design
    # The audio that was found, by the trials' `recording` column.
    recordings: dict[str, Recording]
    source: str  # the folder that the recordings are in; "" if they are in memory
    language: str
    notes: tuple[str, ...] = ()
    command: str = ""  # the user's command line, if it made the recordings
    # Whether to judge the speech's length by that of a usual word. Not in noise that we added,
    # where it cannot be measured, nor once the lengths are known to be off by a factor.
    check_lengths: bool = True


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
    """Find the audio, choose its design, and match the two. `ignoring` are folders to pass over."""
    if not isinstance(audio, Mapping):
        found = find_recordings(Path(audio), ignoring)
    elif not audio:
        raise DaltError("No audio was given.")
    elif not sample_rate:
        raise DaltError("Give the arrays' `sample_rate`: at a wrong one they would score low.")
    else:
        found = [Recording(str(name), (samples, sample_rate)) for name, samples in audio.items()]
    whole = _choose_design(design, corpus_code(language or "en"), found)
    spoken = _language(whole, language)
    if _is_users_table(design):
        whole = with_contrasts(whole, spoken)
    matched = match(whole.filenames, found, problems)
    notes = [*whole.notes]
    # The demo plays only a few of the bundled recordings, so the others get no remark.
    is_demo = design is DEMO_DESIGN
    if not is_demo and (unused := _unmatched(found, matched)):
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
    carrier: str | None = "",
) -> Material:
    """The words of a design or of a language's corpus, for a synthesizer to speak.

    With a `carrier` of None, English words get `SYNTHESIS_CARRIER`.
    """
    if design is not None and not _is_any_words(design):
        table = _read(design)
    elif language and language_code(language) != "en":
        table = read_design(fetched_design(language))
    else:
        table = None
    spoken = _language(table, language) if table else "en"
    if table and _is_users_table(design):
        table = with_contrasts(table, spoken)
    if carrier is None:
        carrier = SYNTHESIS_CARRIER if spoken == "en" else ""
    words = _part(word_design(table), subset, plain_carrier(carrier))
    return Material(words, {}, source="", language=spoken, notes=table.notes if table else ())


@user_facing
def word_list(language: str | None = None, design: DesignInput = None) -> pd.DataFrame:
    """Each word of the test, with an alternative that it is offered against."""
    trials = gather_words(design, language).design.trials.rename(columns={"target": "word"})
    columns = ["word", "alternative", "feature", "location"]
    return trials[columns].sort_values(columns, ignore_index=True)


def as_inputs(material: Material, missing: Missing, problems: Problems) -> Material:
    """Check that a system can be given every recording, and note each one's file in its trials.

    A recording that a system is never given is not its failure, so cannot count against it.
    """
    design = material.design
    absent = [name for key, name in design.filenames.items() if key not in material.recordings]
    if missing != Missing.SKIP or not material.recordings:
        problems.add("Missing inputs", absent, "Supply them, or choose a part with `--subset`.")
    paths = {
        key: recording.place
        for key, recording in material.recordings.items()
        if isinstance(recording.source, Path)
    }
    input_paths = [paths.get(key, "") for key in design.trials["recording"]]
    return replace(
        material, design=replace(design, trials=design.trials.assign(input_path=input_paths))
    )


def describes(stored: Design, language: str, design: DesignInput, subset: Subset | None) -> bool:
    """Whether these options describe the trials of a stored run."""
    if _is_any_words(design) and stored.label != ANY_WORDS:
        return False
    asked = stored if design is None or _is_any_words(design) else _read(design)
    if _is_users_table(design):
        asked = with_contrasts(asked, language)
    # A run of a synthesizer on a table has one trial for each of the table's word pairs.
    if stored.label == ANY_WORDS and asked is not stored:
        asked = word_design(asked)
    asked = _subset(asked, subset) if subset else asked
    return digest(asked.trials) == digest(stored.trials)


def corpus_of(design: DesignInput) -> str | None:
    """The language of the corpus that has a design's recordings, if that is known."""
    if design is None or _is_any_words(design):
        return "en"
    return _corpus_language(_read(design))


def fetched_design(language: str) -> Path:
    """The path of the fetched corpus's design. Its recordings are below the same folder."""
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


def _is_users_table(design: DesignInput) -> bool:
    return not (
        design is None or design is DEMO_DESIGN or is_rhyme(design) or _is_any_words(design)
    )


def _read(design: Path | str | pd.DataFrame) -> Design:
    if is_rhyme(design):
        return replace(read_design(RHYME_DESIGN), label=RHYME)
    return read_design(design if isinstance(design, pd.DataFrame) else Path(design))


def _language(design: Design, given: str | None) -> str:
    """The language that was given, or that of the corpus whose table this is, or else English."""
    of_corpus = _corpus_language(design)
    if given and of_corpus not in (None, language_code(given)):
        raise DaltError(
            f"--language is {language_code(given)}, but {design.label} lists recordings of the "
            f"DALT corpus in {of_corpus}. Leave it out."
        )
    if given or of_corpus:
        return language_code(given or of_corpus or "")
    words = {*design.trials["target"], *design.trials["alternative"]}
    foreign = sorted(w for w in words if any(c.isalpha() and not c.isascii() for c in w))
    if foreign:
        raise DaltError(
            f"The words of {design.label} have letters that English lacks, as in "
            f"{', '.join(foreign[:3])}. Say which language they are in, with --language."
        )
    return "en"


def _corpus_language(design: Design) -> str | None:
    """The language of the public corpus whose recordings a design lists, known by their ids."""
    if design.label in (ENGLISH_DALT, RHYME, ANY_WORDS):
        return None
    recordings = set(design.trials["recording"])
    for language, first_id in FIRST_RECORDINGS.items():
        if first_id in recordings:
            return language
    for table in sorted(places.CORPUS.glob(f"*/{CORPUS_DESIGN}")):
        language = table.parent.name.removesuffix("-tonal")
        if language in FIRST_RECORDINGS and recordings & {*HEX_RUN.findall(read_text(table))}:
            return language
    return None


def _part(whole: Design, subset: Subset | None, carrier: str) -> Design:
    part = whole if subset is None else _subset(whole, subset)
    return replace(part, trials=part.trials.assign(carrier=carrier))


def _unmatched(found: list[Recording], matched: Mapping[str, Recording]) -> list[str]:
    used = set(matched.values())
    if used.issuperset(found):
        return []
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
