"""Filling the template. The page has no script, and its policy forbids every request."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.ticker import MaxNLocator

from dalt_eval import __version__
from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import counted
from dalt_eval.base.files import write_text
from dalt_eval.plots import style
from dalt_eval.plots.reliability import calibration_panel
from dalt_eval.report import diagnosis, listening, methods, tables
from dalt_eval.report.comparison import Comparison, compare
from dalt_eval.scores.comparable import Systems
from dalt_eval.scores.study_lines import published_points
from dalt_eval.stats.bootstrap import MIN_PAIRS

COLOURS = [colour for colour in style.COLOURS if colour not in (style.YELLOW, style.BLACK)]
CONDITIONS = {
    "clean": "Original speech",
    "TTS_Qwen": "Text to speech (Qwen)",
    "B2_mcadams": "B2: McAdams",
    "B3_sttts": "B3: speech to text to speech",
    "B4_nac": "B4: neural audio codec",
    "B5_asr_bn": "B5: ASR bottleneck",
}


@dataclass(frozen=True)
class Page:
    n_recordings: int
    unplayable: tuple[str, ...]  # why some trials have no audio


@dataclass(frozen=True)
class Axis:
    """The scale of a chart that the browser draws, so that it fits any width."""

    ticks: list[float]

    @classmethod
    def spanning(cls, values: Iterable[float], n_steps: int = 5) -> "Axis":
        known = pd.Series(list(values), dtype=float).dropna()
        low, high = known.min(), known.max()
        locator = MaxNLocator(n_steps, steps=[1, 2, 2.5, 5, 10])
        return cls([round(t, 6) + 0.0 for t in locator.tick_values(min(low, high - 0.1), high)])

    def at(self, value: float) -> str:
        return f"{(value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2%}"


def write_report(
    systems: Comparison | Systems,
    path: Path | str = "report.html",
    *,
    title: str | None = None,
    n_worst: int = 5,
    audio: bool = True,
) -> Page:
    """Write the page of a comparison, or of whatever `compare` takes."""
    comparison = systems if isinstance(systems, Comparison) else compare(systems)
    worst = listening.worst_trials(comparison, max(n_worst, 0), audio)
    bins = diagnosis.calibration(comparison)
    models = [model.name for model in comparison.results[0].run.plan.models]
    html = _template().render(
        _scores(comparison),
        comparison=comparison,
        title=title or _title(comparison.names),
        colours={name: COLOURS[i % len(COLOURS)] for i, name in enumerate(comparison.names)},
        models=short_names(models),
        confusions=diagnosis.confusions(comparison),
        agreement=diagnosis.agreement(comparison),
        calibration={n: style.render(calibration_panel(b, 0.5), ".svg") for n, b in bins.items()},
        worst=worst if n_worst > 0 else {},
        methods=methods.paragraph(comparison),
        uses_corpus=methods.uses_corpus(comparison),
    )
    write_text(Path(path), html)
    recordings = {h.wav for trials in worst.values() for t in trials for h in t.hearings if h.wav}
    return Page(len(recordings), tuple(listening.unplayable(worst)))


def _title(names: list[str]) -> str:
    subject = " and ".join(names) if len(names) <= 2 else f"{len(names)} systems"
    return f"Intelligibility of {subject}"


def _scores(comparison: Comparison) -> dict[str, Any]:
    table, overall = comparison.table, comparison.overall
    is_ratio = comparison.metric == Metric.LOG_LIKELIHOOD_RATIO

    def axis(rows: pd.DataFrame, n_steps: int) -> Axis:
        ends = rows[["score", "score_low", "score_high"]].to_numpy().ravel()
        return Axis.spanning([*ends, 0 if is_ratio else 1], n_steps)

    levels = {
        level: {group: list(own.itertuples()) for group, own in rows.groupby("group")}
        for level, rows in table.groupby("level")
    }
    charted = table[table["level"].isin(["feature", "test_type", "gender"])]
    features = table.query("level == 'feature' and high < 0").sort_values("difference")
    return {
        "is_ratio": is_ratio,
        "overall": list(overall.itertuples()),
        "overall_axis": axis(overall, 5),
        "levels": levels,
        "examples": comparison.trials.groupby("feature")["pair"].min().to_dict(),
        "group_axis": axis(charted, 4),
        "weakest": {r.system: r for r in features.drop_duplicates("system").itertuples()},
    } | _beside_the_study(comparison)


def _beside_the_study(comparison: Comparison) -> dict[str, Any]:
    """The human estimates, among what the study's listeners scored if it used the same words."""
    columns = {"system": "name", "estimated_human_intelligibility": "value"}
    rows = comparison.overall.rename(columns=columns).dropna(subset="value").assign(is_study=False)
    mapping = next((result.mapping for result in comparison.results if result.mapping), None)
    if not mapping or rows.empty:
        return {"human": []}
    if mapping.holds_for.is_english_dalt:
        study = published_points(Level.ALL).rename(columns={"human": "value"})
        rows = pd.concat(
            [rows, study.assign(name=study["condition"].map(CONDITIONS), is_study=True)]
        )
    return {
        "human": list(rows.sort_values("value", ascending=False).itertuples()),
        "human_axis": Axis.spanning([*rows["value"], *rows["estimate_low"], 1]),
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dalt_eval.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"version": __version__, "min_pairs": MIN_PAIRS, "counted": counted}
    environment.globals |= {"metric_names": tables.METRIC_NAMES, "zip": zip}
    environment.tests |= {"known": pd.notna, "clear": tables.is_clear}
    environment.filters |= {"base64": _base64, "number": _number}
    return environment.get_template("report.html.jinja")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _number(value: float, form: str = ".3f") -> str:
    return "" if pd.isna(value) else format(value, form.replace(".", "z.")).replace("-", "−")
