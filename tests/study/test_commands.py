"""The commands on a simulated study of the real size, against `plain_study`."""

import statistics
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from dalt_eval.base import places
from dalt_eval.base.ensembles import PUBLISHED
from simulators import plain_study as plain
from simulators.study import write_rows

TWO = PUBLISHED[3:5]


@pytest.fixture
def table(dalt, study_folder):
    """What a command writes with --csv."""

    def run(*arguments):
        outcome = dalt(*arguments, "--study", study_folder, "--csv", "out.csv")
        assert outcome.code == 0, outcome.err
        return pd.read_csv("out.csv")

    return run


def test_the_simulation_has_the_real_size_and_its_traps(simulated):
    listeners = Counter(map(len, plain.item_scores(simulated)))
    assert (set(listeners), listeners.total(), len(simulated.asr)) == ({8, 9}, 2006, 24)
    assert len(plain.kept_ratings(simulated)) < len(simulated.human["ratingsession"])
    rows = plain.model_rows(simulated, PUBLISHED, "both")
    assert {row["is_correct"] for row in rows if row["probability_generated_text"] == 1} == {0, 1}


@pytest.mark.parametrize(
    ("models", "metric", "carrier", "by"),
    [
        (PUBLISHED, "HARD_VOTING", "without", ["condition"]),
        (PUBLISHED, "SOFT_VOTING", "both", ["condition", "test_type", "feature"]),
        (PUBLISHED[-3:], "LOG_LIKELIHOOD_RATIO", "both", ["condition", "feature"]),
        (TWO, "SOFT_VOTING", "with", sorted(plain.ITEM, key="condition".__ne__)),
    ],
)
def test_correlate(table, simulated, models, metric, carrier, by):
    settings = ("--metric", metric.lower(), "--carrier-phrase", carrier, "--no-figures")
    ours = table("correlate", "--models", *models, "--merge", *by, *settings).iloc[0]

    asr = plain.asr_scores(simulated, models, metric, carrier, by)
    x, y = (np.array([*scores.values()]) for scores in (asr, plain.human_scores(simulated, by)))
    line = stats.linregress(x, y)
    residuals = y - line.slope * x - line.intercept
    spread = stats.pearsonr(x, residuals**2)
    expected = {
        "n": len(x),
        "r": line.rvalue,
        "r2": line.rvalue**2,
        "slope": line.slope,
        "intercept": line.intercept,
        "rmse_identity": plain.rms(y - x),
        "rmse_fit": plain.rms(residuals),
        "rmse_left_out": plain.left_out_rmse(list(zip([key[0] for key in asr], x, y, strict=True))),
        "breusch_pagan_lm": len(x) * spread.statistic**2,
        "breusch_pagan_p": stats.chi2.sf(len(x) * spread.statistic**2, 1),
        "breusch_pagan_f_p": spread.pvalue,
        "shapiro_w": stats.shapiro(residuals).statistic,
        "shapiro_p": stats.shapiro(residuals).pvalue,
    }
    assert dict(ours) == approx(expected, rel=1e-5)
    assert not places.DATA.exists()


@pytest.mark.parametrize(
    ("arguments", "a", "b"),
    [
        (["metrics"], ("HARD_VOTING", "without"), ("SOFT_VOTING", "without")),
        (
            [
                "metrics",
                "--metrics",
                "log_likelihood_ratio",
                "hard_voting",
                "--carrier-phrase=with",
            ],
            ("LOG_LIKELIHOOD_RATIO", "with"),
            ("HARD_VOTING", "with"),
        ),
        (["carrier-phrase"], ("HARD_VOTING", "without"), ("HARD_VOTING", "with")),
        (
            ["carrier-phrase", "--carrier-phrases", "both", "without", "--metric", "SOFT_VOTING"],
            ("SOFT_VOTING", "both"),
            ("SOFT_VOTING", "without"),
        ),
    ],
)
def test_steiger(table, simulated, arguments, a, b):
    ours = table("steiger", *arguments, "--models", *PUBLISHED[-4:]).iloc[0]
    human = plain.human_scores(simulated, plain.ITEM)
    first, second = (plain.asr_scores(simulated, PUBLISHED[-4:], *s, plain.ITEM) for s in (a, b))
    t, p = plain.williams(*(list(scores.values()) for scores in (human, first, second)))
    assert (ours["n"], ours["t"], ours["p"]) == approx((2006, t, p), rel=1e-5)


def test_split_half(table, simulated):
    ours = table("split-half", "--n-iterations", 2000).iloc[0]
    splits = plain.split_halves(plain.item_scores(simulated), 150)
    assert ours["reliability"] == approx(statistics.fmean(splits), abs=0.003)
    assert (ours["low"], ours["high"]) == approx(np.quantile(splits, [0.025, 0.975]), abs=0.007)


def test_calibration(table, simulated):
    ours = table("calibration", "--no-figures").set_index(["carrier_phrase", "model"])
    assert len(ours) == 3 * 13
    for (carrier, model), row in ours.iterrows():
        rows = plain.model_rows(simulated, PUBLISHED if model == "pooled" else [model], carrier)
        assert (row["n"], row["ece"]) == approx((len(rows), plain.ece(rows)), abs=1e-6)


