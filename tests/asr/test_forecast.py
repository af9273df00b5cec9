import pytest

from dalt_eval.asr import panel
from dalt_eval.asr.forecast import Forecast, download_notice
from dalt_eval.base.progress import Progress
from dalt_eval.cli.printing import progress_bars


class Notes(Progress, list):
    def note(self, text):
        self.append(text)


def test_only_a_long_download_is_announced():
    assert download_notice(36 * 10**9) == "Downloading 36.0 GB: about 48 min at 100 Mbit/s."
    assert not download_notice(150 * 10**6)


@pytest.mark.parametrize(("seconds_a_batch", "said"), [(3, ["about 10 min to go"]), (0.2, [])])
def test_the_forecast_follows_the_first_batches_but_the_very_first(seconds_a_batch, said):
    notes = Notes()
    forecast = Forecast(203 * 800, notes)
    for seconds in [100] + [seconds_a_batch] * 202:
        forecast.add_batch(800, seconds)
    assert len(notes) == len(said)
    assert all(words in note for words, note in zip(said, notes, strict=True))


def test_a_run_of_hours_on_a_cpu_names_the_quicker_models_unless_all_is_stored(bench, monkeypatch):
    monkeypatch.setattr(panel, "least_cpu_seconds", lambda gflop, n_cores: 5 * 3_600)
    assert "at least 5 h. In English, `--models lean`" in bench.take("--device", "cpu").err
    assert "at least" not in bench.take("--device", "cpu").err


def test_where_torch_cannot_use_the_gpu_only_a_short_run_goes_on(bench, monkeypatch):
    monkeypatch.setattr("dalt_backends.hardware.gpu_fault", lambda rank: "The driver is too old.")
    short = bench.take()
    assert (short.code, "cannot use this machine's GPU" in short.err) == (0, True)
    monkeypatch.setattr(panel, "least_cpu_seconds", lambda gflop, n_cores: 3_000)
    long = bench.take("--overwrite")
    assert (long.code, "The driver is too old." in long.err) == (1, True)
    assert bench.take("--overwrite", "--device", "cpu").code == 0


def test_the_time_left_does_not_count_loading(capsys, monkeypatch):
    seconds = 0
    with progress_bars() as progress:
        monkeypatch.setattr(progress.bars, "get_time", lambda: seconds)
        advance = progress("model", 80)
        for wait in (100, 10):
            seconds += wait
            advance(8)
    assert capsys.readouterr().err == "model: 16 of 80, 80 s left\n"
