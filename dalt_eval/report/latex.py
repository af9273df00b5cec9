"""A comparison as a table for a paper.

There are three layouts. Systems along an SNR or a sweep get a column for each value. Otherwise a
few systems get a column each, which fits one column of a paper, and more systems get a row each.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dalt_eval.base.ensembles import PUBLISHED, short_names
from dalt_eval.report import tables
from dalt_eval.scores import series
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.loading import printable
from dalt_eval.scores.published_systems import CREDIT

# How many columns of numbers fit one column of a paper, with and without their intervals.
NARROW_COLUMNS = {True: 3, False: 4}
# A LaTeX table holds at most 8 columns or 16 rows of groups. Further groups go into further tables.
COLUMNS_A_TABLE = 8
ROWS_A_TABLE = 16
# In a LaTeX table, a system's name is wrapped if it has more than 20 letters.
LONG_ROW_NAME = 20
LONG_HEADING = 12
ESCAPES = (
    {c: rf"\{c}" for c in "&%$#_{}"}
    # Braces stop LaTeX from reading a bracket or star as an argument of a line break, and from
    # joining doubled punctuation into a ligature.
    | {c: f"{{{c}}}" for c in "[*-',"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\textasciigrave{}", "é": r"\'{e}"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^\S$", "¶": r"$^\P$"}
)
NEEDS_ESCAPE = re.compile(
    r"""
    [&%$#_{}\\~^<>|"`é†‡§¶]  # These characters need escaping wherever they stand.
    | ^\s*[\[*]              # A leading [ or * would be read as part of the line break before it.
    | ([-',])(?=\1)          # A doubled hyphen, apostrophe or comma would become a ligature.
    """,
    re.VERBOSE,
)
SETUP = [
    r"\centering\footnotesize\setlength{\belowcaptionskip}{4pt}",
    r"\providecommand{\withinterval}[2]"
    r"{\vtop{\halign{\hfil##\hfil\cr\strut#1\cr\scriptsize\strut#2\cr}}}",
    r"\providecommand{\resizebox}[3]{#3}",
]
MIDRULE = r"\midrule"

# A measure is a heading in plain text, with each system's table cell in LaTeX.
type Measure = tuple[str, list[str]]


@dataclass(frozen=True)
class _Tabular:
    # A table's headings and the lines of its body are already written in LaTeX.
    headings: list[str]
    lines: list[str]
    first_column: str = "l"


def label_for(path: Path) -> str:
    """Make a LaTeX label from a file's name and folder, so that two files do not share one."""
    parts = path.with_suffix("").parts
    return ":".join(parts[1:][-2:] if path.is_absolute() else parts)


def escaped_label(label: str) -> str:
    """Write each character that a LaTeX label cannot hold as a plus and its code."""
    return re.sub(r"[^\w:.-]", lambda match: f"+{ord(match[0]):x}", label, flags=re.ASCII)


def to_latex(
    found: Breakdown,
    by: tables.Levels,
    *,
    label: str,
    intervals: bool,
    warnings: Sequence[str],
    comments: Sequence[str],
) -> str:
    """Write a comparison as a LaTeX table, or several if it has many groups of trials.

    The `warnings` go into the caption.
    """
    label = escaped_label(label)
    cells = _Cells(found, intervals)
    if by is None and not found.joined and _has_one_axis(found):
        first, others = _along_an_axis(found, cells), []
    else:
        first, *others = _by_groups(found, by, cells)

    comments = [
        r"Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit.",
        *comments,
    ]
    lines = [f"% {printable(comment).replace('^^', '^ ^')}" for comment in comments]
    tabulars = [first, _published(found)] if len(found.published) else [first]
    lines += _float(tabulars, _caption(found, intervals, warnings), label, intervals)
    for number, tabular in enumerate(others, start=2):
        caption = rf"Table~\ref{{tab:{label}}}, continued."
        lines += _float([tabular], caption, f"{label}/{number}", intervals)
    return "\n".join(lines) + "\n"


class _Cells:
    """Writes the numbers of a comparison's rows as LaTeX, with the best ASR scores in bold.

    No human estimate is bold, since systems are ranked by their ASR scores.
    """

    def __init__(self, found: Breakdown, intervals: bool) -> None:
        self.intervals = intervals
        self.marks = tables.estimate_marks(found)
        # A score is set in bold as the best only among systems that share a baseline.
        rivals = found.table.groupby(["baseline", "level", "group"])["score"]
        self.best = rivals.transform("max").where(rivals.transform("count") > 1)

    def score(self, row: Any, digits: int = 3, *, starred: bool = False) -> str:
        # Scores that print alike share first place.
        is_best = round(row.score, digits) == round(self.best[row.Index], digits)
        mark = "*" if starred and tables.is_significant(row) else ""
        ends = row.score_low, row.score_high
        return self._cell(row.score, ends, f"z.{digits}f", mark, is_best)

    def difference(self, row: Any) -> str:
        if row.system == row.baseline:
            return ""
        mark = "*" if tables.is_significant(row) else ""
        form = f"+z.{tables.digits_to_show(row)}f"
        return self._cell(row.difference, (row.low, row.high), form, mark, is_best=False)

    def estimate(self, row: Any) -> str:
        mark = _text(self.marks.get(row.estimate_note, ""))
        value, ends = row.estimated_human_intelligibility, (row.estimate_low, row.estimate_high)
        if pd.isna(value):
            return f"--{mark}"
        return self._cell(value, ends, "z.3f", mark, is_best=False)

    def _cell(
        self, value: float, ends: tuple[float, float], form: str, mark: str, is_best: bool
    ) -> str:
        if pd.isna(value):
            return mark
        number = rf"$\mathbf{{{value:{form}}}}$" if is_best else f"${value:{form}}$"
        if mark:
            number += rf"\rlap{{{mark}}}"
        if pd.isna(ends[0]) or not self.intervals:
            return number
        low, high = (format(end, form.removeprefix("+")) for end in ends)
        return rf"\withinterval{{{number}}}{{$[{low}, {high}]$}}"


def _caption(found: Breakdown, intervals: bool, warnings: Sequence[str]) -> str:
    """Write the LaTeX table's caption, tersely, since it takes up room in a paper."""
    if set(found.models) == set(PUBLISHED):
        models = "the twelve ASR models of Ménestrel et al. (2026)"
    else:
        noun = "model" if len(found.models) == 1 else "models"
        models = f"the ASR {noun} {', '.join(short_names(found.models))}"
    rules = dict.fromkeys(run.plan.settings.scoring for run in found.runs.values())
    title = f"Intelligibility on {tables.n_trials(found)}"
    noises = {condition.noise for condition in found.conditions.values()} - {""}
    if len(noises) == 1:
        title += f" in {series.noise_name(noises.pop())}"
    if found.is_approximate:
        title += " (approximate)"
    sentences = [
        f"{title}, by {tables.METRIC_NAMES[found.metric]} of {models} under the "
        f"{' or '.join(rules)} scoring rule; 0 is chance."
    ]
    if intervals:
        sentences.append("Brackets: 95% bootstrap intervals over word pairs.")
    if found.baselines:
        sentences.append(
            f"*Significant paired difference {tables.describe_baselines(found)} (95% level, "
            "uncorrected). Bold: best score of the paired systems."
        )
    if found.estimate_sources:
        sentences.append(f"Human estimates: from {' or '.join(found.estimate_sources)}.")
        if found.overall["estimated_human_intelligibility"].isna().any():
            sentences.append("A dash: no estimate can be given.")
    sentences += tables.footnotes(found)
    if len(found.published):
        sentences.append(f"Lower part: {CREDIT[0].lower()}{CREDIT[1:]}.")
    return _text(" ".join([*sentences, *warnings]))


def _has_one_axis(found: Breakdown) -> bool:
    axes = set(series.curve_points(found.conditions)["axis"]) - {""}
    return series.has_curves(found.conditions) and len(axes) == 1


def _along_an_axis(found: Breakdown, cells: _Cells) -> _Tabular:
    """Lay out a table with a row for each system and a column for each SNR or swept value.

    The ASR scores come first, and then the human estimates.
    """
    points = found.rows("all").join(series.curve_points(found.conditions), on="system")
    points["x"] = series.as_axis(points["x"])
    values = list(points["x"].dropna().unique())
    if any(isinstance(value, str) for value in values):
        headings = [_text(value) for value in values]
    else:
        values.sort()
        headings = [f"${value:z.12g}$" for value in values]
    first_column, names = _row_names(list(points["curve"].unique()))

    blocks = {"ASR score": lambda row: cells.score(row, starred=True)}
    if found.estimate_sources:
        blocks["Human estimate"] = cells.estimate
    lines: list[str] = []
    for title, cell in blocks.items():
        if len(blocks) > 1:
            if lines:
                lines.append(MIDRULE)
            lines.append(
                _line([rf"\multicolumn{{{len(values) + 1}}}{{@{{}}l}}{{\emph{{{title}}}}}"])
            )
        for name, (_, curve) in zip(names, points.groupby("curve", sort=False), strict=True):
            rows = list(curve.itertuples())
            # A reference without an SNR or swept value, such as clean speech, spans all the
            # columns.
            if curve["x"].isna().all():
                span = rf"\multicolumn{{{len(values)}}}{{c}}{{\dotfill~{cell(rows[0])}~\dotfill}}"
                lines.append(_line([name, span]))
            else:
                by_value = {row.x: cell(row) for row in rows}
                lines.append(_line([name, *(by_value.get(value, "") for value in values)]))
    axis = next(axis for axis in points["axis"] if axis)
    return _Tabular([_text(axis), *headings], lines, first_column)


def _by_groups(found: Breakdown, by: tables.Levels, cells: _Cells) -> list[_Tabular]:
    """Lay out the overall scores, the scores by group and the user's own columns as tables."""
    rows = list(found.rows("all").itertuples())
    overall: list[Measure] = [("overall", [cells.score(row) for row in rows])]
    if found.baselines:
        overall.append(("difference", [cells.difference(row) for row in rows]))
    if found.estimate_sources:
        overall.append(("human estimate", [cells.estimate(row) for row in rows]))
    groups: list[Measure] = []
    for level in tables.chosen_levels(found, by, ["feature"]):
        for head, own in tables.by_group(found, level):
            scores = [cells.score(row, 2, starred=True) if row else "" for row in own]
            groups.append((head.label if level == "model" else head.group, scores))
    joined: list[Measure] = [
        (heading, [_text(text) for text in texts])
        for heading, texts in tables.own_columns(found).items()
    ]

    max_columns = NARROW_COLUMNS[cells.intervals]
    n_measures = len(overall) + len(groups) + len(joined)
    is_narrow = len(rows) <= max_columns and n_measures > max_columns
    batches = itertools.batched(groups, ROWS_A_TABLE if is_narrow else COLUMNS_A_TABLE)
    first, *others = [list(batch) for batch in batches] or [[]]
    layout = _systems_as_columns if is_narrow else _systems_as_rows
    return [
        layout(found.names, [overall, first, joined]),
        *(layout(found.names, [batch]) for batch in others),
    ]


def _systems_as_columns(names: list[str], blocks: list[list[Measure]]) -> _Tabular:
    lines: list[str] = []
    for block in blocks:
        if lines and block:
            lines.append(MIDRULE)
        lines += [_line([_heading(heading, "t", r"\raggedright"), *own]) for heading, own in block]
    return _Tabular(["", *(_heading(name, "b", r"\centering") for name in names)], lines)


def _systems_as_rows(names: list[str], blocks: list[list[Measure]]) -> _Tabular:
    measures = [measure for block in blocks for measure in block]
    first_column, row_names = _row_names(names)
    lines = [
        _line([name, *(own[index] for _, own in measures)]) for index, name in enumerate(row_names)
    ]
    return _Tabular(["system", *(_text(heading) for heading, _ in measures)], lines, first_column)


def _published(found: Breakdown) -> _Tabular:
    table = tables.published_table(found)
    lines = [_line([_text(cell) for cell in row]) for row in table.to_numpy()]
    return _Tabular(list(table.columns), lines)


def _float(tabulars: Sequence[_Tabular], caption: str, label: str, intervals: bool) -> list[str]:
    n_columns = len(tabulars[0].headings) - 1
    environment = "table" if n_columns <= NARROW_COLUMNS[intervals] else "table*"
    lines = [
        "",
        rf"\begin{{{environment}}}",
        *SETUP,
        rf"\caption{{{caption}}}\label{{tab:{label}}}",
    ]
    lines.append(rf"\setlength{{\tabcolsep}}{{{3 if intervals else 6}pt}}")
    for index, tabular in enumerate(tabulars):
        if index:
            lines.append(r"\par\medskip")
        columns = tabular.first_column + "c" * (len(tabular.headings) - 1)
        lines += [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{columns}}}",
            r"\toprule",
            _line(tabular.headings),
            MIDRULE,
            *tabular.lines,
            r"\bottomrule",
            r"\end{tabular}}",
        ]
    return [*lines, rf"\end{{{environment}}}"]


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _row_names(names: list[str]) -> tuple[str, list[str]]:
    """The LaTeX column type and cells for the systems' names. Long names are wrapped."""
    if max(len(name) for name in names) <= LONG_ROW_NAME:
        return "l", [_text(name) for name in names]
    return "p{11em}", [rf"\raggedright {_breakable(name)}" for name in names]


def _heading(text: str, place: str, alignment: str) -> str:
    """Write a table heading in LaTeX, in a box that wraps it if it is long."""
    if len(text) <= LONG_HEADING:
        return _text(text)
    return rf"\parbox[{place}]{{5.5em}}{{{alignment}\strut {_breakable(text)}\strut}}"


def _breakable(name: str) -> str:
    """Write a name in LaTeX that can wrap after a separator, or else after ten letters."""
    pieces = re.findall(r".{1,10}?[-_/ ]|.{1,10}", name)
    return r"\allowbreak{}".join(_text(piece) for piece in pieces)


def _text(text: str) -> str:
    """Escape text for LaTeX. Characters that are harmless where they stand are left as they are."""
    return NEEDS_ESCAPE.sub(lambda match: ESCAPES[match[0].strip()], printable(text))