def test_listeners(table, simulated):
    ours = dict(list(table("listeners", "--no-figures").groupby("table")))
    gender = {"f": "female", "m": "male"}
    rows = [r | {"gender": gender.get(r["talker"][0])} for r in plain.kept_ratings(simulated)]
    for by in (
        ["condition"],
        ["condition", "feature"],
        ["condition", "test_type"],
        ["condition", "gender"],
        ["feature", "gender"],
    ):
        groups = plain.grouped([row for row in rows if all(row[column] for column in by)], by)
        rates = [statistics.fmean(plain.sign(r) < 0 for r in group) for group in groups.values()]
        assert ours[f"errors_by_{'_and_'.join(by)}"]["error_rate"].tolist() == approx(rates)

    contrast = ours["errors_by_condition_and_consonants"].query("consonants == 'h/f'")
    hit_or_fit = [plain.sign(row) for row in rows if row["present_word"] in ("hit", "fit")]
    assert contrast[["n_answers", "n_errors"]].sum().tolist() == [
        len(hit_or_fit),
        hit_or_fit.count(-1),
    ]

    for index, group in enumerate(plain.grouped(rows, ["condition"]).values()):
        items = [
            [plain.sign(r) for r in item] for item in plain.grouped(group, plain.ITEM).values()
        ]
        dissent = Counter(min(item.count(1), item.count(-1), 3) for item in items)
        levels = ours["agreement_by_condition"].iloc[index][
            ["unanimous", "high", "moderate", "low"]
        ]
        assert levels.tolist() == approx([dissent[n] / len(items) for n in range(4)])
        replays = ours["replays_by_condition"].iloc[index]["replays_per_trial"]
        assert replays == approx(statistics.fmean(row["replay_count"] for row in group))

    items = plain.grouped(rows, plain.ITEM).values()
    variance = [statistics.pvariance(map(plain.sign, item)) for item in items]
    seconds = [statistics.fmean(float(r["completion_time"][6:]) for r in item) for item in items]
    replays = [statistics.fmean(r["replay_count"] for r in item) for item in items]
    expected = [statistics.correlation(variance, other) for other in (seconds, replays)]
    assert ours["variance_correlations"]["r"].tolist() == approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["correlate", "--merge", "test_type", "--models", *TWO], "at least 3 points, and has 2"),
        (["correlate", "--models", "someone/else"], "no answers of"),
        (["steiger", "metrics", "--metrics", "hard_voting"], "takes two values"),
        (["steiger", "metrics", "--metrics", "hard_voting", "hard_voting"], "identical"),
        (["steiger", "metrics", "--models", TWO[0]], "identical"),  # one vote is its own weight
        (["split-half", "--ratings-per-item", "10"], "most answers to one item are 9"),
        (["calibration", "a.db"], "takes no --study"),
        (["correlate", "--database", "absent.db"], "no store absent.db"),
    ],
)
def test_a_request_that_has_no_answer_gets_a_message(dalt, small, tmp_path, arguments, message):
    outcome = dalt(*arguments, "--study", small.write_databases(tmp_path))
    assert (outcome.code, outcome.out) == (1, "")
    assert message in outcome.err


def test_without_condition_the_left_out_error_is_empty_and_explained(dalt, small, tmp_path):
    options = ("--study", small.write_databases(tmp_path), "--models", *TWO, "--no-figures")
    outcome = dalt("correlate", "--merge", "gender", "feature", *options)
    assert outcome.code == 0 and "nan" not in outcome.out.casefold()
    assert "Leaving a condition out needs" in outcome.err


def test_the_study_is_fetched_once_and_only_when_none_is_named(dalt, small, monkeypatch):
    fetched = []

    def stand_in(folder, progress):
        fetched.append(small.write_databases(folder))

    monkeypatch.setattr("dalt_eval.sources.study.fetch_study", stand_in)
    own = write_rows(
        places.DATA / "own.csv",
        [row | {"trap_question_passed": 1} for row in plain.kept_ratings(small)],
    )
    assert dalt("split-half", "--ratings", own).code == 0
    assert "not a folder" in dalt("split-half", "--study", "absent").err
    assert "dalt fetch study" in dalt("split-half", "--study", ".").err
    assert fetched == []
    assert [dalt("steiger", "metrics", "--models", *TWO).code for _ in range(2)] == [0, 0]
    assert fetched == [places.STUDY]


def test_the_statistics_load_neither_torch_nor_matplotlib(study_folder, tmp_path):
    script = """
import contextlib, sys
from dalt_eval.cli.main import dalt
for command in sys.argv[2:]:
    with contextlib.suppress(SystemExit):
        dalt([*command.split(), "--study", sys.argv[1]])
print(sorted({"torch", "matplotlib", "statsmodels"} & set(sys.modules)))
"""
    drawing = [f"{name} --no-figures" for name in ("correlate", "calibration", "listeners")]
    commands = [*drawing, "steiger metrics", "split-half", "fit-mapping", "check-study"]
    arguments = [sys.executable, "-c", script, study_folder, *commands]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert done.stdout.splitlines()[-1] == "['statsmodels']"
