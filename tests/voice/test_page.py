"""The page of `dalt voice predict --report`, on synthetic voices."""

import re
import shutil
import subprocess
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from simulators.voices import RATE, synthetic_voice
from tests.support.browser import NEEDS_CHROMIUM, open_page

PARTS = """file,task,start,end
<b>&,a,0.4,2.1
<b>&,sentence,2.4,6
brief,vowel,0.4,2.1
brief,sentence,2.4,3.4
silent,vowel,,
"""


def in_browser(test):
    for mark in NEEDS_CHROMIUM:
        test = mark(test)
    return test


@pytest.fixture
def report(dalt, tmp_path):
    """Two voices are rated, one of them from its vowel alone. The other files get no rating."""
    voice = synthetic_voice(30)
    sounds = {"<b>&": voice, "brief": voice, "silent": np.zeros(RATE), "undeclared": voice}
    sounds["stereo"] = np.column_stack([voice, voice[::-1]])
    for name, samples in sounds.items():
        soundfile.write(f"{name}.wav", samples, RATE)
    Path("text.wav").write_text("no audio")
    Path("parts.csv").write_text(PARTS)

    def write(*options):
        command = ["voice", "predict", tmp_path, "--acoustic-only", "--segments", "parts.csv"]
        assert dalt(*command, "--csv", "out.csv", "--report", "page.html", *options).code == 1
        return tmp_path / "page.html"

    return write


def words(path):
    hidden = r"<(style|script)>.*?</\1>|<[^>]*>"
    return " ".join(re.sub(hidden, "", path.read_text(), flags=re.DOTALL).split())


def test_every_recording_has_its_figure_and_player_and_names_stay_text(report, tmp_path):
    page, row = report().read_text(), pd.read_csv("out.csv").iloc[0]
    assert f"[{row['severity_low']:.0f}, {row['severity_high']:.0f}]" in page
    assert [page.count(text) for text in ("<figure", "<audio", "Not rated: ")] == [5, 5, 4]
    assert "<h2>&lt;b&gt;&amp;.wav</h2>" in page
    assert "<b>&." not in page
    text = words(tmp_path / "page.html")
    assert "Sentence, 2.4–6.0 s: rated" in text
    assert "Sentence, 2.4–3.4 s: not rated" in text
    assert "Vowel, 0.0–1.0 s: not rated" in text
    assert not re.search(rf"--\w|[Bb]asis|encoder|{tmp_path.name}", text)


def test_a_page_without_audio_has_none_and_offers_none(report):
    page = report("--no-audio").read_text()
    assert not re.search("<audio|data:audio|<button|<script|Play", page)
    assert page.count("<figure") == 5


def test_the_page_needs_a_name_of_its_own(dalt):
    Path("a.wav").touch()
    assert "End its name in .html" in dalt("voice", "predict", "a.wav", "--report", "a.txt").err
    assert "--report" in dalt("voice", "predict", "a.wav", "--no-audio").err


@in_browser
@pytest.mark.parametrize("control", [".bar", ".parts button"])
def test_a_click_plays_one_part(report, control):
    with open_page(report()) as tab:
        tab.locator(control).nth(3).click()
        audio = tab.locator("audio").nth(1)
        start_s, end_s = audio.evaluate(
            """audio => new Promise(done => {
                const finish = () => done([audio.played.start(0), audio.currentTime]);
                audio.paused ? finish() : audio.addEventListener("pause", finish);
            })"""
        )
    assert start_s == pytest.approx(2.4, abs=0.01)
    assert 3.4 <= end_s < 6


@in_browser
def test_the_figure_reads_on_a_phone_and_in_black_and_white(report):
    with open_page(report(), width=360, height=700) as tab:
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        labels = tab.locator(".plot span, .plot b")
        sizes = labels.evaluate_all("all => all.map(e => parseFloat(getComputedStyle(e).fontSize))")
        colours = {
            kind: tab.locator(f".bar.{kind}").first.evaluate("e => getComputedStyle(e).background")
            for kind in ("vowel", "sentence", "unrated")
        }
    assert min(sizes) >= 12
    vowel, sentence = (
        np.mean([int(n) for n in re.findall(r"\d+", colours[kind])[:3]])
        for kind in ("vowel", "sentence")
    )
    assert sentence - vowel > 128
    assert "repeating-linear-gradient" in colours["unrated"]


@in_browser
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on the PATH")
def test_in_print_each_patient_has_a_dated_sheet(report):
    with open_page(report()) as tab:
        tab.pdf(path="page.pdf", format="A4")
    printed = subprocess.run(["pdftotext", "page.pdf", "-"], capture_output=True, text=True).stdout
    sheets = printed.split("\f")[:-1]
    assert [sheet.split()[0] for sheet in sheets] == sorted(p.name for p in Path().glob("*.wav"))
    for sheet in sheets:
        assert date.today().isoformat() in sheet
        assert "not a diagnosis" in sheet
