"""Redraw the manual's figures in img/, all from real data.

    python -m scripts.draw_figures
    python -m scripts.draw_figures --stores data/take_the_test/{clean,mcadams}.db

The figures of the rhyme set are drawn from `rhyme_answers.csv`, which holds real answers of the
`small` ensemble. `--stores` first replaces that file by the answers of these runs.
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dalt_eval.answers.runs import load_run
from dalt_eval.base.choices import CarrierPhrase, Level, Metric
from dalt_eval.base.ensembles import ENSEMBLES, KNOWN_MODELS, PUBLISHED, short_names
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_csv
from dalt_eval.plots import style
from dalt_eval.plots.reliability import by_model_figure
from dalt_eval.plots.report import dot_figure, looks
from dalt_eval.scores.study_lines import left_out_rmses
from dalt_eval.stats import bootstrap, voting
from dalt_eval.study.confidence import calibrate
from dalt_eval.study.figures import published_figures

IMG = Path(__file__).parents[1] / "img"
RHYME_ANSWERS = Path(__file__).with_name("rhyme_answers.csv")
LISTENER_CONDITIONS = Path(__file__).parents[1] / "benchmarks/listeners/conditions.csv"
LABELS = ["system", "feature", "pair"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stores", nargs="+", type=Path, help="new runs on the rhyme set")
    stores = parser.parse_args().stores
    if stores:
        write_csv(RHYME_ANSWERS, table_from_stores(stores))
    draw_all(IMG)


def draw_all(folder: Path) -> None:
    figures = dict(published_figures())
    figures["ensembles"] = cost_figure(all_ensembles())
    figures["ear_against_listeners"] = listeners_figure(pd.read_csv(LISTENER_CONDITIONS))
    figures.update(rhyme_figures(pd.read_csv(RHYME_ANSWERS)))
    for name, figure in figures.items():
        style.save(figure, folder / f"{name}.png")


def all_ensembles() -> pd.DataFrame:
    """Every choice among the study's twelve models, with its cost and its errors."""
    sizes = range(1, len(PUBLISHED) + 1)
    choices = [chosen for size in sizes for chosen in itertools.combinations(PUBLISHED, size)]
    names = {frozenset(ENSEMBLES[name]): name for name in ("published", "lean")}
    return pd.DataFrame(
        {
            "name": [names.get(frozenset(chosen), "") for chosen in choices],
            "cost": [sum(KNOWN_MODELS[m].gflop_per_trial for m in chosen) for chosen in choices],
            "Overall": left_out_rmses(choices, Level.ALL),
            "By feature": left_out_rmses(choices, Level.FEATURE),
        }
    )


@style.styled
def cost_figure(ensembles: pd.DataFrame) -> Figure:
    """A panel for each column of errors, against `cost`. Ensembles with a `name` are marked."""
    errors = ensembles.columns.drop(["name", "cost"])
    figure = style.new_figure(style.PAGE_INCHES, 3.0)
    for axes, error in zip(figure.subplots(1, len(errors)), errors, strict=True):
        others = f"Each of {len(ensembles):,} choices among the study's models"
        axes.scatter(ensembles["cost"], ensembles[error], 4, style.SKY, linewidths=0, label=others)
        named = ensembles[ensembles["name"] != ""].groupby("name")
        for (name, row), colour, mark in zip(named, (style.RED, style.BLACK), "Ds", strict=True):
            axes.scatter(row["cost"], row[error], 30, colour, marker=mark, label=str(name))
        axes.set(xscale="log", xlabel="GFLOP a trial", title=error, ylim=(0, None))
        axes.set_xticks([100, 1_000, 10_000], ["100", "1,000", "10,000"])
    figure.axes[0].set_ylabel("RMSE, with a condition left out")
    style.legend_below(figure, axes)
    return figure


