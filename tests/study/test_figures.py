from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from pytest import approx

from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import ModelUse, Plan
from dalt_eval.answers.store import open_store
from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.base.errors import DaltError
from dalt_eval.base.settings import Settings
from dalt_eval.plots import style
from dalt_eval.plots.correlation import qq_figure, scatter_figure
from dalt_eval.plots.listeners import listener_figures
from dalt_eval.scores.study_lines import published_points
from dalt_eval.study.listeners import listener_tables
from dalt_eval.study.reading import read_listening
from scripts import draw_figures
from simulators import plain_study as plain
from simulators.study import write_rows

IMG = Path(__file__).parents[2] / "img"
TWO = PUBLISHED[3:5]


def write_store(path, answers):
    """A run with these (vote, log-odds) of each model, a word pair for each trial."""
    words = [f"word{index}" for index in range(len(next(iter(answers.values()))))]
    trials = pd.DataFrame({"recording": words, "target": words, "audio_digest": words})
    trials = trials.assign(alternative="other", feature="voicing", status="ok", carrier="")
    trials = trials.assign(location="initial", talker="", file_path="", masking_snr_db=35.0)
    spellings = {word: (word,) for word in [*words, "other"]}
    models = tuple(ModelUse(name, "whisper", "0", "float32", False, spellings) for name in answers)
    plan = Plan(path.stem, "simulated", "simulated", len(words), Settings.parse(), trials, models)
    with open_store(path, create=True) as store:
        for name, asked in plan.questions.items():
            store.save(name, {q.key: Answer(*a) for q, a in zip(asked, answers[name], strict=True)})
        store.save_plan(plan)
    return path


def test_the_scatter_plot_shows_the_points_the_line_and_the_identity():
    points = published_points(Level.FEATURE)
    (axes,) = scatter_figure(points, Metric.SOFT_VOTING).axes
    drawn = np.concatenate([collection.get_offsets() for collection in axes.collections])
    np.testing.assert_allclose(drawn, points[["asr", "human"]])
    lines = {line.get_label(): np.polyfit(*line.get_data(), 1) for line in axes.lines}
    assert lines == {"Fitted line": approx([0.8175, 0.1766], abs=5e-5), "Identity": approx([1, 0])}
    assert len(scatter_figure(points, Metric.LOG_LIKELIHOOD_RATIO).axes[0].lines) == 1


def test_the_qq_plot_pairs_sorted_residuals_with_normal_quantiles():
    x, y = qq_figure(pd.Series([0.2, -0.3, 0.1])).axes[0].lines[0].get_data()
    assert (x, list(y)) == (approx([-0.8694, 0, 0.8694], abs=1e-4), [-0.3, 0.1, 0.2])


@pytest.mark.parametrize(
    ("suffix", "start"), [(".png", b"\x89PNG"), (".pdf", b"%PDF"), (".SVG", b"<?xml")]
)
def test_figures_repeat_exactly_and_keep_names_as_text(tmp_path, suffix, start):
    points = published_points(Level.ALL).replace({"clean": r"$\oops{$", "B4_nac": "_mine"})
    settings, contents = dict(mpl.rcParams.copy()), set()
    for _ in range(2):
        figure = scatter_figure(points, Metric.SOFT_VOTING, "$x^$")
        style.save(figure, tmp_path / f"a{suffix}")
        contents |= {file.read_bytes() for file in tmp_path.iterdir()}
    assert [content[: len(start)] for content in contents] == [start]
    assert {r"$\oops{$", "_mine"} <= {text.get_text() for text in figure.legends[0].texts}
    assert dict(mpl.rcParams.copy()) == settings
    with pytest.raises(DaltError, match=r"\.png, \.pdf or \.svg"):
        style.save(figure, tmp_path / "a.gif")


def test_every_listener_figure_is_drawn_with_the_numbers_of_its_table(study_folder):
    tables = listener_tables(read_listening(study_folder, behaviour=True).ratings)
    figures = dict(listener_figures(tables))
    assert len(figures) == 11
    rates = 100 * tables["errors_by_condition_and_feature"].set_index(["condition", "feature"])
    for name, order in (("condition_and_feature", -1), ("feature_and_condition", 1)):
        (axes,) = figures[f"errors_by_{name}"].axes
        drawn = {
            (bars.get_label(), tick.get_text())[::order]: bar.get_width()
            for bars in axes.containers
            for tick, bar in zip(axes.get_yticklabels(), bars, strict=True)
        }
        assert drawn == approx(rates["error_rate"].to_dict())


