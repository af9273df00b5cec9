"""Designs, and the matching of files to them."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalt_eval.base.errors import DaltError, Problems
from dalt_eval.trials.design import digest, read_design
from dalt_eval.trials.english_dalt import design_from_names
from dalt_eval.trials.matching import Recording, find_recordings, match
from dalt_eval.trials.material import gather
from simulators.stand_ins import WORDS, hex_id, noise, write_clip, write_corpus

HEADER = "filename,target,alternative,feature,location\n"
ID = hex_id("back")


def named(*names):
    return [Recording(name, (noise(0, 1), 16_000)) for name in names]


def corpus(pattern="{word}_{id}.wav"):
    return named(*(pattern.format(word=w, id=hex_id(w, n)) for w in WORDS for n in range(6)))


def matched(found, filenames=None):
    problems = Problems()
    result = match(filenames or {ID: f"back_{ID}.wav"}, found, problems)
    problems.raise_any()
    return {recording: audio.label for recording, audio in result.items()}


@pytest.mark.parametrize(
    "pattern",
    [
        "{word}_{id}.wav",
        "go_{word}_{id}_anon.FLAC",
        "x/y/anon{word}-{id}beef.wav",
        "{word}_A3GO7B_{id}.wav",
    ],
)
def test_the_names_alone_give_the_english_dalt(pattern):
    design = design_from_names(corpus(pattern), any_number=False)
    assert (len(design.trials), len(design.filenames)) == (1_152, 1_140)
    assert set(design.trials.groupby(["feature", "location"]).size()) == {96}
    assert digest(design.trials) == digest(design_from_names(corpus(), any_number=False).trials)
    assert len(matched(corpus(pattern), design.filenames)) == 1_140


def test_a_seventh_recording_is_refused():
    with pytest.raises(DaltError, match=r"back: 7(.|\n)*--design words"):
        design_from_names(corpus() + named(f"back_{ID}.wav"), any_number=False)


def test_the_words_design_takes_any_number_and_still_misses_a_word():
    names = [f"/tts/{voice}/{word}.wav" for word in WORDS[1:] for voice in ("ryan", "dan")]
    design = design_from_names(named(*names, "/tts/bag_3.wav"), any_number=True)
    assert len(design.trials) == 2 * 192 + 1
    found = matched(named(*names, "/tts/bag_3.wav"), design.filenames)
    absent = {name for key, name in design.filenames.items() if key not in found}
    assert absent == {"back (by dan)", "back (by ryan)"}
    with pytest.raises(DaltError, match="back or dan"):
        design_from_names(named("back_dan.wav"), any_number=True)


affixes = st.text("abcdef0123XYZ_-. é%'", max_size=8)


@given(affixes, affixes, st.sampled_from([".wav", ".FLAC", ".wav.ogg"]), st.booleans())
def test_an_id_is_found_inside_any_name(prefix, suffix, extension, upper):
    name = f"{prefix}{ID.upper() if upper else ID}{suffix}{extension}"
    assert matched(named(name, f"back_{hex_id('other')}.wav")) == {ID: name}


def test_two_files_for_one_recording_are_both_named():
    with pytest.raises(DaltError, match=f"back_{ID}.wav and back_{ID}_anon.wav"):
        matched(named(f"back_{ID}.wav", f"back_{ID}_anon.wav"))


def test_names_without_an_id_match_whole_and_by_folder():
    filenames = {"f1/a": "F1/a.wav", "m3/a": "M3\\a.wav", "b": "b.wav"}
    found = named("out/m3/a.flac", "out/f1/A.wav", "out/ab.wav")
    assert matched(found, filenames) == {"f1/a": "out/f1/A.wav", "m3/a": "out/m3/a.flac"}


def test_hidden_files_and_link_loops_are_passed_over(tmp_path):
    path = write_clip(tmp_path / "a/b" / f"back_{ID}.wav", noise(0))
    (path.parent / f"._back_{ID}.wav").write_bytes(b"resource fork")
    write_clip(tmp_path / ".trash" / path.name, noise(1))
    (path.parent / "up").symlink_to(tmp_path)
    assert matched(find_recordings(tmp_path)) == {ID: str(path)}


def test_wav_scp_paths_start_at_the_recipes_root(tmp_path):
    path = write_clip(tmp_path / "exp/some audio.wav", noise(0))
    (tmp_path / "data/set").mkdir(parents=True)
    (tmp_path / "data/set/wav.scp").write_text(f"\nEN_01-back_{ID}\texp/some audio.wav\r\n")
    for place in ("data", "data/set", "data/set/wav.scp"):
        assert matched(find_recordings(tmp_path / place)) == {ID: str(path)}


def test_a_wav_scp_that_still_lists_the_originals_is_not_scored(tmp_path):
    original = write_clip(tmp_path / "clean" / f"back_{ID}.wav", noise(0))
    anonymized = write_clip(tmp_path / "anon/wav" / original.name, noise(1))
    renamed = anonymized.rename(anonymized.with_name("without its id.wav"))
    (tmp_path / "anon/wav.scp").write_text(f"back_{ID} {original}\n")
    with pytest.raises(DaltError, match="holds other audio"):
        find_recordings(tmp_path / "anon")
    renamed.rename(anonymized)
    original.unlink()
    assert matched(find_recordings(tmp_path / "anon")) == {ID: str(anonymized)}


def test_a_pipe_is_refused_and_not_run(tmp_path):
    (tmp_path / "wav.scp").write_text(f"a touch {tmp_path}/ran |\n")
    with pytest.raises(DaltError, match="line 1 is a pipe"):
        find_recordings(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_every_fault_of_a_design_is_reported_at_once(tmp_path):
    rows = [
        "a.wav,null,nan,f,l",
        "a.wav,Null,nan,f,l",
        "b.wav,x,x,f,l",
        "c.wav,,y,f,l",
        "a,z,y,f,l",
    ]
    (tmp_path / "d.csv").write_text(HEADER + "\n".join(rows))
    with pytest.raises(DaltError) as error:
        read_design(tmp_path / "d.csv")
    for place in ("row 3: a.wav", "row 4: b.wav", "row 5, column target", "row 6: a"):
        assert place in str(error.value)


@pytest.mark.parametrize(
    ("name", "code", "word"),
    [
        ("English", "en", "knock"),
        ("German", "de", "fließe"),
        ("French", "fr", "bain"),
        ("Spanish", "es", "chema"),
        ("Chinese", "zh", "丈"),
    ],
)
def test_the_corpus_designs_give_their_words_and_language(shared_data, name, code, word):
    path = shared_data / f"dalt/formats/test_design_{name}.csv"
    design = read_design(path)
    assert len(design.trials) == len(Path(path).read_text().splitlines()) - 1
    assert word in set(design.trials["target"])
    assert set(design.trials["gender"]) <= {"female", "male"}
    options = {"sample_rate": 16_000, "design": path, "subset": None, "problems": Problems()}
    assert gather({"x": []}, language=None, **options).language == code
    assert gather({"x": []}, language=name, **options).language == code
    with pytest.raises(DaltError, match=f"recordings of the DALT corpus in {code}"):
        gather({"x": []}, language="it", **options)


@pytest.mark.parametrize(
    ("pattern", "talkers"),
    [
        ("de_thorsten{take}/{word}.wav", {"de_thorsten0", "de_thorsten1"}),
        ("{word}_Ryan-{take}.wav", {"ryan-0", "ryan-1"}),
        ("back/v{take}/{word}_{id}.wav", {"v0", "v1"}),
        ("{word}_{id}.wav", {""}),
    ],
)
def test_a_voices_folder_or_suffix_is_its_talker(pattern, talkers):
    names = [pattern.format(word=w, take=n, id=hex_id(w, n)) for w in WORDS for n in range(2)]
    audio = dict.fromkeys(names, ())
    material = gather(audio, design="words", sample_rate=16_000, problems=Problems())
    assert (set(material.design.trials["talker"]), material.language) == (talkers, "en")


def test_a_word_that_one_voice_dropped_is_missing(bench, tmp_path):
    write_corpus(tmp_path / "tts", "v{take}/{word}.wav", per_word=2)
    for name in ("v1/bean", "v0/peen", "v1/peen"):
        (tmp_path / f"tts/{name}.wav").unlink()
    options = ["--audio-folder", "tts", "--design", "words"]
    assert "bean (by v1)" in bench.take(*options).err
    coverage = bench.json(*options, "--missing", "chance")["coverage"]
    assert (coverage["trials"], coverage["missing"]) == (384, 3)


def test_a_kaldi_utterances_id_may_name_its_word(tmp_path):
    write_clip(tmp_path / "all.wav", noise(0))
    (tmp_path / "wav.scp").write_text("all all.wav")
    (tmp_path / "segments").write_text(
        "\n".join(f"anna-{w} all {i} {i + 1}" for i, w in enumerate(WORDS))
    )
    material = gather(tmp_path, design="words", problems=Problems())
    assert (len(material.recordings), set(material.design.trials["talker"])) == (190, {"anna"})


@pytest.mark.parametrize("words", ["bein pein süß tank", "丈 葬", "bande monde gère chère"])
def test_words_with_letters_that_english_lacks_need_a_language(bench, words):
    rows = [
        f"{bench.files[i].name},{w},{words.split()[i ^ 1]},v,i" for i, w in enumerate(words.split())
    ]
    bench.design.write_text("\n".join(["filename,target,alternative,feature,location", *rows]))
    assert "letters that English lacks" in bench.take().err
    assert bench.json("--language", "de")["settings"]["language"] == "de"


@pytest.mark.parametrize("options", [[], ["--language", "en"]])
def test_neither_a_talkers_id_nor_a_rare_word_decides_the_language(bench, options):
    table = pd.read_csv(bench.design).assign(speaker_id="ES_01")
    table.assign(alternative=table["alternative"] + "xq").to_csv(bench.design)
    assert bench.json(*options)["settings"]["language"] == "en"


def test_a_part_of_a_fetched_corpus_has_that_corpuss_language(bench, tmp_path):
    (tmp_path / "data/corpus/es").mkdir(parents=True)
    pd.read_csv(bench.design).to_csv(tmp_path / "data/corpus/es/test_design.csv")
    pd.read_csv(bench.design)[4:].to_csv(bench.design)
    assert bench.json()["settings"]["language"] == "es"


def test_the_corpuss_wrong_character_is_corrected(bench, fake):
    rows = ["帮,档,bang4,dang4", "档,帮,dang4,bang4", "帮,裆,bang1,dang1"]
    lines = [f"{path.name},{row},v,i" for path, row in zip(bench.files, rows, strict=False)]
    header = "filename,target,alternative,latin_target,latin_alternative,feature,location"
    bench.design.write_text("\n".join([header, *lines]), "utf-8")
    assert "corrected to 棒 in 2 trials" in bench.take("--language", "zh").out
    asked = sorted(request.texts for request in fake.batches[0])
    assert asked == [("帮", "裆"), ("档", "棒"), ("档", "棒")]


@given(st.lists(st.sets(st.sampled_from(WORDS), max_size=189), min_size=2, max_size=3))
@settings(max_examples=10)
def test_every_word_that_a_voice_lacks_is_missing(lacking):
    lacking[0] -= set(WORDS[:2])
    names = [
        f"v{n}/{word}.wav" for n, own in enumerate(lacking) for word in WORDS if word not in own
    ]
    material = gather(dict.fromkeys(names, ()), design="words", sample_rate=1, problems=Problems())
    absent = material.design.filenames.keys() - material.recordings.keys()
    assert len(material.design.trials) == 192 * len(lacking)
    assert len(absent) == sum(map(len, lacking))


@pytest.mark.parametrize("pattern", ["v{v}/{n:03}_{word}.wav", "v{v}_{n}_{word}.wav"])
def test_a_running_number_does_not_hide_a_voice(pattern):
    names = [
        pattern.format(v=v, n=n, word=word)
        for v in (0, 1)
        for n, word in enumerate(WORDS[20:] if v else WORDS[:-20])
    ]
    material = gather(dict.fromkeys(names, ()), design="words", sample_rate=1, problems=Problems())
    assert len(material.design.filenames) - len(material.recordings) == 40


@pytest.mark.parametrize("pattern", ["v{take}/{word}.wav", "{word}_v{take}.wav"])
def test_two_voices_that_each_lack_twenty_words(bench, tmp_path, pattern):
    files = write_corpus(tmp_path / "tts", pattern, per_word=2)
    for path in files[0:40:2] + files[101:141:2]:
        path.unlink()
    outcome = bench.take("--audio-folder", "tts", "--design", "words")
    assert (outcome.code, "Missing recordings (40)" in outcome.err) == (1, True)


def test_the_rhyme_set_is_tested_as_it_is_without_a_folder(bench):
    options = ["take-the-test", "--design", "rhyme", "--models", bench.model]
    assert "834 of 834 trials heard" in bench.dalt(*options).out
    assert "design:rhyme#" in bench.dalt(*options, "--skip-asr").out
