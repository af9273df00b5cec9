"""The report as one HTML page. It has no script, and its security policy forbids every request."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Metric
from dalt_eval.base.ensembles import short_names
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.base.pages import render_page
from dalt_eval.report import methods, tables
from dalt_eval.report.agreement import agreement
from dalt_eval.report.comparison import Comparison, compare
from dalt_eval.report.findings import findings
from dalt_eval.report.worst_trials import unplayable, worst_trials
from dalt_eval.scores.loading import Systems
from dalt_eval.scores.phonetics import FEATURES
from dalt_eval.scores.published_systems import CREDIT
from dalt_eval.scores.tallies import PRIOR_TRIALS
from dalt_eval.stats.bootstrap import MIN_PAIRS

TEMPLATE = Path(__file__).with_name("templates") / "report.html.jinja"
MAX_WORST = 100
# A table in the report has at most as many columns of systems as a sheet of A4 holds.
SYSTEMS_A_TABLE = 6
# The report has a section of scores by feature, by talker, by gender and by the consonant's place
# in the word.
PROFILES = {
    "feature": "Features",
    "talker": "Talkers",
    "gender": "Talker gender",
    "test_type": "Place in the word",
}


@dataclass(frozen=True)
class WrittenReport:
    """What audio a report's page holds, and what it lacks."""

    n_recordings: int
    # `unplayable` has sentences on recordings that were deleted or changed after they were scored.
    unplayable: tuple[str, ...]
    # `played` names the systems whose recordings the report holds.
    played: tuple[str, ...]
    # `withheld` names the systems whose recordings were left out, as they may be private original
    # voices.
    withheld: tuple[str, ...]


@user_facing
def write_report(
    systems: Comparison | Systems,
    path: Path | str = "report.html",
    *,
    title: str | None = None,
    n_worst: int = 5,
    audio: bool = True,
    originals: bool = False,
    **options: Any,
) -> WrittenReport:
    """Write an HTML report of a comparison, or of systems to compare with the given options.

    The page plays each system's `n_worst` worst trials, unless `audio` is false. It holds original
    voices only if they are a public corpus's, or if `originals` is true.
    """
    if n_worst not in range(MAX_WORST + 1):
        raise DaltError(f"`n_worst` must be from 0 to {MAX_WORST}, not {n_worst!r}.")
    if Path(path).suffix.lower() == ".db":
        raise DaltError(f"Will not write the page over {path}, which names a store.")
    if isinstance(systems, Comparison) and options:
        raise DaltError(f"This comparison is made already. Give {', '.join(options)} to `compare`.")
    found = systems if isinstance(systems, Comparison) else compare(systems, **options)
    worst = worst_trials(found, n_worst, audio, originals) if n_worst else {}
    versions = [one for trials in worst.values() for trial in trials for one in trial.versions]
    played = [one for one in versions if one.wav]
    withheld = [one for one in versions if one.is_private and not originals]
    profiles = {level: name for level, name in PROFILES.items() if level in found.divided_levels}
    levels = [*profiles, "confusions", "model"]
    html = render_page(
        TEMPLATE,
        **_figures(found, profiles),
        comparison=found,
        title=title or _title(found.names),
        models=short_names(found.models),
        is_ratio=found.metric == Metric.LOG_LIKELIHOOD_RATIO,
        findings=findings(found),
        profiles=profiles,
        groups={level: list(tables.by_group(found, level)) for level in levels},
        overall={row.system: row for row in found.overall.itertuples()},
        ordered_names=_in_pairs(found),
        column_groups=_column_groups(found),
        published_credit=CREDIT,
        worst=worst,
        has_audio=bool(played),
        holds_private_voices=any(one.is_private for one in played),
        withholds_originals=bool(withheld),
        agreement=agreement(found),
        features=FEATURES,
        methods=methods,
        tables=tables,
        breakable=_breakable,
        unbroken_contrasts=_unbroken_contrasts,
        min_pairs=MIN_PAIRS,
        prior_trials=PRIOR_TRIALS,
    )
    write_text(Path(path), html)
    return WrittenReport(
        n_recordings=len({one.wav for one in played}),
        unplayable=tuple(unplayable(versions)),
        played=tuple(dict.fromkeys(one.system for one in played)),
        withheld=tuple(dict.fromkeys(one.system for one in withheld)),
    )


def _in_pairs(found: Comparison) -> list[str]:
    """The systems' names, with each baseline followed by the systems that are compared with it."""
    return [name for baseline, others in found.pairings.items() for name in (baseline, *others)]


def _column_groups(found: Comparison) -> list[list[int]]:
    """Split the systems over tables that fit a sheet, each with the baselines of its systems.

    A table is a list of places in `found.names`.
    """
    groups: list[list[str]] = [[]]
    for baseline, others in found.pairings.items():
        for batch in list(itertools.batched(others, SYSTEMS_A_TABLE - 1)) or [()]:
            if len(groups[-1]) + 1 + len(batch) > SYSTEMS_A_TABLE:
                groups.append([])
            groups[-1] += [baseline, *batch]
    return [[found.names.index(name) for name in group] for group in groups]


def _title(names: list[str]) -> str:
    subject = " and ".join(names) if len(names) <= 2 else f"{len(names)} systems"
    return f"Intelligibility of {subject}"


def _figures(found: Comparison, profiles: dict[str, str]) -> dict[str, Any]:
    """Draw the report's figures as SVG, and choose each system's colour in the page."""
    # Matplotlib is imported late, so that importing the API does not take half a second longer.
    from dalt_eval.plots.inline import inline, svg_with_text
    from dalt_eval.scores import figures

    available = figures.available(found)
    beside_listeners = "baselines" if "baselines" in available else "human"
    shown = {"curves", "scores", beside_listeners, "confusions", "calibration"}
    shown.update(found.joined, profiles)
    drawings = {name: draw for name, draw in available.items() if name in shown}
    return {
        "figures": {name: svg_with_text(draw()) for name, draw in drawings.items()},
        "inline": inline,
        "colours": {name: look["color"] for name, look in figures.system_looks(found).items()},
        "n_worst_confusions": len(figures.worst_confusions(found)),
    }


def _breakable(name: str) -> Markup:
    """Let a browser break `a_long_name` after `_` or `/`, rather than in the middle of a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/])", name))


def _unbroken_contrasts(text: str) -> Markup:
    """Mark up each contrast in a text, such as "k → t", so that no line breaks inside it."""
    return Markup(re.sub(r"\S+ → \S+", r'<span class="contrast">\g<0></span>', escape(text)))
