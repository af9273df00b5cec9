import base64
import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sklearn.calibration import calibration_curve

from dalt_eval import __version__
from dalt_eval.base.audio import write_audio
from dalt_eval.base.choices import Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.base.errors import DaltError
from dalt_eval.report import methods
from dalt_eval.report.agreement import agreement
from dalt_eval.report.comparison import compare
from dalt_eval.report.page import write_report
from dalt_eval.report.worst_trials import worst_trials
from dalt_eval.scores import figures
from dalt_eval.scores.published_systems import CREDIT
from dalt_eval.trials.clips import read_clip
from dalt_eval.trials.matching import Recording
from simulators.stores import HOSTILE_NAMES, dalt_trials, simulate, simulate_series, with_audio

FEW = dalt_trials().iloc[::9]


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag not in ("style", "title"):
            self.texts.append(data)

    @property
    def recordings(self):
        sources = [attrs["src"].partition(",")[2] for tag, attrs in self.tags if tag == "audio"]
        return [soundfile.read(io.BytesIO(base64.b64decode(source)))[0] for source in sources]


def two(trials=FEW, **options):
    return [simulate(n, s, trials=trials, **options).run for n, s in (("clean", 3), ("anon", 1))]


@pytest.fixture(scope="module")
def found():
    return compare(two())


@pytest.fixture
def heard(tmp_path):
    return compare(two(with_audio(FEW, tmp_path)))


