import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from dalt_eval.base.errors import Problems
from dalt_eval.trials.design import read_design
from dalt_eval.trials.matching import find_recordings, match

CORPUS, KALDI = Path("data/corpus/en"), Path("data/kaldi/en")
LISTS = ["spk2gender", "spk2utt", "text", "utt2spk", "wav.scp"]
HEADER = "filename,target,alternative,speaker_id,gender,feature,location"
TALKERS = {"EN_1": "female", "EN_10": "male", "EN_1-b": "male", "EN_1 c": "female", "é": "male"}
ROWS = [
    f"{word}_{number:02}{'abc'[index] * 30}.wav,{word},{other},{talker},{gender},voicing,final"
    for number, (talker, gender) in enumerate(TALKERS.items())
    for index, word, other in [(0, "calf", "gaff"), (0, "calf", "cap"), (1, "Zoo", "sue")]
]


def make_corpus(rows=ROWS):
    """Each stand-in for a recording holds its own name."""
    (CORPUS / "test-data").mkdir(parents=True, exist_ok=True)
    (CORPUS / "test_design.csv").write_text("\n".join([HEADER, *rows]))
    for name in (row.split(",")[0] for row in rows):
        (CORPUS / "test-data" / name).write_text(name)


def read(name, folder=KALDI):
    return dict(line.split(" ", 1) for line in (folder / name).read_text().splitlines())


def assert_valid(folder):
    """The rules of Kaldi's data preparation, with its own `sort` commands."""
    checks = [["-u", "-k1,1", path.name] for path in folder.iterdir()] + [["-k2", "utt2spk"]]
    for arguments in checks:
        subprocess.run(
            ["sort", "-c", *arguments], cwd=folder, env=os.environ | {"LC_ALL": "C"}, check=True
        )
    speakers = read("utt2spk", folder)
    assert list(speakers) == list(read("wav.scp", folder)) == list(read("text", folder))
    inverse = [(u, s) for s, names in read("spk2utt", folder).items() for u in names.split()]
    assert inverse == list(speakers.items())


def assert_comes_back(name_output=lambda utterance: f"{utterance}.wav"):
    """As a VoicePrivacy recipe does: copy the lists, fill `wav/`, and write a new wav.scp."""
    output = Path("recipe/data/dalt_anon")
    shutil.copytree(KALDI, output)
    (output / "wav").mkdir()
    lines = []
    for utterance, path in read("wav.scp").items():
        shutil.copy(path, output / "wav" / name_output(utterance))
        lines.append(f"{utterance} data/dalt_anon/wav/{name_output(utterance)}\n")
    (output / "wav.scp").write_text("".join(lines))
    filenames, problems = read_design(CORPUS / "test_design.csv").filenames, Problems()
    found = match(filenames, find_recordings(output), problems)
    problems.raise_any()
    assert {key: audio.source.read_text() for key, audio in found.items()} == filenames
    assert all("dalt_anon" in audio.source.parts for audio in found.values())


def test_the_lists_are_valid_and_right(dalt):
    make_corpus()
    assert dalt("export-kaldi").code == 0
    assert sorted(path.name for path in KALDI.iterdir()) == LISTS
    assert_valid(KALDI)
    utterance = f"EN_10-Zoo_01{'b' * 30}"
    assert len(read("text")) == 10
    assert (read("text")[utterance], read("utt2spk")[utterance]) == ("zoo", "EN_10")
    assert read("wav.scp")[utterance] == f"{CORPUS.resolve()}/test-data/{utterance[6:]}.wav"
    assert read("spk2gender") == {"EN_1": "f", "EN_10": "m", "EN_1_b": "m", "EN_1_c": "f", "é": "m"}


@pytest.mark.parametrize("pattern", ["{}.wav", "anon_{}_gen.flac"])
def test_a_recipes_output_comes_back_in(dalt, pattern):
    make_corpus()
    dalt("export-kaldi")
    assert_comes_back(pattern.format)


@pytest.mark.parametrize("language", ["English", "German", "French", "Spanish", "Chinese"])
def test_the_real_designs(dalt, shared_data, language):
    design = shared_data / f"dalt/formats/test_design_{language}.csv"
    table = pd.read_csv(design)
    make_corpus(table.filename)
    shutil.copy(design, CORPUS / "test_design.csv")
    assert dalt("export-kaldi").code == 0
    assert_valid(KALDI)
    assert set(read("text").values()) - {"棒"} == set(table.target.str.strip())  # a correction
    assert_comes_back()


def test_own_material_without_ids_talkers_or_genders(dalt):
    make_corpus(["b.1.wav,bat,pat,,,voicing,initial", "A.wav,pat,bat,,,voicing,initial"])
    assert dalt("export-kaldi").code == 0
    assert read("utt2spk") == {"A": "A", "b.1": "b.1"}
    assert not (KALDI / "spk2gender").exists()
    assert_valid(KALDI)
    assert_comes_back()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["a.wav,bat,pat,Z,f", "b.wav,pat,bat,Y,f"], "sort as their talkers"),
        (["a b.wav,bat,pat,Y,f"], "a b.wav"),
        (["a.wav,bat,pat,Y,f", "b.wav,pat,bat,Y,m"], "Y two genders"),
    ],
)
def test_what_kaldi_would_refuse_is_not_written(dalt, rows, cause):
    make_corpus([f"{row},voicing,initial" for row in rows])
    assert cause in dalt("export-kaldi").err
    assert not KALDI.exists()


def test_a_missing_corpus_or_recording_is_named(dalt):
    assert "dalt fetch corpus --language de" in dalt("export-kaldi", "--language", "German").err
    make_corpus()
    lost = next(CORPUS.rglob("*.wav"))
    lost.unlink()
    assert lost.name in dalt("export-kaldi").err


def test_another_data_folder_is_not_replaced_unasked(dalt):
    make_corpus()
    assert dalt("export-kaldi").code == dalt("export-kaldi").code == 0
    (KALDI / "text").write_text("mine\n")
    assert "--overwrite" in dalt("export-kaldi").err
    assert (KALDI / "text").read_text() == "mine\n"
    assert dalt("export-kaldi", "--overwrite").code == 0
    assert_valid(KALDI)
