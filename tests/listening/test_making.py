import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from dalt_eval.api import DaltError, make_listening_test, take_the_test
from dalt_eval.base.audio import write_audio
from dalt_eval.listening.formats import Role, read_key
from dalt_eval.listening.pages import Sound
from dalt_eval.trials.clips import read_scored_clip
from simulators.stand_ins import WORDS, noise, write_empty_model
from simulators.stores import HOSTILE_NAMES, dalt_trials, simulate, with_audio


def data_of(page):
    text = Path(page).read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text, re.S)[1])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def make(dalt, stores):
    def run(*options, systems=stores, listeners=3):
        if "--listeners" not in options:
            options = ("--listeners", listeners, *options)
        return dalt("listening-test", "make", *systems, *options)

    return run


def test_it_writes_a_page_each_and_says_what_to_expect(make):
    outcome = make("--output-folder", "test", "--csv", "pages.csv", listeners=6)
    assert re.search(r"takes about \d+ minutes.*±0\.\d\d for a score.*±0", outcome.out, re.S)
    assert "golden trials come from clean-voice" in outcome.out
    assert "Of its 49 trials, 30 are scored" in outcome.out
    pages = pd.read_csv("pages.csv")
    assert pages["page"].tolist() == sorted(map(str, Path("test/pages").iterdir()))
    assert pages["n_trials"].tolist() == [30 + 4 + 12 + 3] * 6


@pytest.mark.parametrize(
    ("listeners", "n_trials", "lack"),
    [(3, 30, "4 listeners, and this test has 3"), (4, 3, r"8 word pairs, and this test has \d")],
)
def test_it_says_what_an_interval_lacks(make, listeners, n_trials, lack):
    outcome = make("--trials", n_trials, listeners=listeners)
    assert re.search(f"no intervals. An interval needs {lack}", outcome.out)


def test_a_page_gives_nothing_away(make, trials):
    make()
    page = Path("listening-test/pages/listener-001.html")
    text = page.read_text(encoding="utf-8")
    secrets = ["clean-voice", "secret-", "golden", "EN_01", *trials["recording"]]
    assert [secret for secret in secrets if secret in text] == []
    shown = [trial for trial in data_of(page)["trials"][4:] if "choose" not in trial]
    assert [sorted(trial) for trial in shown] == [["answerAfter", "audio", "words"]] * 42


def test_each_slot_plays_its_own_systems_recording(trials, tmp_path):
    runs = {
        name: simulate(name, trials=with_audio(trials, tmp_path / name, seconds)).run
        for name, seconds in (("short", 0.15), ("long", 0.25))
    }
    test = make_listening_test(list(runs.values()), 1, tmp_path / "test")
    slots = [slot for slot in read_key(test.key).pages[0].slots if slot.is_answered]
    for slot, shown in zip(slots, data_of(test.pages["page"][0])["trials"], strict=True):
        assert shown["words"][0 if slot.is_target_left else 1] == slot.target
        if slot.is_heard:
            row = runs[slot.system].plan.trials.set_index("recording").loc[slot.recording]
            played, _ = soundfile.read(io.BytesIO(base64.b64decode(shown["audio"])))
            np.testing.assert_allclose(played, read_scored_clip(row, -26), atol=2**-14)


@pytest.mark.parametrize(
    ("lead", "word", "tail", "background", "expected"),
    [
        (0.5, 0.6, 0.5, 0, 1.1),
        (0.5, 0.6, 0.9, 0, 1.1),
        (0.5, 0.6, 0.5, 0.2, 1.1),
        (0, 0.3, 0.5, 0, 0.5),
    ],
    ids=["usual", "long tail", "in noise", "no sooner than a double tap"],
)
def test_an_answer_is_taken_from_the_end_of_the_word(lead, word, tail, background, expected):
    tone = 0.1 * np.sin(np.arange(round(word * 16_000)) / 5)
    clip = np.pad(tone, (round(lead * 16_000), round(tail * 16_000)))
    clip += np.random.default_rng(0).normal(0, background, len(clip))
    assert expected - 0.1 < Sound.of(clip.astype(np.float32)).answer_after <= expected + 0.01


def test_golden_trials_are_the_best_systems_right_answers(stores, trials, tmp_path):
    test = make_listening_test(stores[::-1], 3, tmp_path, trials=6)
    votes = simulate("", 4.0, trials=trials).run.answers.groupby("recording")["vote"].mean()
    golden = [s for page in read_key(test.key).pages for s in page.slots if s.role == Role.GOLDEN]
    assert {(slot.system, votes[slot.recording]) for slot in golden} == {("clean-voice", 1)}
    assert votes.min() < 1


def test_it_warns_where_no_system_is_clear(make, stores):
    assert "may fail the golden" in make(systems=stores[2:]).out


def test_one_voice_leaves_clear_words_for_the_golden_trials(tmp_path):
    one = with_audio(dalt_trials().query("talker == 'EN_01'"), tmp_path, seconds=0.05)
    run = simulate("voice", 1.9, trials=one).run
    votes = run.answers.groupby("recording")["vote"].mean()
    usual = make_listening_test(run, 4, tmp_path / "usual")
    slots = [slot for page in read_key(usual.key).pages for slot in page.slots]
    assert {votes[slot.recording] for slot in slots if slot.role == Role.GOLDEN} == {1}
    assert votes.mean() > 0.5 and "may fail" not in usual.notes[-1]
    longest = make_listening_test(run, 4, tmp_path / "longest", trials=len(votes) - 17)
    assert "may fail the golden" in longest.notes[-1]


