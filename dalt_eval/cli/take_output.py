"""Printing the result of `take-the-test`."""

import errno
import textwrap
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Effort
from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import attributed, counted
from dalt_eval.base.files import CannotWrite
from dalt_eval.cli.printing import remark, say, say_verbatim, show
from dalt_eval.report.sweep import Sweep
from dalt_eval.scores.exports import to_json, write_tables
from dalt_eval.scores.groups import ESTIMATE
from dalt_eval.scores.result import Result, is_approximate
from dalt_eval.stats.bootstrap import MIN_PAIRS
from dalt_eval.stats.intervals import with_intervals


def print_results(results: Sequence[Result], as_json: bool, series: str = "") -> None:
    """Print one system, the demo's systems side by side, or a series' one under another."""
    first = results[0]
    plan = first.run.plan
    for result in results:
        remark(f"{result.name}: {describe_effort(result.run.effort)}")
    if as_json:
        documents = ",\n".join(to_json(result) for result in results)
        is_list = len(results) > 1 or bool(series)
        say_verbatim(f"[\n{textwrap.indent(documents, '  ')}\n]" if is_list else documents)
        return

    if series and plan.condition.setting:
        subject = f"Sweep over {plan.condition.setting}"
    else:
        subject = series or " and ".join(result.name for result in results)
    if plan.condition.noise:
        subject += f" in noise ({plan.condition.noise})"
    title = f"\n{subject}: {first.metric} of {counted(len(plan.models), 'model')}"
    title += f", language {plan.settings.language}"
    if is_approximate(plan):
        title += " (approximate)"
    show(Sweep.of(results).readable() if series else _groups(results), title=title)
    if len(plan.models) > 1 and not series:
        show(pd.DataFrame({result.name: result.model_scores for result in results}).reset_index())

    if first.metric != Metric.LOG_LIKELIHOOD_RATIO:
        say("0 is chance and 1 is all correct; 0.80 is 90% correct.")
    say(
        f"Brackets: 95% intervals over word pairs, for these talkers; none under {MIN_PAIRS} pairs."
    )
    for note in attributed({result.name: result.notes for result in results}):
        say(note)
    of_first = f" of {first.name}" if len({result.signature for result in results}) > 1 else ""
    say_verbatim(f"Signature{of_first}: {first.signature}")


def print_saved(results: Sequence[Result], folder: Path, series: str = "") -> None:
    if series:
        remark(f"Saved: {folder / series}_sweep.csv and .pdf, and each system's store and tables")
        return
    for result in results:
        remark(f"Saved: {folder / result.name}.db, _estimates.csv and _answers.csv")


def rewrite_tables(result: Result, folder: Path) -> None:
    """Write the tables of a stored run again, unless its folder is read-only."""
    try:
        write_tables(result, folder)
    except CannotWrite as error:
        if getattr(error.__cause__, "errno", None) not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        remark(f"{folder} is read-only, so its tables are left as they were.")
    else:
        print_saved([result], folder)


def describe_effort(effort: Effort) -> str:
    reused = f"reused {counted(effort.n_reused, 'stored answer')}, computed {effort.n_new:,}"
    if not effort.n_new:
        return f"{reused}."
    return f"{reused} in {effort.scoring_seconds:.1f} s (loading: {effort.loading_seconds:.1f} s)."


def _groups(results: Sequence[Result]) -> pd.DataFrame:
    """A row for all trials, for each position of the consonant, and for each feature."""
    first = results[0].estimates
    group = first["test_type"].where(first["level"] == "test_type", first["feature"])
    table = pd.DataFrame({"group": group, "trials": first["n_trials"]})
    for result in results:
        rows = result.estimates
        heading = "ASR score" if len(results) == 1 else result.name
        table[heading] = with_intervals(rows[["ASR_score", "ASR_low", "ASR_high"]], sign=" ")
        if result.estimate_source:
            heading = "human estimate" if len(results) == 1 else f"{result.name}, human estimate"
            table[heading] = (
                with_intervals(rows[ESTIMATE]) + " " + rows["estimate_note"]
            ).str.strip()
    return table
