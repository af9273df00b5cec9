"""The result of `take-the-test` on a terminal."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dalt_eval.answers.runs import Effort
from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import attributed, counted
from dalt_eval.cli.printing import remark, say, say_verbatim, show
from dalt_eval.report.sweep import Sweep
from dalt_eval.scores.exports import to_json
from dalt_eval.scores.result import Result, is_approximate
from dalt_eval.stats.bootstrap import MIN_PAIRS
from dalt_eval.stats.intervals import with_intervals

ESTIMATE = ["estimated_human_intelligibility", "estimate_low", "estimate_high"]
OWN_SYSTEM = """
To test your own system:
  uv run dalt fetch corpus
  uv run take-the-test --name mine --models lean --command 'my-anonymizer {input} {output}'
or, if you have its output already:
  uv run take-the-test --name mine --models lean --audio-folder path/to/output"""


def print_results(results: Sequence[Result], as_json: bool, sweep: Sweep | None = None) -> None:
    """One system, the demo's two side by side, or a sweep's one under another."""
    for result in results:
        remark(f"{result.name}: {describe_effort(result.run.effort)}")
    if as_json:
        documents = ",\n".join(map(to_json, results))
        say_verbatim(
            documents
            if len(results) == 1 and not sweep
            else f"[\n{textwrap.indent(documents, '  ')}\n]"
        )
        return
    first = results[0]
    plan, metric = first.run.plan, first.metric
    subject = f"Sweep over {sweep.setting}" if sweep else " and ".join(r.name for r in results)
    title = f"{subject}: {metric}"
    title += f" of {counted(len(plan.models), 'model')}, language {plan.settings.language}"
    show(
        _values(sweep) if sweep else _groups(results),
        title=f"\n{title}{' (approximate)' * is_approximate(plan)}",
    )
    if len(plan.models) > 1 and not sweep:
        show(pd.DataFrame({r.name: r.model_scores for r in results}).reset_index())
    if metric != Metric.LOG_LIKELIHOOD_RATIO:
        say("0 is chance and 1 is all correct; 0.80 is 90% correct.")
    say(
        f"Brackets: 95% intervals over word pairs, for these talkers; none under {MIN_PAIRS} pairs."
    )
    for note in attributed({result.name: result.notes for result in results}):
        say(note)
    say(f"Signature: {first.signature}")


def print_saved(results: Sequence[Result], folder: Path) -> None:
    for result in results:
        remark(f"Saved: {folder / result.name}.db, _estimates.csv and _answers.csv")


def describe_effort(effort: Effort) -> str:
    reused = f"reused {counted(effort.n_reused, 'stored answer')}, computed {effort.n_new:,}"
    if not effort.n_new:
        return f"{reused}."
    return f"{reused} in {effort.scoring_seconds:.1f} s (loading: {effort.loading_seconds:.1f} s)."


def _values(sweep: Sweep) -> pd.DataFrame:
    rows = sweep.table
    table = pd.DataFrame({sweep.setting: sweep.values})
    table["ASR score"] = with_intervals(rows[["score", "low", "high"]], sign=" ")
    if any(result.mapping for result in sweep.results):
        table["human estimate"] = with_intervals(rows[ESTIMATE])
    return table


def _groups(results: Sequence[Result]) -> pd.DataFrame:
    first = results[0].estimates
    group = first["test_type"].where(first["level"] == "test_type", first["feature"])
    table = pd.DataFrame({"group": group, "trials": first["n_trials"]})
    for result in results:
        rows = result.estimates
        heading = "ASR score" if len(results) == 1 else result.name
        table[heading] = with_intervals(rows[["ASR_score", "ASR_low", "ASR_high"]], sign=" ")
        if result.mapping:
            estimate = with_intervals(rows[ESTIMATE])
            table["human estimate"] = (estimate + " " + rows["estimate_note"]).str.strip()
    return table