@pytest.mark.parametrize(
    ("arguments", "n_figures", "n_tables"),
    [
        (["correlate", "--models", *TWO], 2, 1),
        (["calibration", "--models", *TWO, "--carrier-phrase", "with"], 2, 1),
        (["listeners"], 11, 10),
    ],
)
def test_commands_write_their_figures_with_their_tables(
    dalt, small, tmp_path, arguments, n_figures, n_tables
):
    options = (
        "--study",
        small.write_databases(tmp_path),
        "--output-folder",
        "o",
        "--format",
        "SVG",
    )
    assert dalt(*arguments, *options).code == 0
    suffixes = sorted(file.suffix for file in (tmp_path / "o").iterdir())
    assert suffixes == [".csv"] * n_tables + [".svg"] * n_figures


@pytest.mark.filterwarnings("error")
def test_listeners_shows_what_it_can_of_a_bare_test(dalt, small, tmp_path):
    """One listener who never errs, one synthetic talker, and no record of time or replays."""
    items = plain.grouped(plain.kept_ratings(small), ["present_word"]).values()
    rows = [{column: item[0][column] for column in plain.ITEM} for item in items]
    rows = [row | {"talker": "tts", "answer": row["present_word"]} for row in rows]
    outcome = dalt("listeners", "--ratings", write_rows(tmp_path / "own.csv", rows), "--format=svg")
    assert outcome.code == 0
    assert outcome.out.count("Errors by") == 4
    assert not any(word in outcome.out for word in ("gender", "Agreement", "Replays", " nan"))


def test_calibration_of_ones_own_run(dalt, tmp_path):
    odds = np.log([3, 3, 3, 19]).tolist()  # confidences of 0.75 and 0.95
    answers = {
        "me/sure": [(1, 99.0)] * 3 + [(-1, 99.0), (0, 0.0)],
        "me/unsure": [*zip([1, 1, -1, 1], odds, strict=True), (0, 0.0)],
    }
    outcome = dalt("calibration", write_store(tmp_path / "mine.db", answers), "--csv", "out.csv")
    table = pd.read_csv("out.csv", index_col="model")
    unsure = (3 * (0.75 - 2 / 3) + 0.05) / 4
    pooled = (3 * (0.75 - 2 / 3) + 4.95 - 4) / 8
    assert table["ece"].to_dict() == approx(
        {"me/sure": 0.25, "me/unsure": unsure, "pooled": pooled}
    )
    assert "Left out 2 answers that counted as chance" in outcome.err
    assert (tmp_path / "data/analysis/mine_calibration_by_model_without.png").exists()


def test_the_rhyme_table_keeps_every_answer_of_its_stores(tmp_path):
    given = [(1, 2.5), (-1, 0.00001), (0, 0.0), (1, 0.0), (-1, 7.0), *[(1, 1.0)] * 4]
    stores = [write_store(tmp_path / f"{name}.db", {"a/m": given}) for name in ("clean", "other")]
    draw_figures.table_from_stores(stores).to_csv(tmp_path / "t.csv", index=False)
    answers = draw_figures.to_answers(pd.read_csv(tmp_path / "t.csv"))
    np.testing.assert_allclose(answers[["vote", "log_odds"]], given * 2, atol=1e-4)
    assert draw_figures.hard_voting(answers, "model")["value"].tolist() == approx([4 / 9] * 2)
    with pytest.raises(DaltError, match="differently named"):
        draw_figures.table_from_stores([stores[0], stores[0]])


def test_figures_draws_the_studys_plots_offline(dalt, tmp_path):
    assert dalt("figures", "--output-folder", "o", "--format", "svg").code == 0
    assert len(list(tmp_path.glob("o/*.svg"))) == 8
    assert "R = 0.992" in (tmp_path / "o/hard_voting_all.svg").read_text()


@pytest.mark.extended
def test_the_script_redraws_what_is_committed(tmp_path):
    draw_figures.draw_all(tmp_path)
    drawn = {file.name: imread(file) for file in tmp_path.iterdir()}
    committed = [
        f
        for start in ("published_", "hard_voting_", "ensembles", "rhyme_", "ear_")
        for f in IMG.glob(f"{start}*")
    ]
    assert {file.name for file in committed} == set(drawn)
    for file in committed:  # a moved point or a changed digit alters more pixels than this
        is_other = np.abs(imread(file) - drawn[file.name]).max(axis=-1) > 0.25
        assert is_other.sum() < 20, f"Run scripts/draw_figures.py: {file.name} is out of date."
