"""One system's result: its scores, its human estimate, its signature and the notes on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from dalt_eval import __version__
from dalt_eval.answers.plan import Plan
from dalt_eval.answers.runs import Run
from dalt_eval.base.arguments import user_facing
from dalt_eval.base.audio import SAMPLE_RATE
from dalt_eval.base.choices import Metric, Missing
from dalt_eval.base.errors import counted
from dalt_eval.scores import groups
from dalt_eval.scores.estimate import Estimator, estimator_for
from dalt_eval.scores.mapping import HumanMapping, read_mapping
from dalt_eval.stats.intervals import with_interval
from dalt_eval.trials import design
from dalt_eval.trials.columns import ABSENT, Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHORT_REVISION = 8  # how many digits of a model's commit are shown
APPROXIMATE = "Approximate: Whisper answered on the fast path (--fast)."


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    run: Run
    metric: Metric
    estimator: Estimator
    own_mapping: HumanMapping | None  # the mapping that the user gave, whether or not it applies
    signature: str
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        row = next(self.estimates.itertuples())
        line = f"{self.name}: {with_interval(row.ASR_score, row.ASR_low, row.ASR_high)}"
        line += f" ({self.metric} of {counted(len(self.run.plan.models), 'model')})"
        human = row.estimated_human_intelligibility
        if pd.notna(human):
            line += f"; human estimate {with_interval(human, row.estimate_low, row.estimate_high)}"
        return "\n".join([line, *self.notes])

    @property
    def name(self) -> str:
        return self.run.plan.name

    @property
    def score(self) -> float:
        return float(self.estimates["ASR_score"].iloc[0])

    @property
    def mapping(self) -> HumanMapping | None:
        """The mapping that gave the human estimate, if one did."""
        return self.estimator.mapping

    @property
    def estimate_source(self) -> str:
        """Whose human estimate this result has; empty if it has none."""
        return self.estimator.source

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The table of `<name>_estimates.csv`: the overall row, then test types and features."""
        trials = self.run.answers.drop_duplicates("item").set_index("item")
        labels = groups.standard_groups(trials)

        def scores_by(metric: Metric) -> pd.DataFrame:
            return groups.score_groups(groups.trial_totals(self.run, metric, labels))

        scores = scores_by(self.metric)
        hard = scores if self.metric == Metric.HARD_VOTING else scores_by(Metric.HARD_VOTING)
        estimates = groups.estimate_groups(self.run, self.metric, self.estimator, scores)
        heard = labels[trials["status"] == Status.OK]
        levels = scores.index.get_level_values("level")
        names = scores.index.get_level_values("group")
        columns = {
            "system": self.name,
            "level": levels,
            "test_type": names.where(levels == "test_type", "all"),
            "feature": names.where(levels == "feature", "all"),
            "n_trials": scores["n_trials"],
            "ASR_hard_voting": hard["score"],
            "estimated_human_intelligibility": estimates["estimated_human_intelligibility"],
            "metric": str(self.metric),
            "ASR_score": scores["score"],
            "ASR_low": scores["score_low"],
            "ASR_high": scores["score_high"],
            "estimate_low": estimates["estimate_low"],
            "estimate_high": estimates["estimate_high"],
            "estimate_note": estimates["estimate_note"],
            "n_pairs": scores["n_pairs"],
            "n_heard": [int((heard[level] == name).sum()) for level, name in scores.index],
            "approximate": is_approximate(self.run.plan),
            "signature": self.signature,
            "estimate_source": self.estimate_source,
        }
        return pd.DataFrame(columns, scores.index).reset_index(drop=True)

    @cached_property
    def model_scores(self) -> pd.Series:
        """Each model's score, as if it were the only one."""
        scores = groups.score_groups(groups.model_totals(self.run, self.metric))["score"]
        names = [model.name for model in self.run.plan.models]
        return scores.loc[groups.MODEL].loc[names].rename_axis("model")

    def plot(self, figure: str = "scores", path: Path | str | None = None) -> "Figure":
        """Draw a figure by its name, and save it if `path` ends in .pdf, .svg or .png."""
        from dalt_eval.scores.breakdown import Breakdown
        from dalt_eval.scores.figures import draw

        return draw(Breakdown.of([self.run], self.metric, [self.estimator]), figure, path)


