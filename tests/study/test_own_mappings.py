"""`fit-mapping` for a model outside the twelve, and for stores with listeners of one's own."""

import re
import shlex
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from dalt_eval.api import summarise
from dalt_eval.base.choices import Level
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.scores.mapping import MIN_SNR_DB, read_mapping
from dalt_eval.sources import study
from dalt_eval.study.layout import CLEAN_AUDIO, table_name
from dalt_eval.study.reading import read_answers
from simulators import plain_study as plain
from simulators.hosts import serving
from simulators.stand_ins import noise, write_clip, write_empty_model
from simulators.stores import dalt_trials, simulate

SKILLS = {"clean": 4.0, "codec": 3.0, "hiss": 2.0, "babble": 1.0}
NO_TALKERS = dalt_trials().assign(talker="")


@pytest.fixture
def hosted(small, tmp_path, monkeypatch):
    """A simulated study on a loopback server, with noise for its audio."""
    databases = small.write_databases(tmp_path / "hosted").glob("*.db")
    items, audio = pd.DataFrame(small.asr[table_name(PUBLISHED[3], False)]), {}
    folders = items["condition"].replace({"clean": CLEAN_AUDIO})
    items["audio_path"] = "data/audio/samples/" + folders + "/" + items["hash"] + ".wav"
    for number, path in enumerate(items["audio_path"]):
        audio[path] = write_clip(tmp_path / "hosted/a.wav", noise(number)).read_bytes()
    with serving() as hosts:
        files = {f"data/{path.name}": path.read_bytes() for path in databases}
        hosts.add_commit(study.RESULTS_REPOSITORY, study.RESULTS_COMMIT, files)
        lists = {"data/samples/all.csv": items.to_csv().encode()}
        hosts.add_commit(study.ITEMS_REPOSITORY, "0" * 40, audio | lists)
        for name, value in hosts.environment.items():
            monkeypatch.setenv(name, value)
        yield hosts


def test_one_command_fetches_answers_and_fits_any_model(dalt, fake, hosted, small, tmp_path):
    model = str(write_empty_model(tmp_path / "model"))
    assert dalt("fit-mapping", "--models", tmp_path).code == 1
    assert not hosted.asked()

    outcome = dalt("fit-mapping", "--models", model, PUBLISHED[3], "--output", "m.json")
    assert "twelve_rmse" in outcome.out and "--mapping m.json" in outcome.out
    assert fake.n_heard == 120
    assert dalt("run-eval", "--models", model).code == 0
    assert fake.n_heard == 120

    votes = read_answers(Path("data/study/run_eval.db")).table
    own = votes.groupby(votes["item"].str.split(" | ", regex=False).str[1])["vote"].mean()
    theirs = plain.asr_scores(small, PUBLISHED[3:4], "HARD_VOTING", "without", ["condition"])
    human = plain.human_scores(small, ["condition"])
    x = [(own[key[0].casefold()] + theirs[key]) / 2 for key in human]
    mapping = read_mapping(Path("m.json"))
    line = mapping.lines[Level.ALL]
    assert (line.slope, line.intercept) == approx(
        statistics.linear_regression(x, [*human.values()])
    )
    assert (mapping.holds_for.snr_db, mapping.holds_for.fast) == (MIN_SNR_DB, False)

    options = ("--models", model, "--scoring", "posterior", "--fast")
    outcome = dalt("fit-mapping", *options, "--output", "m.json")
    assert shlex.join(options) in outcome.out
    assert read_mapping(Path("m.json")).holds_for.fast


@pytest.fixture
def tested(dalt):
    """Four simulated systems without talkers, and one listener's answers to a third of each."""
    runs, rows, generator = {}, [], np.random.default_rng(0)
    for name, skill in SKILLS.items():
        trials = NO_TALKERS.assign(masking_snr_db=6.0 if name == "babble" else 40.0)
        system = simulate(name, skill, trials=trials, fast=True)
        system.save(Path(f"{name}.db"))
        runs[name], heard = system.run, trials.sample(384, random_state=generator)
        is_right = generator.random(len(heard)) < 0.7 + 0.07 * skill
        answer = heard["target"].where(is_right, heard["alternative"])
        rows.append(heard.assign(condition=name, answer=answer))
    names = {"target": "present_word", "alternative": "absent_word", "location": "test_type"}
    ratings = pd.concat(rows).rename(columns=names)
    ratings.to_csv("ratings.csv")
    return runs, ratings


