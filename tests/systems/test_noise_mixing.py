"""`--noise` and `--snr`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal

from dalt_eval.api import DaltError, load_run, sweep, take_the_test
from dalt_eval.resources import RHYME_AUDIO
from simulators.stand_ins import noise, write_clip

COPY = "cp {input} {output}"


def write_tones(bench, rate=16_000, amplitude=0.05):
    """Half a second of tone between silences, so that the level of the active speech is known."""
    tone = np.pad(amplitude * np.sin(np.arange(rate // 2) * 2 * np.pi * 500 / rate), rate // 2)
    for path in bench.files:
        write_clip(path, tone, rate)
    return soundfile.read(bench.files[0])[0]


def heard(bench, name):
    return [soundfile.read(bench.results / f"{name}_audio" / path.name)[0] for path in bench.files]


@pytest.mark.parametrize("kind", ["white", "speech", "BABBLE", "hum.wav"])
def test_the_snr_is_that_of_the_active_speech(bench, kind):
    write_clip(Path("hum.wav"), noise(0, 30_000), 22_050)
    clean = write_tones(bench)
    documents = bench.json("--noise", kind, "--snr", "-6,12")
    assert [document["system"] for document in documents] == ["system--6dB", "system-12dB"]
    for snr_db in (-6, 12):
        added = [noisy - clean for noisy in heard(bench, f"system-{snr_db}dB")]
        measured = 10 * np.log10(0.05**2 / 2 / np.var(added, axis=1))
        np.testing.assert_allclose(measured, snr_db, atol=0.25)
        assert len({noisy.tobytes() for noisy in added}) == 24
    condition = load_run(bench.results / "system-12dB.db").plan.condition
    assert (condition.series, condition.snr_db) == ("system", 12)
    assert condition.noise.startswith(kind.lower())
    assert len(bench.table("sweep")) == 2


def test_the_snr_holds_below_8_khz_at_any_rate_and_nothing_is_clipped(bench):
    clean = write_tones(bench, 48_000, amplitude=0.9)
    bench.json("--noise", "white", "--snr", "0")
    noisy = heard(bench, "system-0dB")[0]
    gain = noisy @ clean / (clean @ clean)
    in_band = signal.resample_poly(noisy - gain * clean, 1, 3)
    assert 10 * np.log10((0.9 * gain) ** 2 / 2 / in_band.var()) == pytest.approx(0, abs=0.5)
    assert (np.abs(noisy) > 0.999).sum() <= 2


def test_speech_shaped_noise_has_the_spectrum_of_speech(bench):
    clean = write_tones(bench)
    bench.json("--noise", "speech", "--snr", "0")
    added = np.concatenate([noisy - clean for noisy in heard(bench, "system-0dB")])
    words = np.concatenate([soundfile.read(p)[0] for p in sorted(RHYME_AUDIO.glob("*.flac"))[::7]])
    spectra = [10 * np.log10(signal.welch(x, nperseg=32)[1][1:14]) for x in (added, words)]
    assert np.std(spectra[0] - spectra[1]) < 2 < np.std(spectra[1]) / 3


def test_every_system_gets_the_same_noise(bench):
    options = ["--noise", "babble", "--snr", "0,6"]
    bench.json("--name", "plain", *options)
    bench.json("--name", "copy", "--command", COPY, *options)
    given = {"design": bench.design, "noise": "babble", "snr": 6, "subset": bench.files[5:9]}
    by_function = take_the_test(
        bench.audio, bench.model, system=lambda x: x, sample_rate=16_000, **given
    )
    in_memory = take_the_test(bench.audio, bench.model, **given)
    plain, copy = (load_run(bench.results / f"{n}-6dB.db").plan.trials for n in ("plain", "copy"))
    assert plain["audio_digest"].equals(copy["audio_digest"])
    for result in (by_function, in_memory):
        assert set(result.run.plan.trials["audio_digest"]) < set(plain["audio_digest"])
    assert set(plain["input_path"]) == set(map(str, bench.files))


def test_a_sweep_and_snrs_work_together(bench):
    command = [
        "--name",
        "s",
        "--command",
        "sh -c 'cp $1 $2' {n} {input} {output}",
        "--sweep",
        "n=a,b",
    ]
    outcome = bench.take(*command, "--noise", "white", "--snr", "0,6", "--json")
    names = [document["system"] for document in json.loads(outcome.out)]
    assert names == ["s-a-0dB", "s-a-6dB", "s-b-0dB", "s-b-6dB"]
    assert bench.table("sweep", "s")["snr_db"].tolist() == [0, 6, 0, 6]
    curve = sweep(
        bench.audio, bench.model, design=bench.design, noise="white", snr=np.array([0, 6])
    )
    assert curve.table["score"].tolist() == pytest.approx(
        bench.table("sweep", "s")["score"][:2].tolist()
    )
    with pytest.raises(DaltError, match="use `sweep`"):
        take_the_test(bench.audio, bench.model, design=bench.design, noise="white", snr=[0, 6])


def test_an_unnamed_system_in_another_noise_does_not_replace_the_first(bench):
    assert bench.take("--noise", "white", "--snr", "0").code == 0
    assert bench.take("--noise", "white", "--snr", "0").code == 0
    assert "Give this system a name" in bench.take("--noise", "babble", "--snr", "0").err
    assert "white" in pd.read_csv(bench.results / "system-0dB_estimates.csv")["signature"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--noise white", "needs the SNRs"),
        ("--snr 0", "needs a --noise"),
        ("--noise pink --snr 0", "white, speech, babble or a file"),
        ("--noise white --snr loud", "not 'loud'"),
        ("--noise white --snr nan", "not 'nan'"),
        ("--noise white --snr 0,-0.0", "only once"),
        ("--noise design.csv --snr 0", "not readable as audio"),
        ("--noise click.wav --snr 0", "too short"),
        ("--noise silence.wav --snr 0", "silent stretch"),
        ("--noise white --snr 0 --skip-asr", "does not go with"),
    ],
)
def test_bad_noise_gets_a_message(bench, options, message):
    write_clip(Path("click.wav"), noise(0, 100))
    write_clip(Path("silence.wav"), np.zeros(20_000))
    outcome = bench.take(*options.split())
    assert (outcome.code, message in outcome.err) == (1, True), outcome.err
