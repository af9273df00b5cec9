"""Designs: which recording is played, and between which two words the choice is."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.base.choices import GENDERS
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.names import plain_name, split_at_id
from dalt_eval.base.tables import as_table, cell_name, read_table
from dalt_eval.resources import RESOURCES
from dalt_eval.trials.columns import OPTIONAL, REQUIRED

ANY_WORDS = "words"  # the label of a design that takes any number of recordings a word
RHYME = "rhyme"  # the label of the bundled design
MIN_ENGLISH_SHARE = 0.7  # the English sets have 0.98 or more, and the others 0.43 or less
TALKER_LANGUAGES = {"EN": "en", "DE": "de", "FR": "fr", "ES": "es", "CN": "zh"}


@dataclass(frozen=True, eq=False)
class Design:
    """The trials of a test; `columns` lists what `trials` holds."""

    label: str
    trials: pd.DataFrame
    n_whole: int  # trials before any subset was taken
    notes: tuple[str, ...] = ()  # to be said beside the score

    @property
    def filenames(self) -> dict[str, str]:
        """By recording."""
        return dict(zip(self.trials["recording"], self.trials["filename"], strict=True))

    @property
    def language(self) -> str | None:
        """What the corpus's talker ids say."""
        prefixes = self.trials["talker"].str.upper().str.extract(r"^([A-Z]{2})_")[0]
        prefixes = prefixes[:0] if self.label == ANY_WORDS else prefixes  # those are voices' names
        languages = sorted(set(prefixes.map(TALKER_LANGUAGES).dropna()))
        if len(languages) > 1:
            raise DaltError(
                f"The talker ids of {self.label} mix the languages {', '.join(languages)}. "
                "Test one language at a time."
            )
        return languages[0] if languages else None


def check_english(design: Design) -> None:
    """For a design of which nothing says the language."""
    pairs = english_pairs()
    texts = {*design.trials["target"], *design.trials["alternative"]}
    words = {word for text in texts for word in text.split()}
    if not (others := words - {*pairs["word_a"], *pairs["word_b"]}):
        return
    from spellchecker import SpellChecker

    unknown = sorted(others - SpellChecker().known(others))
    if len(unknown) > (1 - MIN_ENGLISH_SHARE) * len(words):
        raise DaltError(
            f"The words of {design.label} do not look English, such as {', '.join(unknown[:5])}. "
            "Say which language they are in with --language (`en`, if they are meant as English)."
        )


def english_pairs() -> pd.DataFrame:
    """The 96 pairs of the English DALT."""
    return pd.read_csv(RESOURCES / "pairs.csv", keep_default_na=False)


def digest(trials: pd.DataFrame) -> str:
    """Names a set of trials, whatever their order and the files' prefixes."""
    rows = sorted(map("\t".join, trials[["recording", *REQUIRED[1:]]].to_numpy()))
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:8]


def read_design(source: Path | pd.DataFrame) -> Design:
    path = source if isinstance(source, Path) else Path("DataFrame")
    table = (
        read_table(path, REQUIRED) if source is path else as_table(source, REQUIRED, "The design")
    )
    if table.empty:
        raise DaltError(f"{path} has a header but no trials.")
    trials = table[list(REQUIRED)].copy()
    for column in REQUIRED[1:]:
        trials[column] = trials[column].str.lower().str.split().str.join(" ")
    for column, aliases in OPTIONAL.items():
        trials[column] = next((table[alias] for alias in aliases if alias in table), "")
    trials["gender"] = trials["gender"].str.lower().replace(GENDERS)
    trials["recording"] = recording_keys(trials["filename"].tolist())

    problems = Problems()
    blanks = [cell_name(table, row, c) for c in REQUIRED for row in trials.index[trials[c] == ""]]
    problems.add("Blank cells", blanks, "Fill them in, or remove their rows.")
    filled = trials[(trials[list(REQUIRED)] != "").all(axis=1)]
    first_target = filled.groupby("recording")["target"].transform("first")
    for fault, is_wrong in (
        ("offers one word twice", filled["target"] == filled["alternative"]),
        ("repeats an earlier trial", filled.duplicated(["recording", "target", "alternative"])),
        ("gives a file a second target", filled["target"] != first_target),
    ):
        rows = [f"row {row}: {name}" for row, name in filled["filename"][is_wrong].items()]
        problems.add(f"{path} {fault}", rows, "Correct or remove these rows.")
    problems.raise_any()
    return Design(path.name, trials.reset_index(drop=True), len(trials), _two_readings(table))


def _two_readings(table: pd.DataFrame) -> tuple[str, ...]:
    """Listeners also see the pinyin, but a model gets only the character."""
    uses = Counter[tuple[str, str]]()
    for word in ("target", "alternative"):
        if f"latin_{word}" in table:
            has_tone = table[f"latin_{word}"].str.contains(r"\d$")
            uses.update(map(tuple, table.loc[has_tone, [word, f"latin_{word}"]].to_numpy()))
    readings = defaultdict(list)
    for (word, latin), n_trials in sorted(uses.items()):
        readings[word].append(f"{latin} ({counted(n_trials, 'trial')})")
    found = [f"{word} for {' and '.join(own)}" for word, own in readings.items() if own[1:]]
    advice = "A model is given the character alone, so check that it can be read both ways."
    return (f"The design writes {'; '.join(found)}. {advice}",) if found else ()


def recording_keys(filenames: Sequence[str]) -> list[str]:
    """An id stands for a recording only if no other name in the design has it."""
    ids = {plain_name(name): split_at_id(name)[1] for name in filenames}
    uses = Counter(ids.values())
    keys = {name: hex_id if hex_id and uses[hex_id] == 1 else name for name, hex_id in ids.items()}
    return [keys[plain_name(name)] for name in filenames]