@user_facing
def summarise(
    run: Run,
    metric: Metric | str = Metric.HARD_VOTING,
    mapping: HumanMapping | Path | str | None = None,
) -> Result:
    """Score a run. The human estimate comes from `mapping`, or else from a built-in one.

    The scores and their intervals are computed when they are first used.
    """
    own_mapping = read_mapping(Path(mapping)) if isinstance(mapping, Path | str) else mapping
    metric = Metric(metric)
    estimator = estimator_for(run, metric, own_mapping)
    return Result(
        run=run,
        metric=metric,
        estimator=estimator,
        own_mapping=own_mapping,
        signature=signature(run.plan, metric),
        notes=(*remarks(run), estimator.note),
    )


def is_approximate(plan: Plan) -> bool:
    return any(model.is_approximate for model in plan.models)


def coverage(plan: Plan) -> dict[str, int]:
    """The number of trials in all, and with each status of their recording."""
    counts = plan.trials["status"].value_counts()
    return {"trials": len(plan.trials)} | {str(s): int(counts.get(s, 0)) for s in Status}


def signature(plan: Plan, metric: Metric) -> str:
    """One line that says how a score was made, to quote beside it."""
    settings, condition, n_trials = plan.settings, plan.condition, len(plan.trials)
    n_absent = int(plan.trials["status"].isin(ABSENT).sum())
    models = ",".join(f"{Path(m.name).name}@{m.revision[:SHORT_REVISION]}" for m in plan.models)
    fields = {
        "dalt-eval": __version__,
        "design": f"{plan.design}#{design.digest(plan.trials)}",
        "trials": n_trials if n_trials == plan.n_whole else f"{n_trials}-of-{plan.n_whole}",
        "missing": f"{n_absent}-{settings.missing}" if n_absent else None,
        "noise": condition.noise.replace(" ", "_") or None,
        "snr": None if condition.snr_db is None else f"{condition.snr_db:zg}dB",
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


def coverage_note(plan: Plan) -> str:
    """A sentence on how many trials the models heard, and what became of the others."""
    counts = coverage(plan)
    fate = "skipped" if plan.settings.missing == Missing.SKIP else "counted as chance"
    parts = [f"Coverage: {counts[Status.OK]:,} of {counted(counts['trials'], 'trial')} heard"]
    parts += [f"{counts[status]:,} {status}, {fate}" for status in ABSENT if counts[status]]
    if counts[Status.SILENT]:
        parts.append(f"{counts[Status.SILENT]:,} empty or silent, counted as chance")
    return "; ".join(parts) + "."


def remarks(run: Run) -> Iterator[str]:
    """The sentences about a run's audio and answers that belong beside its score."""
    plan, trials = run.plan, run.plan.trials
    yield from plan.notes
    yield coverage_note(plan)
    if len(trials) < plan.n_whole:
        yield f"This is a subset: {len(trials):,} of the design's {plan.n_whole:,} trials."
    n_undecided = int(((run.answers["status"] == Status.OK) & (run.answers["vote"] == 0)).sum())
    if n_undecided:
        answers = counted(n_undecided, "answer")
        yield f"{answers} counted as chance: too short for a model, or a tie."
    narrow = trials[trials["source_rate"].between(1, SAMPLE_RATE - 1)].drop_duplicates("recording")
    if len(narrow):
        yield (
            f"{counted(len(narrow), 'recording')} came at under 16 kHz (down to "
            f"{narrow['source_rate'].min():,} Hz), which by itself blurs consonants."
        )
    if is_approximate(plan):
        yield APPROXIMATE
