"""Designs: which recording is played, and between which two words the choice is."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dalt_eval.base.choices import GENDERS
from dalt_eval.base.errors import DaltError, Problems, counted
from dalt_eval.base.names import plain_name, split_at_id
from dalt_eval.base.tables import as_table, cell_name, read_table
from dalt_eval.resources import RESOURCES
from dalt_eval.trials.columns import OPTIONAL, REQUIRED

# A user's table needs only these columns. The feature and the position can be worked out.
TABLE_NEEDS = ("filename", "target", "alternative")
ANY_WORDS = "words"  # the label of a design that takes any number of recordings a word
RHYME = "rhyme"  # the label of the bundled design
# The corpus's Mandarin table writes this syllable with a character that is only read as bang1.
CORRECT_CHARACTERS = {("帮", "bang4"): "棒"}
TALKER_LANGUAGES = {"EN": "en", "DE": "de", "FR": "fr", "ES": "es", "CN": "zh"}


@dataclass(frozen=True, eq=False)
class Design:
    """The trials of a test. `dalt_eval.trials.columns` lists their columns."""

    label: str
    trials: pd.DataFrame
    # The number of trials in the whole design, before any subset was taken.
    n_whole: int
    notes: tuple[str, ...] = ()  # remarks on the design, printed beside the score

    @property
    def filenames(self) -> dict[str, str]:
        """Each recording's file name."""
        return dict(zip(self.trials["recording"], self.trials["filename"], strict=True))


def english_pairs() -> pd.DataFrame:
    """The 96 pairs of the English DALT."""
    return pd.read_csv(RESOURCES / "pairs.csv", keep_default_na=False)


def digest(trials: pd.DataFrame) -> str:
    """A short hash of a set of trials, whatever their order and the files' prefixes."""
    rows = sorted(map("\t".join, trials[["recording", *REQUIRED[1:]]].to_numpy()))
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:8]


def read_design(source: Path | pd.DataFrame) -> Design:
    if isinstance(source, Path):
        path, table = source, read_table(source, TABLE_NEEDS)
    else:
        path, table = Path("DataFrame"), as_table(source, TABLE_NEEDS, "The design")
    if table.empty:
        raise DaltError(f"{path} has a header but no trials.")
    notes = (*_correct_characters(table), *_two_readings(table))
    trials = table.reindex(columns=list(REQUIRED), fill_value="").astype(str)
    for column in REQUIRED[1:]:
        trials[column] = trials[column].str.lower().str.split().str.join(" ")
    for column, aliases in OPTIONAL.items():
        trials[column] = next((table[alias] for alias in aliases if alias in table), "")
    trials["gender"] = trials["gender"].str.lower().replace(GENDERS)
    trials["recording"] = recording_keys(trials["filename"].tolist())

    problems = Problems()
    given = [column for column in REQUIRED if column in table]
    blanks = [cell_name(table, row, c) for c in given for row in trials.index[trials[c] == ""]]
    problems.add("Blank cells", blanks, "Fill them in, or remove their rows.")
    filled = trials[(trials[given] != "").all(axis=1)]
    first_target = filled.groupby("recording")["target"].transform("first")
    for fault, is_wrong in (
        ("offers one word twice", filled["target"] == filled["alternative"]),
        ("repeats an earlier trial", filled.duplicated(["recording", "target", "alternative"])),
        ("gives a file a second target", filled["target"] != first_target),
    ):
        rows = [f"row {row}: {name}" for row, name in filled["filename"][is_wrong].items()]
        problems.add(f"{path} {fault}", rows, "Correct or remove these rows.")
    problems.raise_any()
    return Design(path.name, trials.reset_index(drop=True), len(trials), notes)


def _correct_characters(table: pd.DataFrame) -> Iterator[str]:
    """Correct the table's known wrong characters in place, and yield a note on each."""
    for (wrong, pinyin), right in CORRECT_CHARACTERS.items():
        n_trials = 0
        for word in ("target", "alternative"):
            if f"latin_{word}" in table:
                is_wrong = (table[word] == wrong) & (table[f"latin_{word}"] == pinyin)
                table.loc[is_wrong, word] = right
                n_trials += int(is_wrong.sum())
        if n_trials:
            yield (
                f"The design writes {pinyin} as {wrong}, which has another tone. It is corrected "
                f"to {right} in {counted(n_trials, 'trial')}."
            )


def _two_readings(table: pd.DataFrame) -> tuple[str, ...]:
    """A note on characters that stand for two syllables, since models do not get the pinyin."""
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
    """The key of each file: its 32-hex id if no other file has that id, or else its plain name."""
    ids = {plain_name(name): split_at_id(name)[1] for name in filenames}
    uses = Counter(ids.values())
    keys = {name: hex_id if hex_id and uses[hex_id] == 1 else name for name, hex_id in ids.items()}
    return [keys[plain_name(name)] for name in filenames]
