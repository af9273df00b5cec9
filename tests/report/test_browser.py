"""A crowded report in Chromium and on paper: six long names, twelve models, silent and missing
trials, human estimates and --fast. The answers are simulated.
"""

import itertools
import re
import shutil
import subprocess
import unicodedata
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest

from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.plots.report import looks
from dalt_eval.report.comparison import compare
from dalt_eval.report.page import write_report
from dalt_eval.scores.phonetics import to_ipa
from simulators.stores import dalt_trials, simulate, with_audio
from tests.support.browser import NEEDS_CHROMIUM, open_page

pytestmark = NEEDS_CHROMIUM

NAMES = [
    "original_librispeech_recordings_resampled_to_16kHz",
    "knnvc_wavlm_large_layer6_topk4_prematched_hifigan1",
    "knnvc_wavlm_large_layer6_topk8_prematched_hifigan2",
    "B5 ASR bottleneck with vector quantisation 48 code",
    "neuralaudiocodecanonymizerwithoutanyseparatorsatal",
    "W" * 50,
]
MARGIN_POINTS = 14 / 25.4 * 72

PLAY_ALL = """Promise.all([...document.querySelectorAll('audio')].map(audio => new Promise(done => {
    audio.onended = audio.onerror = () => done(audio.error ? 0 : audio.played.end(0));
    audio.play().catch(() => done(0));
})))"""
TABLES = """[...document.querySelectorAll('table')].map(table => {
    const box = table.parentElement, edge = () => box.getBoundingClientRect();
    box.scrollLeft = box.scrollWidth;
    const labels = [...table.rows].map(row => row.cells[0].getBoundingClientRect());
    const last = table.rows[0].lastElementChild.getBoundingClientRect();
    return {
        hides: box.scrollWidth > box.clientWidth,
        says: getComputedStyle(box, '::before').display != 'none',
        labels_stay: labels.every(label => Math.abs(label.left - edge().left) < 1),
        last_shows: last.left > labels[0].right - 1 && last.right < edge().right + 1,
    };
})"""
# How far each cell's text keeps from its neighbours' side of the cell, in pixels.
CLEARANCES = """[...document.querySelectorAll('th, td')].filter(c => c.innerText).map(cell => {
    const range = document.createRange(), own = cell.getBoundingClientRect();
    range.selectNodeContents(cell);
    const text = range.getBoundingClientRect();
    return Math.min(own.right - text.right, cell.cellIndex ? text.left - own.left : 9);
})"""
COLOURS = """[...document.querySelectorAll('h3 .system, li .system, th .system, th[style]')]
    .map(mark => [mark.textContent, getComputedStyle(mark).getPropertyValue('--colour')])"""
