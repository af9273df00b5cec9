"""Writing a design's recordings as a Kaldi data folder."""

import re
from pathlib import Path

import pandas as pd

from dalt_eval.base.errors import DaltError, Problems, listing
from dalt_eval.base.files import write_text
from dalt_eval.base.names import bare_name, split_at_id
from dalt_eval.trials.design import Design
from dalt_eval.trials.kaldi_lists import KALDI_LIST
from dalt_eval.trials.matching import find_recordings, match

GENDER_LETTERS = {"female": "f", "male": "m"}


def export_kaldi(
    design: Design, audio_folder: Path, folder: Path, *, overwrite: bool = False
) -> pd.DataFrame:
    """Write the five lists, and return `utterance, speaker, gender, text, path` in their order."""
    table = _utterances(design, audio_folder)
    speakers = table.groupby("speaker")
    by_utterance = table.set_index("utterance")
    lists = {
        "utt2spk": by_utterance["speaker"],
        "spk2utt": speakers["utterance"].agg(" ".join),
        "spk2gender": speakers["gender"].first(),
        "text": by_utterance["text"],
        # wav.scp is written last, because a folder that has it counts as complete.
        KALDI_LIST: by_utterance["path"],
    }
    texts = {
        folder / name: "".join(f"{key} {value}\n" for key, value in values.items())
        for name, values in lists.items()
    }
    # Kaldi's spk2gender is optional, but must be complete if it is there.
    if (table["gender"] == "").any():
        texts[folder / "spk2gender"] = ""
    others = [p for p, text in texts.items() if p.is_file() and p.read_bytes() != text.encode()]
    if others and not overwrite:
        raise DaltError(f"{others[0]} exists with other content. --overwrite replaces it.")
    for path, text in texts.items():
        if text:
            write_text(path, text)
        else:
            path.unlink(missing_ok=True)
    return table


def _utterances(design: Design, audio_folder: Path) -> pd.DataFrame:
    problems = Problems()
    found = match(design.filenames, find_recordings(audio_folder), problems)
    cut = [audio.name for audio in found.values() if audio.segment]
    problems.add("Recordings that are segments of a file", cut, "Write each to its own file.")
    paths = {key: Path(audio.label).resolve() for key, audio in found.items()}
    paths = {key: path for key, path in paths.items() if path.is_file()}
    absent = [name for key, name in design.filenames.items() if key not in paths]
    problems.add(f"Recordings missing from {audio_folder}", absent, "Fetch or add them.")
    unfit = [repr(str(path)) for path in paths.values() if not str(path).isprintable()]
    problems.add("Paths that a line of wav.scp cannot hold", unfit, "Rename them.")
    problems.raise_any()

    columns = ["recording", "filename", "talker", "gender", "target"]
    recordings = design.trials.drop_duplicates("recording")[columns].to_numpy()
    rows = [
        (*_ids(key, filename, talker), GENDER_LETTERS.get(gender, ""), target, str(paths[key]))
        for key, filename, talker, gender, target in recordings
    ]
    # Python sorts text as `LC_ALL=C sort` does, which is the order that Kaldi demands.
    table = pd.DataFrame(sorted(rows), columns=["utterance", "speaker", "gender", "text", "path"])
    is_unfit = table["utterance"].duplicated(keep=False) | table["utterance"].str.contains(r"\s")
    if is_unfit.any() or not table["speaker"].is_monotonic_increasing:
        names = (table["path"][is_unfit] if is_unfit.any() else table["path"]).tolist()
        headline = "Kaldi needs names that are distinct, hold no space and sort as their talkers do"
        raise DaltError(listing(headline, names, "Name each file <talker>-<anything>."))
    genders = table.groupby("speaker")["gender"].nunique()
    if (genders > 1).any():
        raise DaltError(f"{design.label} gives {genders.idxmax()} two genders. Correct it.")
    return table


def _ids(recording: str, filename: str, talker: str) -> tuple[str, str]:
    """A recording's utterance id and speaker id. Output named by the first fits the design."""
    name = bare_name(filename).rpartition("/")[2]
    # Speakers must sort as their utterances do, so their ids may hold no "-" and no other sign.
    speaker = re.sub(r"\W", "_", talker)
    # A name with a 32-hex id can take the speaker as a prefix, and still match the design.
    if split_at_id(name)[1] == recording:
        name = re.sub(r"\s", "_", f"{speaker}-{name}" if speaker else name)
    return name, speaker or name
