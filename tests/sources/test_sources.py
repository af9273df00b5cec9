"""Each data set's files land where the other commands look for them."""

import shutil
from pathlib import Path

import pytest

from dalt_eval.base.errors import DaltError
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.sources import corpus, study
from simulators.hosts import CORPUS_ROOT, Reply

CARRIER = "audio/level_normalized_26dbfs_w_concat_carrier_phrase_2"
METADATA = f"{CARRIER}/clean/English/test-data/concat_metadata.csv"
DATABASES = {"human_ratings.db", "ASR_ratings.db"}
CARRIER_AUDIO = {METADATA, f"{CARRIER}/B4_nac/a_b.wav", "audio/TTS_Qwen/back_Ryan.wav"}
LISTS = {"samples/sample_1.csv"}
AUDIO = {"audio/samples/B4_nac/a.wav", "audio/samples/clean/English/test-data/a.wav"}


def named(paths, root):
    """Files that hold their own path."""
    return {f"{root}/{path}": f"{root}/{path}".encode() for path in paths}


def names_in(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix() for path in files if ".listings" not in path.parts}


def language_files(root, *names):
    wanted = ("test_design.csv", "test-data/a.wav", "meta_testfiles.csv")
    return named([f"{name}/{path}" for name in names for path in wanted], root)


@pytest.mark.parametrize(
    ("language", "code", "name"),
    [
        ("en", "en", "English"),
        ("German", "de", "German"),
        ("FR", "fr", "French"),
        ("es", "es", "Spanish"),
        ("zh", "zh", "Chinese"),
        ("Chinese-tonal", "zh-tonal", "Chinese-tonal"),
    ],
)
def test_only_the_chosen_language_comes(dalt, hosts, language, code, name):
    names = ("Chinese-tonal", "Chinese", "English", "French", "German", "Spanish")
    files = language_files(CORPUS_ROOT.replace("16", "48"), *names)
    for commit in corpus.COMMITS:
        hosts.add_commit(corpus.REPOSITORY, commit, files | language_files(CORPUS_ROOT, *names))
    assert "CC BY-SA 4.0" in dalt("fetch", "corpus", "--language", language).out
    assert names_in("data/corpus") == {f"{code}/test_design.csv", f"{code}/test-data/a.wav"}
    for path in names_in(f"data/corpus/{code}"):
        assert Path("data/corpus", code, path).read_text() == f"{CORPUS_ROOT}/{name}/{path}"


def test_a_design_is_found_in_another_commit_and_layout(dalt, hosts):
    older = language_files("speech-intelligibility/DRT-16kHz-data", "German")
    hosts.add_commit(corpus.REPOSITORY, corpus.COMMITS[0], older)
    hosts.add_commit(corpus.REPOSITORY, corpus.COMMITS[1], language_files(CORPUS_ROOT, "English"))
    assert corpus.COMMITS[0] in dalt("fetch", "corpus", "--language", "de").out
    assert "no French test_design.csv" in dalt("fetch", "corpus", "--language", "fr").err
    assert "en, de, fr, es, zh" in dalt("fetch", "corpus", "--language", "it").err


def test_an_absent_corpus_is_announced_and_then_fetched_once(hosts, tmp_path):
    files = language_files(CORPUS_ROOT, "English")
    files[f"{CORPUS_ROOT}/English/test-data/b.wav"] = bytes(1_200_000)
    hosts.add_commit(corpus.REPOSITORY, corpus.COMMITS[0], files)
    notes = []

    class Noting(Progress):
        def note(self, text):
            assert not hosts.asked("/raw/")
            notes.append(text)

    design = corpus.ensure_corpus("English", tmp_path, Noting())
    assert design == tmp_path / "en/test_design.csv"
    assert names_in(design.parent) == {"test_design.csv", "test-data/a.wav", "test-data/b.wav"}
    assert len(hosts.asked("/api/")) == 1
    hosts.requests.clear()
    design.write_text("the user's own edits")
    assert corpus.ensure_corpus("en", tmp_path, Noting()).read_text() == "the user's own edits"
    assert not hosts.asked()
    [note] = notes
    for part in ("English", corpus.REPOSITORY, "2 recordings, 1.2 MB", "CC BY-SA 4.0"):
        assert part in note


def test_a_corpus_that_cannot_be_fetched_offers_the_bundled_one(hosts, tmp_path):
    with pytest.raises(DaltError, match=r"(?s)HTTP 404.*--design rhyme"):
        corpus.ensure_corpus("en", tmp_path)


