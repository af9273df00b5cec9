"""A comparison as a paper's table: a row for each system, and a column for each feature."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dalt_eval.report import tables
from dalt_eval.scores.breakdown import ESTIMATES
from dalt_eval.scores.comparable import printable

if TYPE_CHECKING:
    from dalt_eval.report.comparison import Comparison

GROUPS_A_TABLE = 8
LONG_NAME = 20  # letters; longer names wrap
ESCAPES = (
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[*-',"}  # else an argument of \\, or half a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
)
MARKS = (r"$^\dagger$", r"$^\ddagger$", r"$^\S$", r"$^\P$")  # for the notes on human estimates
SETUP = [
    r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\setlength{\belowcaptionskip}{4pt}",
    r"\providecommand{\withinterval}[2]"
    r"{\vtop{\halign{\hfil##\hfil\cr\strut#1\cr\scriptsize\strut#2\cr}}}",
    r"\providecommand{\resizebox}[3]{#3}",
]

type Column = tuple[str, list[str]]  # its heading as text, and its cells as LaTeX


def label_for(path: Path) -> str:
    """The file's name and its folder's, as given, so that two files do not share a label."""
    parts = path.with_suffix("").parts[path.is_absolute() :]
    return ":".join(parts[-2:] if path.is_absolute() else parts)


def to_latex(comparison: "Comparison", by: tables.Levels, label: str) -> str:
    """One float, or more if the groups are many. The notes and the signature are comments."""
    label = re.sub(r"[^\w:.-]", lambda match: f"+{ord(match[0]):x}", label, flags=re.ASCII)
    sentences = [tables.describe(comparison) + ".", *tables.explain(comparison)]
    caption = _text(" ".join([*sentences, *comparison.warnings]))
    marks = dict(zip(sorted(set(comparison.overall["estimate_note"]) - {""}), MARKS, strict=False))
    caption += "".join(f" {mark}The score is {_text(note)}." for note, mark in marks.items())
    comments = [r"Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit."]
    comments += [*comparison.notes, *comparison.signatures]
    lines = [f"% {printable(comment).replace('^^', '^ ^')}" for comment in comments]
    groups = [
        (head.group, [_group_cell(row) for row in rows])
        for level in tables.chosen_levels(comparison, by, ["feature"])
        for head, rows in tables.by_group(comparison, level)
    ]
    first, *others = list(itertools.batched(groups, GROUPS_A_TABLE)) or [()]
    columns = [*_overall(comparison, marks), *first]
    for heading, cells in tables.own_columns(comparison).items():
        columns.append((heading, [_text(cell) for cell in cells]))
    lines += _float(comparison.names, columns, caption, label)
    for number, batch in enumerate(others, start=2):
        continued = rf"Table~\ref{{tab:{label}}}, continued."
        lines += _float(comparison.names, list(batch), continued, f"{label}/{number}")
    return "\n".join(lines) + "\n"


def _overall(comparison: "Comparison", marks: dict[str, str]) -> Iterator[Column]:
    rows = list(comparison.overall.itertuples())
    yield "overall", [_cell(row.score, row.score_low, row.score_high) for row in rows]
    if len(rows) > 1:
        gaps = [_cell(r.difference, r.low, r.high, "+z.3f", _star(r)) for r in rows]
        yield "difference", ["", *gaps[1:]]
    if any(result.mapping for result in comparison.results):
        estimates = comparison.overall[ESTIMATES].to_numpy()
        cells = [_cell(v, low, high, mark=marks.get(note, "")) for v, low, high, note in estimates]
        yield "human estimate", cells


def _float(names: list[str], columns: list[Column], caption: str, label: str) -> list[str]:
    first, cells = "l", [_text(name) for name in names]
    if max(map(len, names)) > LONG_NAME:
        first = "p{11em}"
        pieces = (re.findall(r".{1,10}?[_/ ]|.{1,10}", name) for name in names)
        cells = [r"\raggedright " + r"\allowbreak{}".join(map(_text, own)) for own in pieces]
    headings, bodies = zip(*columns, strict=True)
    return [
        *("", r"\begin{table*}", *SETUP),
        rf"\caption{{{caption}}}\label{{tab:{label}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{first}{'c' * len(columns)}}}",
        r"\toprule",
        " & ".join(["system", *map(_text, headings)]) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in zip(cells, *bodies, strict=True)),
        *(r"\bottomrule", r"\end{tabular}}", r"\end{table*}"),
    ]


def _group_cell(row: Any) -> str:
    if row is None:
        return ""
    return _cell(row.score, row.score_low, row.score_high, "z.2f", _star(row))


def _star(row: Any) -> str:
    return "*" * tables.is_significant(row)


def _cell(value: float, low: float, high: float, form: str = "z.3f", mark: str = "") -> str:
    if pd.isna(value):
        return mark
    number = f"${value:{form}}$" + rf"\rlap{{{mark}}}" * bool(mark)
    bounds = f"$[{low:{form}}, {high:{form}}]$"
    return number if pd.isna(low) else rf"\withinterval{{{number}}}{{{bounds}}}"


def _text(text: str) -> str:
    """Marks that are harmless where they stand are left alone, so that the source reads well."""
    special = r"""[&%$#_{}\\~^<>|"`]|^\s*[\[*]|([-',])(?=\1)"""
    return re.sub(special, lambda match: ESCAPES[match[0].strip()], printable(text))