def test_a_test_can_grow_move_and_regain_its_key_but_is_never_replaced(make, stores):
    make(listeners=2)
    before = contents("listening-test/pages")
    assert make(listeners=5).code == 0
    grown = contents("listening-test")
    assert before.items() < grown.items()
    for outcome in (make(), make("--seed", 1, listeners=5), make(systems=stores[:2], listeners=5)):
        assert outcome.code == 1 and "holds another listening test" in outcome.err
    assert contents("listening-test") == grown
    Path("listening-test/key.json").unlink()
    assert make(listeners=5).code == 0 and contents("listening-test") == grown
    Path("listening-test").rename("moved")
    assert make("--output-folder", "moved", listeners=6).code == 0


def test_audio_that_is_not_what_was_scored_is_refused(make, trials, tmp_path):
    own = with_audio(trials, tmp_path / "audio")
    store = simulate("moved", trials=own).save(tmp_path / "moved.db")
    changed, gone = map(Path, own["file_path"][:2])
    write_audio(changed, np.linspace(-0.1, 0.1, 999))
    gone.unlink()
    error = make(systems=[store]).err
    assert f"{changed}: the file has changed" in error and str(gone) in error
    assert not Path("listening-test").exists()
    shutil.rmtree(tmp_path / "audio")
    assert "more" in make(systems=[store]).err


def test_texts_can_be_replaced_and_stay_text(make, trials, tmp_path):
    Path("consent.txt").write_text("Ça dure {minutes} min.\r\n\r\n" + HOSTILE_NAMES[0], "utf-16")
    Path("texts.toml").write_text('language = "fr"\nagree = "<b>Oui"\nright = "</script>"')
    odd = trials.replace({trials["target"].iloc[0]: "</script><b>"})
    store = simulate("odd", trials=odd).save(tmp_path / "odd.db")
    crowd = ["--completion-code", "<b>1", "--completion-url", "https://example.org/</script>"]
    outcome = make("--consent", "consent.txt", "--texts", "texts.toml", *crowd, systems=[store])
    assert "which stay in English: title, listener, participant, volume_title," in outcome.out
    for page in Path("listening-test/pages").iterdir():
        text = page.read_text(encoding="utf-8")
        assert re.search(r"Ça dure \d min.</p>", text) and '<html lang="fr">' in text
        assert text.count("</script>") == 2 and "<b>" not in text and "voluntary" not in text


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        ("--trials 32", "", "must be 3 to 31, not 32"),
        ("--trials 2", "", "must be 3 to 31, not 2"),
        ("--listeners 1000", "", "1 to 999 listeners"),
        ("--consent absent.txt", "", "Cannot read absent.txt"),
        ("--consent file", " \n", "file is empty"),
        ("--texts file", "agree: yes", "file is not TOML"),
        ("--texts file", 'agre = "yes"', "agre is not one of"),
        ("--texts file", 'trap = "Choose it."', "trap lacks {word}"),
        ("--completion-url C1A2B3", "", "use --completion-code"),
        ("--completion-url javascript:alert(1)", "", "must begin with https://"),
        ("--output-folder file", "", "Cannot write file"),
        ("--csv listening-test/key.json", "", "Will not write"),
    ],
)
def test_bad_options_are_named(make, options, content, message):
    Path("file").write_text(content)
    outcome = make(*options.split())
    assert outcome.code == 1 and message in outcome.err
    assert not Path("listening-test").exists()


def test_designs_that_are_too_small_or_unlike_are_refused(stores, trials, tmp_path):
    with pytest.raises(DaltError, match="Test at least 18 recordings"):
        make_listening_test([simulate("few", trials=trials[:16]).run], 4, tmp_path)
    systems = [stores[0], simulate("fewer", trials=trials[:40]).run]
    with pytest.raises(DaltError, match="not tested alike"):
        make_listening_test(systems, 4, tmp_path)
    assert "40 trials" in make_listening_test(systems, 4, tmp_path, shared=True).notes[0]


def test_synthesizers_with_their_own_voices_and_audio_in_memory(fake, tmp_path):
    model = write_empty_model(tmp_path / "model")
    results = [
        take_the_test(
            {
                f"{voice}/{word}.wav": noise([ord(voice), number])
                for voice in voices
                for number, word in enumerate(WORDS)
            },
            str(model),
            name=voices,
            design="words",
            sample_rate=16_000,
        )
        for voices in ("a", "bc")
    ]
    key = read_key(make_listening_test(results, 4, tmp_path / "test").key)
    scored = pd.DataFrame(dict(s) for page in key.pages for s in page.slots if s.role == Role.TEST)
    uses = pd.crosstab(scored["target"], scored["system"])
    assert uses["a"].tolist() == uses["bc"].tolist()
    assert scored.groupby("system")["talker"].nunique().to_dict() == {"a": 1, "bc": 2}
