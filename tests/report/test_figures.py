import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

from dalt_eval.base.ensembles import ENSEMBLES
from dalt_eval.base.errors import DaltError
from dalt_eval.plots import lettering, style
from dalt_eval.plots.bars import bar_figure
from dalt_eval.plots.curves import CurvePanel, curve_figure
from dalt_eval.plots.report import looks
from dalt_eval.report.comparison import compare
from dalt_eval.report.page import write_report
from dalt_eval.report.sweep import Sweep
from dalt_eval.scores.figures import available, worst_confusions
from dalt_eval.scores.result import summarise
from simulators.stores import dalt_trials, simulate, simulate_series

FEW = dalt_trials().iloc[::5]
NAMES = ["_knnvc_wavlm_large_layer6_topk4_prematched_hifigan", "W" * 50, "$x$"]


@pytest.fixture(scope="module")
def found():
    runs = [simulate("", 3 - i / 2, models=ENSEMBLES["lean"], trials=FEW).run for i in range(3)]
    return compare(runs, names=NAMES, join=pd.DataFrame({"system": NAMES, "EER": [1, 20, 40]}))


def drawn(figure, name, found):
    """The points of one system, and the ends of their intervals."""
    axes, index = figure.axes[0], found.names.index(name)
    assert axes.lines[index].get_color() == looks(found.names)[name]["color"]
    return axes.lines[index].get_xydata(), np.array(axes.collections[index].get_segments())


@pytest.mark.parametrize(("name", "level"), [("scores", "all"), ("Features", "feature")])
def test_dots_and_bars_are_the_tables_scores_beside_their_labels(found, name, level):
    figure, rows = found.plot(name), found.rows(level).query("system == '$x$'")
    points, bars = drawn(figure, "$x$", found)
    assert points[:, 0] == pytest.approx(rows["score"])
    assert bars[:, :, 0] == pytest.approx(rows[["score_low", "score_high"]].to_numpy())
    axes = figure.axes[0]
    nearest = abs(points[:, 1:] - axes.get_yticks()).argmin(axis=1)
    labels = [axes.get_yticklabels()[i].get_text() for i in nearest]
    assert labels == list(rows["system" if level == "all" else "group"])


def test_confusions_and_joined_columns_are_the_tables(found):
    shares = found.rows("confusions").query("system == '$x$'").set_index("group")["share_wrong"]
    points = found.plot("confusions").axes[0].lines[2].get_xydata()
    assert list(points[points[:, 1].argsort(), 0]) == list(shares[worst_confusions(found)["group"]])
    assert drawn(found.plot("eer"), "$x$", found)[0].tolist() == [[40, found.results[2].score]]


def test_a_confusions_label_has_its_number_of_trials(found):
    labels = [label.get_text() for label in found.plot("confusions").axes[0].get_yticklabels()]
    answers = found.results[0].run.answers.drop_duplicates("item")
    counts = (
        answers["target_consonant"] + " heard as " + answers["alternative_consonant"]
    ).value_counts()
    expected = counts[worst_confusions(found)["group"]]
    assert [int(label.split("=")[-1]) for label in labels] == list(expected)


def test_every_figure_fits_a_column_with_its_names_and_no_text_overlaps(found):
    for draw in available(found).values():
        figure = draw()
        svg = figure._repr_svg_()
        shown = re.sub(r"\s", "", "".join(re.findall(r">([^<]*)</text>", svg)))
        assert figure.get_figwidth() == style.COLUMN_INCHES
        assert all(name in shown for name in NAMES)
        figure.draw_without_rendering()
        axes = figure.axes[0]
        texts = [axes.xaxis.label, axes.yaxis.label]
        texts += [tick.label1 for axis in (axes.xaxis, axes.yaxis) for tick in axis._update_ticks()]
        texts += [text for legend in figure.legends for text in legend.findobj(Text)]
        boxes = [text.get_window_extent() for text in texts if text.get_text()]
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_the_report_the_command_and_the_api_give_one_figure(dalt):
    stores = [simulate(n, s, trials=FEW).save(Path(f"{n}.db")) for n, s in (("a", 3), ("b", 1))]
    write_report(stores, "r.html")
    link = r'download="([^"]+)" href="data:image/svg\+xml;base64,([^"]+)"'
    offered = dict(re.findall(link, Path("r.html").read_text()))
    assert len(offered) == Path("r.html").read_text().count("<figure") == 8
    dalt("compare", *stores, "--by", "talker", "--plot", "talker.svg")
    compare(stores).plot("confusions", "confusions.svg")
    for name in ("talker.svg", "confusions.svg"):
        assert Path(name).read_bytes() == base64.b64decode(offered[name])
    dalt("compare", *stores, "--plot", "scores.PDF")
    assert b"/Type3" not in Path("scores.PDF").read_bytes() != b""


