"""From a run's answers to its scores, their intervals and the human estimate."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dalt_eval import __version__
from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import Run
from dalt_eval.base.arguments import forgiving
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.choices import Level, Metric, Missing
from dalt_eval.base.errors import counted
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.estimate import Estimator, estimator_for
from dalt_eval.scores.mapping import HumanMapping, read_mapping
from dalt_eval.stats import bootstrap, voting
from dalt_eval.stats.intervals import Interval, with_interval
from dalt_eval.trials import design
from dalt_eval.trials.columns import ABSENT, Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHORT_REVISION = 8
APPROXIMATE = "Approximate: Whisper answered on the fast path (--fast)."


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    run: Run
    metric: Metric
    estimates: pd.DataFrame  # as <name>_estimates.csv; the overall row comes first
    mapping: HumanMapping | None  # the one that was applied
    own_mapping: HumanMapping | None  # the one that was asked for
    signature: str
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        overall = self.estimates.iloc[0]
        line = f"{self.name}: {with_interval(*overall[['ASR_score', 'ASR_low', 'ASR_high']])}"
        line += f" ({self.metric} of {counted(len(self.run.plan.models), 'model')})"
        human = overall[["estimated_human_intelligibility", "estimate_low", "estimate_high"]]
        line += f"; human estimate {with_interval(*human)}" if pd.notna(human.iloc[0]) else ""
        return "\n".join([line, *self.notes])

    @property
    def name(self) -> str:
        return self.run.plan.name

    @property
    def score(self) -> float:
        return float(self.estimates["ASR_score"].iloc[0])

    @property
    def model_scores(self) -> pd.Series:
        answers = self.run.answers
        alone = answers.assign(item=answers.index)  # each as if it were the only model
        scores = voting.scores(alone, self.metric, ["model"])
        return scores[[model.name for model in self.run.plan.models]]

    def plot(self, figure: str = "scores", path: Path | str | None = None) -> "Figure":
        """A figure of the report by its name, also saved if `path` ends in .pdf, .svg or .png."""
        from dalt_eval.scores.figures import draw

        return draw(Breakdown.of([self]), figure, path)


@forgiving
def summarise(
    run: Run,
    metric: Metric | str = Metric.HARD_VOTING,
    mapping: HumanMapping | Path | str | None = None,
) -> Result:
    """Without a mapping of one's own, the study's lines for these models are tried."""
    own = read_mapping(Path(mapping)) if isinstance(mapping, Path | str) else mapping
    metric = Metric(metric)
    estimator, line = estimator_for(run.plan, metric, own), signature(run.plan, metric)
    estimates = pd.DataFrame(_rows(run, metric, estimator))
    estimates = estimates.assign(approximate=is_approximate(run.plan), signature=line)
    notes = (*remarks(run), estimator.note)
    return Result(run, metric, estimates, estimator.mapping, own, line, notes)


def is_approximate(plan: Plan) -> bool:
    return any(model.is_approximate for model in plan.models)


def coverage(plan: Plan) -> dict[str, int]:
    """Trials, by what became of their recording."""
    counts = plan.trials["status"].value_counts()
    return {"trials": len(plan.trials)} | {str(s): int(counts.get(s, 0)) for s in Status}


def signature(plan: Plan, metric: Metric) -> str:
    """One line that says how a score was made, to quote beside it."""
    settings, n_trials = plan.settings, len(plan.trials)
    n_absent = int(plan.trials["status"].isin(ABSENT).sum())
    models = ",".join(f"{Path(m.name).name}@{m.revision[:SHORT_REVISION]}" for m in plan.models)
    fields = {
        "dalt-eval": __version__,
        "design": f"{plan.design}#{design.digest(plan.trials)}",
        "trials": n_trials if n_trials == plan.n_whole else f"{n_trials}-of-{plan.n_whole}",
        "missing": f"{n_absent}-{settings.missing}" if n_absent else None,
        "language": settings.language,
        "models": models,
        "rule": settings.scoring,
        "metric": metric,
        "level": "keep" if settings.level_dbfs is None else f"{settings.level_dbfs:g}dBFS",
        "carrier": settings.carrier.replace(" ", "_") or None,
        "dtype": "+".join(sorted({model.dtype for model in plan.models})),
        "method": "+".join(sorted({str(model.method) for model in plan.models})),
        "fast": "approximate" if is_approximate(plan) else None,
    }
    return "|".join(f"{name}:{value}" for name, value in fields.items() if value is not None)


def _rows(run: Run, metric: Metric, estimator: Estimator) -> Iterator[dict[str, Any]]:
    answers = run.answers.assign(all="all", test_type=run.answers["location"])
    for level in Level:
        for name, totals in voting.pair_totals(answers, metric, answers[level]).items():
            group, score = answers[answers[level] == name], bootstrap.score(totals)
            estimate, note = _estimate(estimator, level, score, group, metric)
            yield {
                "system": run.plan.name,
                "level": str(level),
                "test_type": name if level == "test_type" else "all",
                "feature": name if level == "feature" else "all",
                "n_trials": group["item"].nunique(),
                "ASR_hard_voting": group["vote"].mean(),
                "estimated_human_intelligibility": estimate.value,
                "metric": str(metric),
                "ASR_score": score.value,
                "ASR_low": score.low,
                "ASR_high": score.high,
                "estimate_low": estimate.low,
                "estimate_high": estimate.high,
                "estimate_note": note,
                "n_pairs": len(totals),
                "n_heard": group["item"][group["status"] == Status.OK].nunique(),
            }


def _estimate(
    estimator: Estimator, level: Level, score: Interval, answers: pd.DataFrame, metric: Metric
) -> tuple[Interval, str]:
    """Only trials with sound go through the line, which would credit the rest its intercept."""
    is_heard = answers["status"] == Status.OK
    weights = voting.terms(answers, metric)["denominator"]
    share = weights[is_heard].sum() / weights.sum() or 1
    estimate, note = estimator.estimate(level, Interval(*(end / share for end in score)))
    return Interval(*(end * is_heard.mean() for end in estimate)), note


def remarks(run: Run) -> Iterator[str]:
    plan, trials, counts = run.plan, run.plan.trials, coverage(run.plan)
    yield from plan.notes
    fate = "skipped" if plan.settings.missing == Missing.SKIP else "counted as chance"
    parts = [f"Coverage: {counts[Status.OK]:,} of {counted(len(trials), 'trial')} heard"]
    parts += [f"{counts[status]:,} {status}, {fate}" for status in ABSENT if counts[status]]
    if counts[Status.SILENT]:
        parts.append(f"{counts[Status.SILENT]:,} empty or silent, counted as chance")
    yield "; ".join(parts) + "."
    if len(trials) < plan.n_whole:
        yield f"This is a subset: {len(trials):,} of the design's {plan.n_whole:,} trials."
    heard = run.answers[run.answers["status"] == Status.OK]
    if undecided := int((heard["vote"] == 0).sum()):
        yield f"{counted(undecided, 'answer')} counted as chance: too short for a model, or a tie."
    narrow = trials[trials["source_rate"].between(1, SAMPLE_RATE - 1)].drop_duplicates("recording")
    if len(narrow):
        yield (
            f"{counted(len(narrow), 'recording')} came at under 16 kHz (down to "
            f"{narrow['source_rate'].min():,} Hz), which by itself blurs consonants."
        )
    if is_approximate(plan):
        yield APPROXIMATE
