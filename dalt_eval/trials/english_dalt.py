"""The English DALT without its table: the bundled pairs, and the words in the files' names."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.names import HEX_RUN, base_name, plain_name, split_at_id
from dalt_eval.trials.design import ANY_WORDS, Design, english_pairs, recording_keys
from dalt_eval.trials.matching import Recording, distinct

ENGLISH_DALT = "english-dalt"
RECORDINGS_PER_WORD = 6

# For each word, the name and the talker of each of its files.
type NamesAndTalkers = dict[str, list[tuple[str, str]]]


def design_from_names(found: Sequence[Recording], *, any_number: bool) -> Design:
    """The English DALT on the files at hand, each of which names its word.

    A word with too few files gets stand-in names, so that its trials are reported as missing.
    """
    sides = pd.DataFrame(
        {
            "target": pair[f"word_{own}"],
            "alternative": pair[f"word_{other}"],
            "feature": pair["feature"],
            "location": pair["location"],
            "talker": "",
            "gender": "",
            "target_consonant": pair[f"consonant_{own}_sampa"],
            "alternative_consonant": pair[f"consonant_{other}_sampa"],
        }
        for pair in english_pairs().to_dict("records")
        for own, other in ("ab", "ba")
    )
    words = set(sides["target"])
    files = _by_any_name(found, words) if any_number else _by_corpus_name(found, words)
    if not files:
        raise DaltError(
            f"No file is named like a recording of the English DALT; one is {found[0].label}. "
            "Names are <word>_<32 hex>, or hold the word for `--design words`. "
            "For other material, give its table with `--design`."
        )
    filenames = _names_by_voice(files, words) if any_number else _six_names_a_word(files, words)
    rows = [
        {"filename": filename} | side | {"talker": talker}
        for side in sides.to_dict("records")
        for filename, talker in filenames[side["target"]]
    ]
    trials = pd.DataFrame(rows)
    trials["recording"] = recording_keys(trials["filename"].tolist())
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


def _six_names_a_word(files: Mapping[str, list[str]], words: set[str]) -> NamesAndTalkers:
    if too_many := sorted(word for word in files if len(files[word]) > RECORDINGS_PER_WORD):
        headline = (
            f"The English DALT has {RECORDINGS_PER_WORD} recordings a word, but there are more"
        )
        counts = [f"{word}: {len(files[word])}, such as {files[word][-1]}" for word in too_many]
        raise DaltError(listing(headline, counts, "`--design words` takes any number a word."))
    filenames = {}
    for word in words:
        present = files.get(word, [])
        numbers = range(len(present) + 1, RECORDINGS_PER_WORD + 1)
        absent = [f"{word} (recording {number} of {RECORDINGS_PER_WORD})" for number in numbers]
        filenames[word] = [(name, "") for name in present + absent]
    return filenames


def _names_by_voice(files: Mapping[str, list[str]], words: set[str]) -> NamesAndTalkers:
    """Every voice must say every word. A word that a voice lacks gets a stand-in name.

    What a file's name holds besides its word is a voice, if another word's name holds it too,
    with or without a running number. A folder beside the voices' folders is a voice even if it
    holds a single word.
    """
    word_of = {name: word for word, names in files.items() for name in names}
    rest_of = {name: _without_word(name, word) for name, word in word_of.items()}
    words_of = _words_by_rest(rest_of, word_of)
    for name, rest in rest_of.items():
        if len(words_of[rest]) == 1:
            rest_of[name] = _without_word(name, word_of[name], drop_numbers=True)
    words_of = _words_by_rest(rest_of, word_of)
    voices = {rest for rest, said in words_of.items() if len(said) > 1}
    in_folders = {rest for name, rest in rest_of.items() if "/" in name}
    if voices & in_folders:
        voices |= in_folders

    filenames = {}
    for word in words:
        own = [
            (name, rest_of[name] if rest_of[name] in voices else "") for name in files.get(word, [])
        ]
        for voice in sorted(voices):
            if word not in words_of[voice]:
                own.append((f"{word} (by {voice})" if voice else f"{word} (no file)", voice))
        filenames[word] = own or [(f"{word} (no file)", "")]
    return filenames


def _words_by_rest(rest_of: Mapping[str, str], word_of: Mapping[str, str]) -> dict[str, set[str]]:
    words_of = defaultdict(set)
    for name, rest in rest_of.items():
        words_of[rest].add(word_of[name])
    return words_of


def _without_word(name: str, word: str, *, drop_numbers: bool = False) -> str:
    """A file's name without its word, its id and its suffix: `anna` for `anna/back.wav`."""
    folder, _, base = HEX_RUN.sub("", plain_name(name)).rpartition("/")
    base = "".join(part for part in re.split("([a-z]+)", base) if part != word)
    if drop_numbers:
        # Drop running numbers, but not a digit that is part of a voice's name, as in v1.
        base = re.sub(r"(?<![a-z\d])\d+", "", base)
    return re.sub(r"[\W_]*/[\W_]*", "/", f"{folder}/{base}").strip("/_-. ")


def _by_corpus_name(found: Sequence[Recording], words: set[str]) -> dict[str, list[str]]:
    """The files of each word, from names like `<word>_<32 hex>` with any prefix or suffix.

    A file's word is the last DALT word before its id.
    """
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
    """The files of each word, from names such as `anna/back.wav` or `back_ryan.wav`."""

    def words_in(name: str) -> list[str]:
        return sorted(words.intersection(re.findall(r"[a-z]+", HEX_RUN.sub("", base_name(name)))))

    found = distinct(found)
    shared_folder = os.path.commonpath({Path(audio.label).absolute().parent for audio in found})
    names = []
    for audio in found:
        if audio.segment or not words_in(audio.label):
            names.append(audio.name)  # the id of a Kaldi utterance may hold its word
        else:
            names.append(Path(audio.label).absolute().relative_to(shared_folder).as_posix())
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
