"""Filling the template. The page has no script, and its policy forbids every request."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.choices import Metric
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.base.pages import render_page
from dalt_eval.report import listening, methods, tables
from dalt_eval.report.agreement import agreement
from dalt_eval.report.comparison import Comparison, compare
from dalt_eval.report.findings import findings
from dalt_eval.scores.breakdown import PRIOR_TRIALS
from dalt_eval.scores.comparable import Systems
from dalt_eval.scores.phonetics import FEATURES
from dalt_eval.stats.bootstrap import MIN_PAIRS

TEMPLATE = Path(__file__).with_name("templates") / "report.html.jinja"
MAX_WORST = 100
PROFILES = {
    "feature": "Features",
    "talker": "Talkers",
    "gender": "Talker gender",
    "test_type": "Place in the word",
}


@dataclass(frozen=True)
class Page:
    n_recordings: int
    unplayable: tuple[str, ...]  # why some trials have no audio


@forgiving
def write_report(
    systems: Comparison | Systems,
    path: Path | str = "report.html",
    *,
    title: str | None = None,
    n_worst: int = 5,
    audio: bool = True,
    **options: Any,
) -> Page:
    """Write the page of a comparison, or of what `compare` makes of the systems and `options`."""
    if n_worst not in range(MAX_WORST + 1):
        raise DaltError(f"`n_worst` must be from 0 to {MAX_WORST}, not {n_worst!r}.")
    if Path(path).suffix.lower() == ".db":
        raise DaltError(f"Will not write the page over {path}, which names a store.")
    if isinstance(systems, Comparison) and options:
        raise DaltError(f"This comparison is made already. Give {', '.join(options)} to `compare`.")
    found = systems if isinstance(systems, Comparison) else compare(systems, **options)
    worst = listening.worst_trials(found, n_worst, audio) if n_worst else {}
    profiles = {level: name for level, name in PROFILES.items() if level in found.divided_levels}
    html = render_page(
        TEMPLATE,
        **_figures(found, profiles),
        comparison=found,
        title=title or _title(found.names),
        models=short_names([model.name for model in found.results[0].run.plan.models]),
        is_ratio=found.metric == Metric.LOG_LIKELIHOOD_RATIO,
        findings=findings(found),
        profiles=profiles,
        groups={level: list(tables.by_group(found, level)) for level in [*profiles, "confusions"]},
        worst=worst,
        n_failures=dict(zip(found.names, found.overall["n_unanswered"], strict=True)),
        agreement=agreement(found),
        features=FEATURES,
        methods=methods,
        tables=tables,
        breakable=_breakable,
        min_pairs=MIN_PAIRS,
        prior_trials=PRIOR_TRIALS,
    )
    write_text(Path(path), html)
    recordings = {h.wav for trials in worst.values() for t in trials for h in t.hearings if h.wav}
    return Page(len(recordings), tuple(listening.unplayable(worst)))


def _title(names: list[str]) -> str:
    subject = " and ".join(names) if len(names) <= 2 else f"{len(names)} systems"
    return f"Intelligibility of {subject}"


def _figures(found: Comparison, profiles: dict[str, str]) -> dict[str, Any]:
    # Matplotlib takes half a second to import, which a comparison without figures is spared.
    from dalt_eval.plots.inline import inline, svg_with_text
    from dalt_eval.plots.report import looks
    from dalt_eval.scores import figures

    shown = {"scores", "human", *found.joined, *profiles, "confusions", "calibration"}
    drawings = {name: draw for name, draw in figures.available(found).items() if name in shown}
    return {
        "figures": {name: svg_with_text(draw()) for name, draw in drawings.items()},
        "inline": inline,
        "colours": {name: look["color"] for name, look in looks(found.names).items()},
        "human": list(figures.beside_the_study(found).itertuples()),
        "n_worst_confusions": len(figures.worst_confusions(found)),
    }


def _breakable(name: str) -> Markup:
    """A browser would otherwise break `a_long_name` in the middle of a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/])", name))
