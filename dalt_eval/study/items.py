"""The study's items as trials: their words, their audio, and each one's carrier phrase."""

from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.base.tables import cell_name, read_table
from dalt_eval.study.layout import (
    CARRIER_AUDIO,
    CARRIER_METADATA,
    CLEAN_AUDIO,
    ITEM_COLUMNS,
    PLAIN_AUDIO,
    TTS_CONDITION,
)
from dalt_eval.trials.design import Design
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import Material

LIST_COLUMNS = ("audio_path", *ITEM_COLUMNS, "hash")
TTS_CARRIER = "please select the word"


def read_items(samples: Path) -> pd.DataFrame:
    """Read the study's items as trials, from one CSV list or a folder of lists.

    An item that is in two lists counts once.
    """
    paths = sorted(samples.glob("[!.]*.csv")) if samples.is_dir() else [samples]
    if not paths or not samples.exists():
        raise DaltError(f"{samples} holds no item lists. Run `dalt fetch study --audio`.")
    tables = [read_table(path, LIST_COLUMNS) for path in paths]
    blanks = []
    for table in tables:
        for column in LIST_COLUMNS:
            blanks += [cell_name(table, row, column) for row in table.index[table[column] == ""]]
    problems = Problems()
    problems.add("Blank cells", blanks, "Fill them in, or remove their rows.")
    items = pd.concat(tables)[list(LIST_COLUMNS)]
    items["filename"] = items["audio_path"].str.replace("\\", "/").str.split("/").str[-1]
    items = items.drop_duplicates([*ITEM_COLUMNS, "filename"], ignore_index=True)
    twice = items[items.duplicated(list(ITEM_COLUMNS))]
    problems.add("Items with two recordings", twice["audio_path"].tolist(), "Keep one of each.")
    problems.raise_any()
    if items.empty:
        raise DaltError(f"{samples} lists no items.")
    return items.drop(columns=["present_word", "absent_word", "test_type"]).assign(
        target=items["present_word"].str.lower(),
        alternative=items["absent_word"].str.lower(),
        location=items["test_type"],
        carrier="",
    )


def find_plain_audio(items: pd.DataFrame, audio: Path) -> Material:
    if not (audio / PLAIN_AUDIO).is_dir():
        raise DaltError(f"{audio / PLAIN_AUDIO} does not exist. Run `dalt fetch study --audio`.")
    return _with_audio(items, audio, PLAIN_AUDIO + "/" + _folders(items) + "/" + items["filename"])


def find_carrier_audio(items: pd.DataFrame, audio: Path, metadata: Path | None) -> Material:
    """Find each item's recording with a carrier phrase. Its file name lists the words spoken."""
    metadata = metadata or audio / CARRIER_METADATA
    if not metadata.is_file() or not any((audio / CARRIER_AUDIO).rglob("*.wav")):
        raise DaltError(
            f"The audio with carrier phrases is not in {audio / CARRIER_AUDIO}, or its list is not "
            f"at {metadata}. It does not come with the item lists: supply it there, or run "
            "`dalt fetch study --carrier-audio`."
        )
    table = read_table(metadata, ("target_original_filename", "output_filename"))
    joined = table.drop_duplicates("target_original_filename").set_index("target_original_filename")
    names = items["filename"].map(joined["output_filename"])
    words = names.fillna("").str.lower().str.rsplit(".", n=1).str[0].str.split("_")
    is_tts = items["condition"] == TTS_CONDITION
    problems = Problems()
    unknown = items["filename"][~is_tts & (words.str[-1] != items["target"])].unique().tolist()
    problems.add(
        f"{metadata} has no clip that ends in the word of", unknown, "Use the study's list."
    )
    problems.raise_any()

    paths = CARRIER_AUDIO + "/" + _folders(items) + "/" + names.fillna("")
    paths = paths.mask(is_tts, TTS_CONDITION + "/" + items["target"] + "_Ryan.wav")
    carriers = words.str[:-1].str.join(" ").mask(is_tts, TTS_CARRIER)
    return _with_audio(items.assign(carrier=carriers), audio, paths)


def _folders(items: pd.DataFrame) -> pd.Series:
    return items["condition"].replace({"clean": CLEAN_AUDIO})


def _with_audio(items: pd.DataFrame, audio: Path, paths: pd.Series) -> Material:
    trials = items.assign(recording=paths, filename=[str(audio / path) for path in paths])
    found = {path: Recording(path, audio / path) for path in paths if (audio / path).exists()}
    return Material(Design("study", trials, len(trials)), found, str(audio.parent.resolve()), "en")
