"""Systems that make their own audio: synthesizers, and functions whose output is never saved."""

from dataclasses import replace

import pytest

from dalt_eval.api import compare, take_the_test, write_report
from dalt_eval.base.errors import DaltError
from dalt_eval.report.methods import paragraph
from dalt_eval.trials.design import ANY_WORDS
from simulators.stores import dalt_trials, simulate

TRIALS = dalt_trials()


def synthesizer(name, skill, voices, without="target == ''"):
    trials = TRIALS[TRIALS["talker"].isin(voices)].query(f"not ({without})")
    trials = trials.assign(recording=name + trials["talker"] + trials["target"], gender="")
    run = simulate(name, skill, trials=trials.assign(talker=name + trials["talker"])).run
    return replace(run, plan=replace(run.plan, design=ANY_WORDS, command=f"{name} {{text}}"))


def test_synthesizers_are_compared_word_by_word(tmp_path):
    runs = [synthesizer("a", 3, ["EN_01"]), synthesizer("b", 1, ["EN_02", "EN_03"])]
    found = compare(runs)
    row, means = found.overall.iloc[1], [run.answers["vote"].mean() for run in runs]
    assert row["low"] < row["difference"] == pytest.approx(means[1] - means[0])
    assert row["high"] < 0 and list(found.overall["n_trials"]) == [192, 384]
    assert list(found.rows("talker")["group"]) == ["aEN_01", "bEN_02", "bEN_03"]
    assert found.rows("talker")["difference"][1:].isna().all()
    wrong = [run.answers.query("target == 'bean'") for run in runs]
    lost = found.tallies["b"].query("words == 'bean → peen'")["lost"].mean()
    assert lost == pytest.approx((wrong[1]["vote"] < 0).mean() - (wrong[0]["vote"] < 0).mean())
    assert "192 to 384 trials" in found.to_markdown("talker") and "word by word" in paragraph(found)
    assert "bEN\\_02" in found.to_latex("talker")
    write_report(found, tmp_path / "r.html")
    assert "b {text}" not in (tmp_path / "r.html").read_text()  # it may hold a key


def test_a_word_that_a_voice_or_a_system_lacks_is_said():
    whole, voices = simulate("people", 3).run, ["EN_01", "EN_02"]
    gap = synthesizer("b", 1, voices, "target == 'bean' and talker == 'EN_02'")
    warnings = compare([whole, gap]).warnings
    assert "b, voice bEN_02, lacks a recording of 1 word, such as bean." in warnings
    systems = [whole, synthesizer("b", 1, voices, "target == 'bean'")]
    with pytest.raises(DaltError, match="such as bean against peen"):
        compare(systems)
    assert list(compare(systems, shared=True).overall["n_trials"]) == [1146, 382]
    with pytest.raises(DaltError, match="share no trial"):
        compare([whole, simulate("part", trials=TRIALS[1:]).run, gap])


def test_the_report_of_a_function_has_its_audio(bench, tmp_path):
    options = {"design": bench.design, "sample_rate": 16_000}
    result = take_the_test(bench.audio, str(bench.model), system=lambda x: x[::-1], **options)
    page = write_report(result, tmp_path / "r.html", n_worst=2, originals=True)
    assert (page.n_recordings, page.unplayable) == (2, ())