def test_a_result_draws_itself(tmp_path):
    result = summarise(simulate("mine", trials=FEW, fast=True).run)
    axes = result.plot().axes[0]
    assert axes.lines[0].get_xdata()[0] == result.score and "approximate" in axes.get_xlabel()
    result.plot("confusions", tmp_path / "c.png")
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(DaltError, match="no figure 'EER'"):
        result.plot("EER")


@pytest.mark.filterwarnings("error")
def test_letters_that_no_font_has_are_never_drawn_as_boxes(tmp_path, monkeypatch):
    fonts = lettering.font_manager.fontManager
    monkeypatch.setattr(fonts, "ttflist", [f for f in fonts.ttflist if "mpl-data" in f.fname])
    result = summarise(simulate("匿名", trials=FEW).run)
    with pytest.raises(DaltError, match="no font with the letters 匿名"):
        result.plot(path=tmp_path / "a.pdf")
    result.plot(path=tmp_path / "a.svg")
    assert "匿名" in (tmp_path / "a.svg").read_text()
    summarise(simulate("ℊ⌒", trials=FEW).run).plot(path=tmp_path / "a.pdf")  # in the STIX fonts


@pytest.mark.filterwarnings("error")
def test_any_figure_is_saved_in_the_installed_fonts_that_its_names_need(tmp_path):
    figure = bar_figure(pd.DataFrame({"a": [1], "⌒": [2]}, ["ℊ"]), "Errors")
    style.save(figure, tmp_path / "a.pdf")  # a missing letter would warn
    assert len(figure.axes[0].get_yticklabels()[0].get_fontfamily()) > 1


def test_no_two_systems_share_a_colour():
    assert len({look["color"] for look in looks(list(map(str, range(200)))).values()}) == 200


def test_a_curve_marks_the_values_tested_unless_they_would_collide():
    def ticks(*values):
        points = pd.DataFrame({"series": "a", "x": values, "value": 0.5, "low": 0.4, "high": 0.6})
        figure = curve_figure([CurvePanel(points, "", "")], looks(["a"]))
        return {label.get_text() for label in figure.axes[0].get_xticklabels()}

    assert ticks(12, 6, 9) == {"6", "9", "12"}
    assert ticks(0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1) == {"0.5", "0.6", "0.7", "0.8", "0.9", "1", "1.1"}
    assert ticks(1_000_000, 1_000_001) == {"1000000", "1000001"}
    assert not {"6", "9"} & ticks(128, 6, 9)


@given(st.text("Wi_ -/丈", min_size=1, max_size=60))
def test_wrapping_loses_no_letter_and_every_line_fits(text):
    wrapped = lettering.wrap(text, 1, 8)
    assert "".join(wrapped.split()) == "".join(text.split())
    assert lettering.width_inches(wrapped, 8) <= 1


def test_a_sweep_names_its_scale_as_the_other_figures_do():
    result = summarise(
        simulate_series("a", values=["6"], trials=FEW, fast=True)[0].run, "soft_voting"
    )
    label = Sweep.of([result]).plot().axes[0].get_ylabel()
    assert label.split() == result.plot().axes[0].get_xlabel().split()
    assert "approximate" in label
