import pytest

from dalt_eval.asr import forecast
from dalt_eval.asr.forecast import Work, cpu_notice, download_notice
from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS
from dalt_eval.cli.printing import progress_bars


def work(ensemble, n_recordings=1_140):
    return [Work(n_recordings, KNOWN_MODELS[m].gflop_per_trial, False) for m in ENSEMBLES[ensemble]]


def test_only_a_long_download_is_announced():
    assert download_notice(36 * 10**9) == "Downloading 36.0 GB: about 48 min at 100 Mbit/s."
    assert not download_notice(150 * 10**6)


def test_the_twelve_on_a_laptop_name_lean():
    text = cpu_notice(work("published"), 2, may_be_lean=True)
    assert "12 models on 1,140 recordings: about 5 to 22 h on 2 cores" in text
    assert "`--models lean` would take 4 to 17 min" in text


@pytest.mark.parametrize(("ensemble", "may_be_lean"), [("lean", True), ("published", False)])
def test_lean_is_named_only_where_it_helps(ensemble, may_be_lean):
    text = cpu_notice(work(ensemble), 2, may_be_lean=may_be_lean)
    assert text and "lean" not in text


def test_a_short_run_is_not_announced():
    assert not cpu_notice(work("small", 36), 2, may_be_lean=True)


def test_a_run_gives_the_notice_unless_all_is_stored(bench, monkeypatch):
    monkeypatch.setattr(forecast, "LONG_SECONDS", 1e-6)
    assert "1 model on 24 recordings: about" in bench.take("--device", "cpu").err
    assert "recordings: about" not in bench.take().err


def test_the_time_left_does_not_count_loading(capsys, monkeypatch):
    seconds = 0
    with progress_bars() as progress:
        monkeypatch.setattr(progress.bars, "get_time", lambda: seconds)
        advance = progress("model", 80)
        for wait in (100, 10):
            seconds += wait
            advance(8)
    assert capsys.readouterr().err == "model: 16 of 80, 80 s left\n"