def test_only_an_unchanged_file_in_its_download_folder_is_the_corpuss(hosts, tmp_path):
    files = language_files(CORPUS_ROOT, "English")
    large = f"{CORPUS_ROOT}/English/test-data/large.wav"
    hosts.add_commit(corpus.REPOSITORY, corpus.COMMITS[0], files | {large: b"large"}, lfs=[large])
    audio = corpus.ensure_corpus("en", tmp_path / "corpus").parent / "test-data"
    hosts.requests.clear()
    assert corpus.is_corpus_file(audio / "a.wav")
    assert corpus.is_corpus_file(audio / "large.wav")

    elsewhere = shutil.copytree(audio, tmp_path / "elsewhere")
    assert not corpus.is_corpus_file(elsewhere / "a.wav")
    (elsewhere / ".listings").mkdir()
    [listing] = (tmp_path / "corpus/.listings").iterdir()
    (elsewhere / ".listings" / listing.name).write_text("damaged")
    assert not corpus.is_corpus_file(elsewhere / "a.wav")

    (audio / "large.wav").rename(audio / "mine.wav")
    (audio / "a.wav").write_bytes(b"a patient's voice")
    assert not any(
        corpus.is_corpus_file(audio / name) for name in ("a.wav", "large.wav", "mine.wav")
    )
    assert not hosts.asked()


def publish_study(hosts, items_commit="a" * 40):
    results = named(DATABASES | CARRIER_AUDIO | {"csv/job.csv"}, "data")
    hosts.add_commit(study.RESULTS_REPOSITORY, study.RESULTS_COMMIT, results)
    hosts.add_commit(study.ITEMS_REPOSITORY, items_commit, named(LISTS | AUDIO | {"x.db"}, "data"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], DATABASES),
        (["--audio"], DATABASES | LISTS | AUDIO | {METADATA}),
        (["--carrier-audio"], DATABASES | LISTS | CARRIER_AUDIO),
        (["--audio", "--carrier-audio"], DATABASES | LISTS | AUDIO | CARRIER_AUDIO),
    ],
)
def test_the_study(dalt, hosts, options, expected):
    publish_study(hosts)
    assert dalt("fetch", "study", *options).code == 0
    assert names_in("data/study") == expected
    assert all(Path("data/study", name).read_text() == f"data/{name}" for name in expected)


def test_the_default_branch_is_resolved_once(hosts, tmp_path):
    publish_study(hosts)
    study.fetch_study(tmp_path, no_progress, audio=True)
    publish_study(hosts, items_commit="b" * 40)
    (tmp_path / "samples/sample_1.csv").unlink()
    hosts.requests.clear()
    study.fetch_study(tmp_path, no_progress, audio=True)
    assert hosts.asked() == [f"/raw/{study.ITEMS_REPOSITORY}/{'a' * 40}/data/samples/sample_1.csv"]


VOICES = {f"PT{number:03} ENSS.wav": b"voice %d" % number for number in range(296)}
WORKBOOKS = {f"{number}.xlsx": b"ratings %d" % number for number in range(13)}


def test_pvqd_has_no_ratings_until_its_audio_is_whole(dalt, hosts):
    hosts.add_pvqd(VOICES, WORKBOOKS)
    hosts.faults["/bucket/id-200"] = [Reply(b"voice 201")] * 4
    assert "listed hash" in dalt("fetch", "pvqd").err
    assert not Path("data/pvqd/ratings").exists()
    assert "CC BY 4.0" in dalt("fetch", "pvqd").out
    for folder, files in (("audio", VOICES), ("ratings", WORKBOOKS)):
        assert {p.name: p.read_bytes() for p in Path("data/pvqd", folder).iterdir()} == files


def test_pvqd_names_the_page_when_the_listing_is_refused_short_or_of_another_version(dalt, hosts):
    hosts.faults["public-api"] = [Reply(status=403)]
    errors = {"403": dalt("fetch", "pvqd").err}
    hosts.add_pvqd(dict(list(VOICES.items())[:100]), WORKBOOKS)
    errors["only 100 of"] = dalt("fetch", "pvqd").err
    hosts.add_pvqd(VOICES, WORKBOOKS, version=5)
    errors["version 5"] = dalt("fetch", "pvqd").err
    for cause, error in errors.items():
        assert cause in error
        assert "in a browser" in error