PAINTS = """[
    getComputedStyle(document.documentElement).backgroundColor,
    getComputedStyle(document.querySelector('svg path')).fill,
    getComputedStyle(document.body).color,
    getComputedStyle(document.querySelector('svg text')).fill,
]"""
FOR_PAPER = """(() => {
    const body = document.body.cloneNode(true);
    body.querySelectorAll('.screen-only, style').forEach(element => element.remove());
    return body.textContent;
})()"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    trials = with_audio(dalt_trials(), tmp_path_factory.mktemp("audio"), seconds=0.1)
    gaps = trials.assign(status=["silent"] * 20 + ["missing"] * 8 + ["ok"] * 1124)
    options = {"models": PUBLISHED, "fast": True, "missing": "chance"}
    runs = [
        simulate(name, 3.8 - i / 2, trials=gaps if i == 2 else trials, **options).run
        for i, name in enumerate(NAMES)
    ]
    return compare(runs, join=pd.DataFrame({"system": NAMES, "EER": range(6)}))


@pytest.fixture(scope="module")
def page(found, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_report(found, path, n_worst=1, originals=True)
    return path


@pytest.mark.parametrize("width", [320, 390, 768, 1280])
def test_at_any_width_nothing_hides_unannounced_or_runs_together(page, width):
    with open_page(page, width) as tab:
        tab.click("summary")
        tab.evaluate("new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))")
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        tables = pd.DataFrame(tab.evaluate(TABLES))
        assert tables["hides"].equals(tables["says"]) and tables["hides"].any() == (width < 1280)
        assert tables[["labels_stay", "last_shows"]].all(axis=None)
        assert min(tab.evaluate(CLEARANCES)) >= 4
        assert tab.evaluate("document.querySelector('audio').offsetWidth") > 200  # shows `play`


def test_it_plays_says_what_failed_and_asks_for_nothing(page):
    with open_page(page) as tab:
        played, text = tab.evaluate(PLAY_ALL), tab.inner_text("body")
    assert len(played) == 2 * 5 + 1 and min(played) >= 0.1
    for words in ("failed outright in 28 of", "no answer (", "measured in the study", "--fast"):
        assert words in text


def test_silenced_words_head_the_page_and_near_misses_are_not_called_misheard(tmp_path):
    trials = dalt_trials()
    silenced = trials.assign(
        status=(trials["target_consonant"] == "k").map({True: "silent", False: "ok"})
    )
    runs = []
    for name, own in (("clean", trials), ("anon", silenced)):
        run = simulate(name, trials=own, models=PUBLISHED).run
        slips = run.answers["model"].isin(PUBLISHED[:2]) & (run.answers["target"] == "bean")
        vote = run.answers["vote"].abs().mask(slips & (name == "anon"), -1)
        runs.append(replace(run, answers=run.answers.assign(vote=vote)))
    write_report(runs, tmp_path / "r.html", n_worst=1, audio=False)

    with open_page(tmp_path / "r.html", 390) as tab:
        headline = tab.inner_text(".findings")
        rows = tab.locator("#confusions tbody tr:visible").all_inner_texts()
        worst = tab.locator(".trial").all_inner_texts()
        notes = [note.bounding_box() for note in tab.locator("#scores .note > li").all()]
        bullet = tab.evaluate(
            "getComputedStyle(document.querySelector('.note > li')).listStyleType"
        )
        text = tab.inner_text("body")
    sizes = silenced.query("status == 'silent'")["alternative_consonant"].map(to_ipa).value_counts()
    assert len(sizes) > 2 and rows[len(sizes)].startswith("b → p")
    for consonant, size in sizes.items():
        assert f"k → {consonant}" in headline
        row = next(row for row in rows[: len(sizes)] if row.startswith(f"k → {consonant}\n"))
        assert row.strip().endswith(f"{size} unanswered")
    assert "worst confusion" not in headline and "No contrast was lost" not in text
    assert worst[1].startswith("bean, against peen") and "2 of 12 wrong" in worst[1]
    assert bullet == "disc" and len(notes) > 3
    assert all(b["y"] - a["y"] - a["height"] > 3 for a, b in itertools.pairwise(notes))
    assert "audio is" not in text


def test_a_page_of_seven_systems_repeats_the_baseline_and_keeps_its_voices_out(tmp_path):
    trials = dalt_trials()[:24]
    runs = [
        simulate(
            f"s{i}", 3 - i / 2, trials=with_audio(trials, tmp_path / str(i), 0.1 + i / 100)
        ).run
        for i in range(7)
    ]
    write_report(runs, tmp_path / "r.html", n_worst=1)
    with open_page(tmp_path / "r.html") as tab:
        heads = tab.locator("#talker thead").all_inner_texts()
        players = tab.evaluate("[...document.querySelectorAll('audio')].map(a => a.ariaLabel)")
        assert "original recordings are left out" in tab.inner_text("#worst")
    assert [head.split()[0] for head in heads] == ["s0", "s0"]
    assert players and not any(label.endswith("s0") for label in players)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_system_keeps_its_colour_and_figures_follow_the_theme(page, scheme):
    with open_page(page, color_scheme=scheme) as tab:
        marks = tab.evaluate(COLOURS)
        # The figure of the published baselines has a row for each system, and colours by measure.
        by_system = tab.locator("figure:not([data-name=baselines]) svg")
        figures = by_system.evaluate_all("all => all.map(svg => svg.outerHTML)")
        paper, behind_figure, ink, in_figure = tab.evaluate(PAINTS)
    colours = {(name, look["color"]) for name, look in looks(NAMES).items()}
    assert set(map(tuple, marks)) == colours
    for svg in figures:
        assert all(colour in svg for _, colour in colours)
    assert (behind_figure, in_figure) == (paper, ink)
    paper, ink = (sum(map(int, re.findall(r"\d+", rgb))) / 3 for rgb in (paper, ink))
    assert (ink - paper if scheme == "dark" else paper - ink) > 200


@pytest.mark.skipif(not shutil.which("pdftohtml"), reason="poppler is not on PATH")
def test_on_a4_nothing_is_cut_dropped_or_shrunk(page, found):
    def letters(text):
        return "".join(unicodedata.normalize("NFKC", text).split())

    pdf = page.with_suffix(".pdf")
    with open_page(page, 390, color_scheme="dark") as tab:
        tab.pdf(path=pdf, format="A4")
        on_the_page = tab.evaluate(FOR_PAPER)
    command = ["pdftohtml", "-xml", "-i", "-q", "-stdout", "-zoom", "2", pdf]
    sheets = ElementTree.fromstring(subprocess.run(command, check=True, capture_output=True).stdout)
    printed = letters("".join(sheets.itertext()))

    assert not Counter(letters(on_the_page)) - Counter(printed)
    contrasts = found.groups("confusions")
    assert len(contrasts) == 60
    assert all(letters(row.label + row.example) in printed for row in contrasts.itertuples())
    assert all(letters(f"{name}(ECE=") in printed for name in NAMES)
    assert min(int(font.get("size")) for font in sheets.iter("fontspec")) / 2 >= 7.5
    right = max(int(text.get("left")) + int(text.get("width")) for text in sheets.iter("text"))
    assert right / 2 <= int(sheets.find("page").get("width")) / 2 - MARGIN_POINTS + 1
