"""The English DALT without its table: the bundled pairs, and the words in the files' names."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.names import HEX_RUN, base_name, plain_name, split_at_id
from dalt_eval.trials.columns import OPTIONAL, REQUIRED
from dalt_eval.trials.design import ANY_WORDS, Design, english_pairs, recording_keys
from dalt_eval.trials.matching import Recording, distinct

ENGLISH_DALT = "english-dalt"
RECORDINGS_PER_WORD = 6
WHOLE_VOICE_SHARE = 0.9  # of the words


def design_from_names(found: Sequence[Recording], *, any_number: bool) -> Design:
    """The English DALT on the files at hand, each of which names its word.

    A word with too few files gets stand-in names, so that its trials are reported as missing.
    """
    pairs = english_pairs()
    sides = [
        (
            row[f"word_{own}"],
            row[f"word_{other}"],
            row["feature"],
            row["location"],
            "",
            "",
            row[f"consonant_{own}_sampa"],
            row[f"consonant_{other}_sampa"],
        )
        for row in pairs.to_dict("records")
        for own, other in ("ab", "ba")
    ]
    words = {side[0] for side in sides}
    files = _by_any_name(found, words) if any_number else _by_corpus_name(found, words)
    if not files:
        raise DaltError(
            f"No file is named like a recording of the English DALT; one is {found[0].label}. "
            "Names are <word>_<32 hex>, or hold the word for `--design words`. "
            "For other material, give its table with `--design`."
        )
    if not any_number and (
        extra := sorted(w for w in files if len(files[w]) > RECORDINGS_PER_WORD)
    ):
        headline = (
            f"The English DALT has {RECORDINGS_PER_WORD} recordings a word, but there are more"
        )
        counts = [f"{word}: {len(files[word])}, such as {files[word][-1]}" for word in extra]
        raise DaltError(listing(headline, counts, "`--design words` takes any number a word."))
    expected = 1 if any_number else RECORDINGS_PER_WORD
    for word in words:
        absent = range(len(files[word]) + 1, expected + 1)
        files[word] += [f"{word} (recording {n} of {expected})" for n in absent]
    rows = [(name, *side) for side in sides for name in files[side[0]]]
    trials = pd.DataFrame(rows, columns=[*REQUIRED, *OPTIONAL])
    trials["recording"] = recording_keys(trials["filename"].tolist())
    if any_number:
        trials = _with_gaps(trials.assign(talker=_voices(trials)))
    return Design(ANY_WORDS if any_number else ENGLISH_DALT, trials, len(trials))


def word_design(design: Design | None = None) -> Design:
    """One recording of each word of a design, or of the English DALT, as a synthesizer makes."""
    if design is None:
        words = english_pairs()[["word_a", "word_b"]].to_numpy().ravel()
        design = design_from_names(
            [Recording(w, Path(w)) for w in sorted({*words})], any_number=True
        )
    trials = design.trials.drop_duplicates(["target", "alternative"], ignore_index=True)
    trials = trials.assign(
        filename=trials["target"], recording=trials["target"], talker="", gender=""
    )
    return Design(ANY_WORDS, trials, len(trials))


def _voices(trials: pd.DataFrame) -> pd.Series:
    """What a name holds besides its word, if other words' names hold that too."""
    rests = [
        re.sub(rf"(?<![a-z]){word}(?![a-z])(?=[^/]*$)", "", HEX_RUN.sub("", plain_name(name)))
        for name, word in zip(trials["filename"], trials["target"], strict=True)
    ]
    voices = pd.Series(rests).str.replace(r"[\W_]*/[\W_]*", "/", regex=True).str.strip("/_-. ")
    is_shared = trials["target"].groupby(voices).transform("nunique") > 1
    return voices.where(is_shared & ~voices.str.startswith("(recording"), "")


def _with_gaps(trials: pd.DataFrame) -> pd.DataFrame:
    """Where voices each say the whole list, a word that one lacks is missing, not left out."""
    kinds = trials.drop_duplicates(["target", "alternative"])
    said = trials[trials["talker"] != ""].groupby("talker")["target"].agg(set)
    if max(map(len, said), default=0) < WHOLE_VOICE_SHARE * kinds["target"].nunique():
        return trials
    parts = [trials[~trials["filename"].str.contains(" (recording ", regex=False)]]
    for voice, words in said.items():
        lacking = kinds[~kinds["target"].isin(words)]
        names = lacking["target"] + f" (by {voice})"
        parts.append(lacking.assign(filename=names, recording=names, talker=voice))
    return pd.concat(parts, ignore_index=True)


def _by_corpus_name(found: Sequence[Recording], words: set[str]) -> dict[str, list[str]]:
    """`<word>_<32 hex>`, with any prefix or suffix. The word is the last one before the id."""
    word_of: dict[str, str] = {}
    for name in (name for audio in found for name in dict.fromkeys([audio.name, audio.label])):
        before, hex_id = split_at_id(name)
        parts = re.findall(r"[a-z0-9]+", before)
        glued_to_prefix = [last[start:] for last in parts[-1:] for start in range(len(last))]
        word = next((w for w in [*parts[::-1], *glued_to_prefix] if w in words), None)
        if hex_id and word and word_of.setdefault(hex_id, word) != word:
            raise DaltError(f"{name} has the id of a file of {word_of[hex_id]!r}. Remove one.")
    files = defaultdict(list)
    for hex_id, word in sorted(word_of.items()):
        files[word].append(f"{word}_{hex_id}")
    return files


def _by_any_name(found: Sequence[Recording], words: set[str]) -> dict[str, list[str]]:
    """A name that holds one word, such as `voice1/back.wav` or `back_ryan.wav`."""

    def words_in(name: str) -> list[str]:
        return sorted(words.intersection(re.findall(r"[a-z]+", HEX_RUN.sub("", base_name(name)))))

    found = distinct(found)
    shared_folder = os.path.commonpath([Path(audio.label).absolute().parent for audio in found])
    names = [
        audio.name  # a Kaldi utterance's id
        if audio.segment or not words_in(audio.label)
        else Path(audio.label).absolute().relative_to(shared_folder).as_posix()
        for audio in found
    ]
    files, unclear = defaultdict(list), []
    for name in sorted(names):
        named = words_in(name)
        if len(named) == 1:
            files[named[0]].append(name)
        elif named:
            unclear.append(f"{name}: {' or '.join(named)}")
    if unclear:
        advice = "Rename them, or give a table with `--design`."
        raise DaltError(listing("These names hold two DALT words", unclear, advice))
    return files
