import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from dalt_eval.base.ensembles import ENSEMBLES
from dalt_eval.base.errors import DaltError
from dalt_eval.report.comparison import compare
from dalt_eval.report.latex import label_for
from simulators.stores import FEATURES, HOSTILE_NAMES, dalt_trials, simulate

FEW = dalt_trials().iloc[::9]


@pytest.fixture(scope="module")
def runs():
    return [simulate(name, skill, trials=FEW).run for name, skill in (("clean", 3), ("anon", 1))]


@pytest.fixture(scope="module")
def hostile():
    trials = FEW.assign(feature=FEW["feature"].replace("voicing", "=<b>_&%"))
    runs = [simulate("", trials=trials).run] * len(HOSTILE_NAMES)
    own = pd.DataFrame({"system": HOSTILE_NAMES, "EER_%": 1.5, "#": HOSTILE_NAMES})
    return compare(runs, names=HOSTILE_NAMES, join=own)


def test_latex_is_one_table_of_systems_by_features(runs):
    found = compare(runs)
    latex = found.to_latex()
    heading, _, anon = (line.split(" & ") for line in latex.splitlines() if " & " in line)
    assert latex.count(r"\begin{tabular}") == 1 and anon[0] == "anon"
    assert [cell.strip(" \\") for cell in heading[3:]] == sorted(FEATURES)
    for cell, row in zip(anon[3:], found.rows("feature")[6:].itertuples(), strict=True):
        assert f"${row.score:.2f}$" in cell and ("*" in cell) == (row.high < 0)


def test_labels_differ_between_files_and_tables(runs):
    found, paths = compare(runs), ["t.tex", "t/2.tex", "a/t.tex", "/x/b/t.tex", "表.tex", "图.tex"]
    latex = "".join(found.to_latex("consonants", label=label_for(Path(path))) for path in paths)
    labels = re.findall(r"\\label\{(.*?)\}", latex)
    assert labels[0] == "tab:t" and len(set(labels)) == len(labels) > len(paths)
    assert all(label.isascii() for label in labels)


def test_names_are_escaped_in_latex(hostile):
    latex = hostile.to_latex()
    assert r"50\% \allowbreak{}\#1 & " in latex and r"=\textless{}b\textgreater{}\_\&\% & " in latex
    assert r"\input{" not in latex and "\n[" not in latex


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no TeX")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_and_prints_the_names(hostile, tmp_path, packages):
    estimated = compare(
        [simulate(n, s, models=ENSEMBLES["lean"]).run for n, s in (("a", 4), ("b", 0))]
    )
    lines = [
        r"\documentclass{article}\usepackage[a3paper]{geometry}",
        rf"\usepackage{{{packages}}}",
    ]
    lines += [r"\begin{document}", hostile.to_latex(["feature", "confusions"], label="a_b")]
    lines += [estimated.to_latex(), r"\end{document}"]
    (tmp_path / "t.tex").write_text("\n".join(lines))
    options = {"cwd": tmp_path, "check": True, "capture_output": True, "text": True}
    log = subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"], **options)
    printed = subprocess.run(["pdftotext", "t.pdf", "-"], **options).stdout
    for text in ("<script>alert(1)</script>", "& 50% #1", "=1+1", r"\input{x}", "[1]", "a--b"):
        assert text in printed
    assert f"{estimated.overall['estimated_human_intelligibility'][0]:.3f}" in printed
    assert "The score is far below the fitted range." in " ".join(printed.split())
    assert "Overfull" not in log.stdout or packages == "booktabs"


def test_own_columns_are_joined_by_system_in_every_format(dalt):
    for name, skill in (("clean", 3), ("anon", 1), ("other", 2)):
        simulate(name, skill, trials=FEW).save(Path(f"{name}.db"))
    rows = ["System;EER;WER;Kind", "anon;41,25;7%;VC", "unused;x;;", "clean;2;n/a;", "othr;1;1%;a"]
    Path("own.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    command = [
        "compare",
        "clean",
        "anon",
        "other",
        "--join",
        "own.csv",
        "--names",
        "A",
        "B",
        "other",
    ]
    out = dalt(*command, "--csv", "t.csv", "--latex", "t.tex", "--plot", "t.svg").out
    assert re.search(r"\nB .* 41\.25 +7 +VC", out) and re.search(r"\nA .* 2\.00", out)
    assert "other: No row in the joined table; the nearest is othr." in out
    row = pd.read_csv("t.csv").query("system == 'B'").iloc[0]
    assert list(row[["EER", "WER (%)", "Kind"]]) == [41.25, 7, "VC"]
    assert r" & 41.25 & 7 & VC \\" in Path("t.tex").read_text()
    assert ">EER<" in Path("t.svg").read_text()
    assert json.loads(dalt(*command, "--json").out)["rows"][0]["EER"] == 2
    assert "does not hold numbers" in dalt(*command, "--plot", "t.svg", "--figure", "kind").err


def test_a_comma_that_may_mark_thousands_is_not_guessed_at(runs):
    own = pd.DataFrame({"system": ["clean", "anon"], "kB": ["1,250", "900"], "EER": ["1,25", "9"]})
    overall = compare(runs, join=own).overall
    assert list(overall["kB"]) == ["1,250", "900"] and list(overall["EER"]) == [1.25, 9]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"system": ["anon", "anon"], "EER": [1, 2]}, "2 rows for anon"),
        ({"system": ["B2"], "EER": [1]}, "no row for any of clean, anon. Its systems are: B2"),
        ({"system": ["anon"], "Score": [1]}, "has a column Score"),
        ({"system": ["anon"]}, "needs 1 to 20 columns"),
        ({"name": ["anon"], "EER": [1]}, "one column each for system"),
    ],
)
def test_a_table_that_cannot_be_joined_says_why(runs, columns, message):
    with pytest.raises(DaltError, match=message):
        compare(runs, join=pd.DataFrame(columns))
