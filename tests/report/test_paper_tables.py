import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from dalt_eval.base.ensembles import ENSEMBLES
from dalt_eval.base.errors import DaltError
from dalt_eval.report.comparison import compare
from dalt_eval.report.latex import label_for
from dalt_eval.report.methods import paragraph
from simulators.stores import FEATURES, HOSTILE_NAMES, dalt_trials, simulate, simulate_series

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


def body(latex):
    """The cells of the first tabular, without its rules."""
    lines = latex.partition(r"\end{tabular}")[0].splitlines()
    return [line.removesuffix(r" \\").split(" & ") for line in lines if " & " in line]


def test_many_systems_get_a_row_each_across_the_page(runs):
    found = compare([*runs, *runs])
    latex = found.to_latex()
    heading, _, anon, *_ = body(latex)
    assert r"\begin{table*}" in latex and anon[0] == "anon"
    assert heading[3:] == sorted(FEATURES)
    for cell, row in zip(anon[3:], found.rows("feature")[6:12].itertuples(), strict=True):
        assert f"{row.score:.2f}" in cell and ("*" in cell) == (row.high < 0)


def test_few_systems_fit_one_column_with_the_best_value_in_bold(runs):
    found = compare(runs[::-1])
    latex = found.to_latex()
    heading, overall, _, *features = body(latex)
    assert r"\begin{table}" in latex and heading == ["", "anon", "clean"]
    assert [row[0] for row in features] == sorted(FEATURES)
    assert rf"\mathbf{{{found.overall['score'].max():.3f}}}" in overall[2]
    scores = found.rows("feature").pivot(index="group", columns="system", values="score")
    for feature, *cells in features:
        own = scores.loc[feature].round(2)
        assert ["mathbf" in cell for cell in cells] == list(own == own.max())
    assert "mathbf" not in compare(runs[0]).to_latex()


def test_the_intervals_can_be_left_out(dalt):
    for name, skill in (("clean", 3), ("anon", 1)):
        simulate(name, skill, trials=FEW).save(Path(f"{name}.db"))
    dalt("compare", "clean", "anon", "--latex", "t.tex", "--no-intervals")
    cells = " ".join(cell for row in body(Path("t.tex").read_text()) for cell in row)
    assert "[" not in cells and "*" in cells and "Brackets" not in Path("t.tex").read_text()


@pytest.mark.parametrize(
    ("scoring", "wording"),
    [
        ("published", "the higher mean log-probability per token"),
        ("posterior", "the higher total log-probability"),
        ("acoustic", "corrected for its own word preferences"),
    ],
)
def test_the_caption_and_the_methods_name_the_models_and_the_rule(scoring, wording):
    found = compare(simulate("a", trials=FEW, models=ENSEMBLES["lean"], scoring=scoring).run)
    (caption,) = [line for line in found.to_latex().splitlines() if line.startswith(r"\caption")]
    for text in (caption, paragraph(found)):
        assert all(Path(model).name in text for model in ENSEMBLES["lean"])
    assert f"the {scoring} scoring rule" in caption and wording in paragraph(found)
    assert ("faint white noise" in paragraph(found)) == (scoring == "acoustic")


def test_the_methods_credit_the_corpus_only_for_its_own_recordings():
    def text(design, trials):
        run = simulate("a", trials=trials).run
        return paragraph(compare(replace(run, plan=replace(run.plan, design=design))))

    own = FEW.assign(recording=FEW["target"] + FEW["talker"])
    assert "Lechler" in text("test_design.csv", FEW)
    assert "Lechler" not in text("mine.csv", own)
    assert "NIST" in text("rhyme", own)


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


@pytest.mark.extended
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no TeX")
def test_three_systems_fit_a_column_of_80_mm_without_shrinking(tmp_path):
    options = {"models": ENSEMBLES["lean"], "trials": dalt_trials().query("talker == 'EN_01'")}
    names = {"clean": 4, "McAdams": 1, "a_longer_system_name": 2}
    alone = [simulate(name, skill, **options).run for name, skill in names.items()]
    in_noise = [
        s.run for n in ("plain", "gate") for s in simulate_series(n, snrs=(0, 6, 12), **options)
    ]
    lines = [r"\documentclass{article}\usepackage{booktabs}\setlength{\textwidth}{80mm}"]
    lines += [r"\begin{document}", compare(alone).to_latex(label="a")]
    lines += [compare(in_noise).to_latex(label="b"), r"\end{document}"]
    (tmp_path / "t.tex").write_text("\n".join(lines))
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "Overfull" not in log and "table*" not in "".join(lines)


@pytest.mark.extended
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
    assert r"EER & 2.00 & 41.25 &  \\" in Path("t.tex").read_text()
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