def test_the_page_has_the_numbers_and_needs_nothing_else(dalt, tmp_path):
    trials = with_audio(FEW, tmp_path)
    stores = [simulate(n, s, trials=trials).save(Path(f"{n}.db")) for n, s in (("a", 3), ("b", 1))]
    assert dalt("report", *stores, "--worst", "2", "--title", "Mine", "--originals").code == 0
    page, row = Parsed("report.html"), compare(stores).overall.iloc[1]
    assert f"{row['score']:.3f} [{row['score_low']:.3f}, {row['score_high']:.3f}]" in page.text
    gap = "{difference:.3f} (95% interval {low:.3f} to {high:.3f})".format(**row).replace("-", "−")
    assert (
        f"b scores {row['score']:.3f}, significantly below a: the difference is {gap}" in page.text
    )
    for text in ("Mine", "0.80 is 90% correct", row["signature"], "2609.28577", "CC BY-SA 4.0"):
        assert text in page.text
    assert "No human estimate" in page.text and "estimate (from" not in page.text
    assert len(page.recordings) == 2 * 2
    links = [v for _, attrs in page.tags for k, v in attrs.items() if k in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert str(tmp_path) not in page.text
    dalt("report", *stores, "--no-audio")
    page = Parsed("report.html")
    assert not page.recordings and not re.search("audio is|No audio|left out|voices", page.text)


def test_the_study_gives_the_scale_where_the_mapping_applies(tmp_path):
    runs = [simulate(n, s, models=PUBLISHED).run for n, s in (("good", 2.5), ("noise", 0))]
    write_report(runs, tmp_path / "r.html")
    text, estimate = Parsed(tmp_path / "r.html").text, runs[0].answers["vote"].mean()
    by_models = compare(runs).published.set_index("name")["score"]
    assert f"B2: McAdams {by_models['B2: McAdams']:.3f} 0.722 measured in the study" in text
    assert f"Clean speech {by_models['Clean speech']:.3f} 0.918" in text and CREDIT in text
    assert f"good {estimate:.3f} {0.733863 * estimate + 0.254060:.3f} [" in text
    assert "human estimate (from the study's regressions)" in text
    assert "noise has no human estimate: its score is far below" in text


def test_without_an_estimate_the_published_listeners_are_still_shown(tmp_path):
    write_report(simulate("own", models=["a/other-model"]).run, tmp_path / "r.html", n_worst=0)
    text = Parsed(tmp_path / "r.html").text
    assert "B2: McAdams 0.722 measured" in text and "no ASR scores for these models" in text
    assert "estimate (from" not in text


def test_in_noise_each_system_stands_beside_the_baseline_of_its_own_snr(tmp_path):
    plain = simulate_series("plain", 2, snrs=(0, 6, 12), trials=FEW)
    mine = simulate_series("mine", 1, snrs=(0, 6, 12, 18), trials=FEW)
    found = compare([system.run for system in plain + mine])
    write_report(found, tmp_path / "r.html", n_worst=1, audio=False)
    page, html = Parsed(tmp_path / "r.html"), (tmp_path / "r.html").read_text(encoding="utf-8")
    heads = re.findall(r'class="by-system">(.*?)</thead>', html, re.S)
    assert {" ".join(re.findall(r"<span>(.*?)<", head)) for head in heads} == {
        "plain-0dB mine-0dB plain-6dB mine-6dB plain-12dB mine-12dB",
        "mine-18dB",
    }
    assert re.search(r"plain-6dB [\d.]+ \[[^]]*\] baseline mine-6dB", page.text)
    assert re.search(r"mine-18dB [\d.]+ \[[^]]*\] not paired", page.text)
    assert "from plain at the same SNR" in page.text and "+0.00 [+0.00, +0.00]" not in page.text
    assert next(attrs["data-name"] for tag, attrs in page.tags if tag == "figure") == "curves"


def test_the_worst_trial_is_the_greatest_loss_and_is_played_as_it_was_heard(heard, tmp_path):
    def ranks(result):
        return {
            trial: np.array([-(rows["vote"] < 0).sum(), (rows["vote"] * rows["log_odds"]).sum()])
            for trial, rows in result.run.answers.groupby(["file_path", "alternative"])
        }

    clean, anon = map(ranks, heard.results)
    path, _ = min(anon, key=lambda trial: tuple(anon[trial] - clean[trial]))
    expected = read_clip(Recording("", Path(path)), -26).samples
    write_report(heard, tmp_path / "r.html", originals=True)
    assert Parsed(tmp_path / "r.html").recordings[0] == pytest.approx(expected, abs=1e-4)


def test_audio_that_was_not_scored_is_never_played(heard, tmp_path):
    changed, gone, kept = worst_trials(heard, 3, audio=True, originals=True)["anon"]
    write_audio(tmp_path / changed.versions[0].filename, np.full(800, 0.1, np.float32))
    (tmp_path / gone.versions[0].filename).unlink()
    after = worst_trials(heard, 3, audio=True, originals=True)["anon"]
    assert [trial.versions[0].wav for trial in after] == [None, None, kept.versions[0].wav]
    problems = write_report(heard, tmp_path / "r.html", n_worst=3, originals=True).unplayable
    assert "anon: no audio for 1 trial: the file has changed since it was scored." in problems
    assert "has changed since it was scored" in Parsed(tmp_path / "r.html").text


def test_every_table_of_many_systems_has_the_baseline(tmp_path):
    run = simulate("", trials=FEW[:24]).run
    write_report({f"s{i:02}": run for i in range(12)}, tmp_path / "r.html", n_worst=0)
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    heads = re.findall(r'class="by-system">(.*?)</thead>', html, re.S)
    columns = {tuple(map(int, re.findall(r">s(\d\d)<", head))) for head in heads}
    assert columns == {(0, 1, 2, 3, 4, 5), (0, 6, 7, 8, 9, 10), (0, 11)}


def test_agreement_is_that_of_a_plain_count(found):
    agreed = agreement(found)
    votes = [r.run.answers["vote"].to_numpy().reshape(3, -1) for r in found.results]
    assert agreed.unanimous == pytest.approx([(v == v[0]).all(axis=0).mean() for v in votes])
    pooled = np.hstack(votes)
    assert agreed.between.to_numpy() == pytest.approx((pooled[:, None] == pooled).mean(axis=2))


def test_the_models_likelihood_ratios_add_up_to_the_score():
    comparison = compare(two(), metric=Metric.LOG_LIKELIHOOD_RATIO)
    sums = comparison.rows("model").groupby("system", sort=False)["score"].sum()
    assert list(sums) == pytest.approx(list(comparison.overall["score"]))


def test_calibration_is_scikit_learns(found):
    answers, bins = found.results[1].run.answers, figures.calibration(found)["anon"]
    confidence = 1 / (1 + np.exp(-answers["log_odds"]))
    theirs = calibration_curve(answers["vote"] > 0, confidence, n_bins=10, strategy="uniform")
    assert pytest.approx(np.array(theirs)) == bins[["outcome", "confidence"]].to_numpy().T


def test_the_methods_say_what_was_done():
    gaps = FEW.assign(status=["missing"] * 2 + ["silent"] + ["ok"] * 125)
    other = simulate("b", trials=gaps, missing="chance", carrier="say", fast=True).run
    text = methods.paragraph(compare([two()[0], other], shared=True, metric="soft_voting"))
    assert "For b, 3 trials without usable audio were counted as chance." in text
    assert "in the carrier phrase “say …”" in text and "−26 dBFS" in text
    assert "128 trials of 96 English word pairs spoken by 2 talkers" in text
    assert "For b, the answers of" in text and "a faster approximation" in text
    assert "soft voting" in text and "Human intelligibility" not in text
    assert not re.search(r"--|`|Approximate:|The setting|Compared on", text)


def test_the_citations_have_full_names_and_the_software(found):
    entries = methods.bibtex(found).split("\n\n")
    assert all(entry.count("{") == entry.count("}") for entry in entries)
    assert "Kolossa, Dorothea" in entries[0] and "Lechler, Laura" in entries[1]
    assert "dalt-eval" in entries[2] and __version__ in entries[2]


def test_a_section_with_one_group_is_left_out(tmp_path):
    trials = FEW[(FEW["gender"] == "female") & (FEW["location"] == "final")]
    write_report(two(trials), tmp_path / "r.html")
    page = Parsed(tmp_path / "r.html")
    sections = {attrs["id"] for tag, attrs in page.tags if tag == "section"}
    assert "feature" in sections and not {"gender", "talker", "test_type"} & sections
    assert "nasality : whether air passes through the nose" in page.text


def test_the_report_takes_what_the_command_takes_or_says_why_not(found, tmp_path):
    runs, path = two(), tmp_path / "r.html"
    write_report(runs, str(path), names=["x", "y"], metric="soft_voting", n_worst=0)
    assert "y scores" in Parsed(path).text and "(soft voting)" in Parsed(path).text
    for options in ({"n_worst": -1}, {"n_worst": "5"}, {"shared": True}, {"path": "a.db"}):
        with pytest.raises(DaltError):
            write_report(found, **options)


@pytest.mark.parametrize(
    ("trials", "options", "metric"),
    [
        (FEW.iloc[:1], {"models": PUBLISHED[:1]}, Metric.HARD_VOTING),
        (FEW.assign(status="silent"), {}, Metric.SOFT_VOTING),
        (FEW.assign(talker="", gender="", target_consonant=""), {}, Metric.LOG_LIKELIHOOD_RATIO),
    ],
    ids=["one trial", "all silent", "no labels"],
)
@pytest.mark.parametrize("n_systems", [1, 2])
@pytest.mark.filterwarnings("error")
def test_degenerate_runs_make_a_page_without_gaps(tmp_path, trials, options, metric, n_systems):
    write_report(compare(two(trials, **options)[:n_systems], metric=metric), tmp_path / "r.html")
    html = re.sub(r'"data:[^"]*"', "", (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not re.search(r"\b(nan|inf|None)\b", html)
    assert ("90% correct" in html) == (metric != Metric.LOG_LIKELIHOOD_RATIO)


def write_hostile_page(folder):
    mark = '"><script>x</script>'
    trials = with_audio(FEW, folder)
    for column in ("target", "alternative", "feature", "talker", "gender", "target_consonant"):
        trials[column] += mark
    run = simulate("", 1, trials=trials, models=["a" + mark, "b"], fast=True).run
    write_report(dict.fromkeys(HOSTILE_NAMES, run), folder / "r.html", title=mark, n_worst=1)
    return folder / "r.html"


def test_names_and_words_stay_text(tmp_path):
    page = Parsed(write_hostile_page(tmp_path))
    assert not any(tag == "script" or "onerror" in attrs for tag, attrs in page.tags)
    assert all(text in "".join(page.texts) for text in (*HOSTILE_NAMES, 'voicing"><script>x'))
    assert "(approximate)" in page.text and "Approximate:" in page.text