@style.styled
def listeners_figure(conditions: pd.DataFrame) -> Figure:
    """The estimate of `ear` against listeners, from the table of `benchmarks.listeners`."""
    figure = style.new_figure(style.PAGE_INCHES, 4.2)
    axes = figure.subplots()
    axes.axline((1, 1), slope=1, color=style.BLACK, linewidth=0.6)
    estimated = conditions.dropna(subset="estimate")
    kinds = estimated["kind"].unique()
    for kind, colour, mark in zip(kinds, style.COLOURS, style.MARKERS, strict=False):
        rows = estimated[estimated["kind"] == kind]
        reach = [rows["estimate"] - rows["estimate_low"], rows["estimate_high"] - rows["estimate"]]
        axes.errorbar(
            rows["listeners"], rows["estimate"], reach, fmt="none", ecolor=colour, alpha=0.35
        )
        axes.scatter(rows["listeners"], rows["estimate"], 26, colour, marker=mark, label=kind)
    n_without = len(conditions) - len(estimated)
    axes.set(
        xlabel="Listeners' published score",
        ylabel="Estimate of ear (95% interval)",
        title=f"Each kind of condition left out of the fit. In {n_without} others, no estimate",
    )
    style.legend_below(figure, axes)
    return figure


def rhyme_figures(table: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """Scores by model and by feature, and reliability diagrams, from `table_from_stores`."""
    answers = to_answers(table.set_axis(short_names(table.columns), axis=1))
    title = f"Rhyme set, {len(table) // table['system'].nunique():,} trials"
    x_label = f"{title}. Hard voting (95% interval, from {bootstrap.MIN_PAIRS} pairs up)"
    series = looks(table["system"].unique())
    with_ensemble = pd.concat([answers, answers.assign(model="ensemble")], ignore_index=True)
    for by, rows in (("model", with_ensemble), ("feature", answers)):
        labels = {name: name for name in rows[by]}
        yield f"rhyme_by_{by}", dot_figure(hard_voting(rows, by), labels, series, x_label)
    bins = []
    for system, rows in answers.assign(carrier_phrase=CarrierPhrase.WITHOUT).groupby("system"):
        own = calibrate(rows).bins
        bins.append(own.assign(model=f"{system}: " + own["model"]))
    yield "rhyme_calibration", by_model_figure(pd.concat(bins), title)


def table_from_stores(stores: Sequence[Path]) -> pd.DataFrame:
    """A row for each system and trial, and a column for each model.

    A cell holds the answer's log-odds, negative if it was wrong, and is empty if there was none.
    """
    tables = []
    for store in stores:
        run = load_run(store)
        answers = run.answers.assign(system=run.plan.name)
        signed = np.copysign(answers["log_odds"].round(4), answers["vote"])
        answers["signed"] = signed.mask(answers["vote"] == 0)
        tables.append(answers.pivot(index=[*LABELS, "item"], columns="model", values="signed"))
    table = pd.concat(tables)
    shape = (len(tables[0]), len(table.columns))
    if table.index.has_duplicates or any(own.shape != shape for own in tables):
        raise DaltError("The stores should be differently named runs of one ensemble and design.")
    return table.droplevel("item").reset_index()


def to_answers(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a `table_from_stores` into the table of answers that `stats.voting` reads."""
    answers = table.reset_index(names="item").melt(["item", *LABELS], var_name="model")
    signed = answers.pop("value")
    vote = np.copysign(1, signed).mask(signed.isna(), 0)
    return answers.assign(vote=vote, log_odds=signed.abs().fillna(0))


def hard_voting(answers: pd.DataFrame, by: str) -> pd.DataFrame:
    """Each system's score for each value of the column `by`, in the columns of `dot_figure`."""
    rows = []
    for system, own in answers.groupby("system"):
        terms = voting.terms(own, Metric.HARD_VOTING)
        pairs = terms.groupby([own[by].rename("row"), own["feature"], own["pair"]]).sum()
        for name, totals in pairs.groupby("row"):
            rows.append({"row": name, "series": system} | bootstrap.score(totals)._asdict())
    return pd.DataFrame(rows)


if __name__ == "__main__":
    main()