OWN = ("--ratings", "ratings.csv", "--database", *(f"{name}.db" for name in SKILLS))


def test_stores_join_listeners_by_system_and_recording(dalt, tested):
    runs, ratings = tested
    x, y = [], []
    for name, heard in ratings.groupby("condition"):
        answers = runs[name].answers
        is_heard = answers["item"].isin(heard["recording"] + " " + heard["absent_word"])
        x.append(answers["vote"][is_heard].mean())
        y.append(2 * (heard["answer"] == heard["present_word"]).mean() - 1)
    slope, intercept = statistics.linear_regression(x, y)

    assert (
        dalt("correlate", *OWN, "--merge", "condition", "--no-figures", "--csv", "c.csv").code == 0
    )
    assert pd.read_csv("c.csv").loc[0, "slope"] == approx(slope)
    fitted = dalt("fit-mapping", *OWN[:3], *SKILLS, "--output", "own.json")
    assert fitted.code == 0
    error = read_mapping(Path("own.json")).lines[Level.ALL].left_out_rmse
    assert f"off by about {error:.2f}" in fitted.out
    assert summarise(runs["babble"]).mapping is None
    result = summarise(runs["babble"], mapping="own.json")
    estimate = result.estimates.loc[0, "estimated_human_intelligibility"]
    assert estimate == approx(slope * result.score + intercept)
    assert result.mapping.holds_for.fast and "wider" not in result.notes[-1]
    assert f"fitted on ASR scores of {min(x):.2f} to {max(x):.2f}" in result.notes[-1]

    noisier = simulate("worse", trials=dalt_trials().assign(masking_snr_db=0.0)).run
    assert "at least 5 dB above the noise" in summarise(noisier, mapping="own.json").notes[-1]
    exact = summarise(simulate("exact").run, mapping="own.json")
    assert "wider interval" in exact.notes[-1]


@pytest.mark.parametrize(
    ("spoil", "arguments", "message"),
    [
        (lambda: simulate("hiss").save(Path("hiss.db")), OWN, "--fast differs: .* off for hiss"),
        (
            lambda: simulate("hiss", fast=True, method=1).save(Path("hiss.db")),
            OWN,
            "method differs: .* 1 for hiss",
        ),
        (
            lambda: simulate("hiss", fast=True, dtype="bfloat16").save(Path("hiss.db")),
            OWN,
            "--dtype differs: .* bfloat16 for hiss",
        ),
        (
            lambda: simulate("hiss", fast=True, revision="f" * 40).save(Path("hiss.db")),
            OWN,
            "hiss has models that another system lacks: .*@ffffffff",
        ),
        (
            lambda: simulate("hiss", fast=True, trials=NO_TALKERS[12:]).save(Path("hiss.db")),
            OWN,
            "hiss has other word pairs",
        ),
        (
            lambda: simulate("hiss", fast=True, level_dbfs="keep").save(Path("hiss.db")),
            OWN,
            "--level differs: .* keep for hiss",
        ),
        (lambda: simulate("x").save(Path("Clean.db")), (*OWN, "Clean.db"), "name of its own"),
        (
            lambda: simulate("clean", -4.0, trials=NO_TALKERS, fast=True).save(Path("clean.db")),
            OWN,
            "backwards",
        ),
        (lambda: None, OWN[2:], "Give your listeners' --ratings"),
        (lambda: None, (*OWN, "--language", "de"), "language en, not de"),
        (lambda: None, (*OWN, "--fast"), "Stored answers have theirs"),
        (
            lambda: (
                pd.read_csv("ratings.csv")
                .drop(columns="recording")
                .assign(talker="unknown")
                .to_csv("ratings.csv")
            ),
            OWN,
            "Add the column `recording`",
        ),
    ],
)
def test_what_cannot_be_joined_is_refused(dalt, tested, spoil, arguments, message):
    spoil()
    outcome = dalt("fit-mapping", *arguments)
    assert outcome.code == 1 and re.search(message, outcome.err), outcome.err
