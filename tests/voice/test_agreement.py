"""`dalt voice agreement` and `reference`, with PVQD's known answers."""

import numpy as np
import pandas as pd
import pytest

from dalt_eval.base.errors import DaltError
from dalt_eval.voice.agreement import SEM, agreement_table
from dalt_eval.voice.ratings import read_ratings
from dalt_eval.voice.ratings.demographics import describe_speakers
from dalt_eval.voice.reference import RaterWeights, reference_scores, weighted_reference
from simulators.ratings import statistics, write, write_wide

# From pingouin and numpy: the six ICCs, Fisher's, then ICC(3,k) and r between trials.
RELIABILITY = {
    "severity": (0.7855, 0.7870, 0.8040, 0.9166, 0.9172, 0.9248, 0.7848, 0.9459, 0.8974),
    "roughness": (0.5527, 0.5553, 0.5652, 0.7876, 0.7893, 0.7959, 0.5517, 0.9056, 0.8286),
    "breathiness": (0.6213, 0.6237, 0.6357, 0.8312, 0.8326, 0.8396, 0.6204, 0.9217, 0.8549),
    "strain": (0.6252, 0.6274, 0.6382, 0.8335, 0.8347, 0.8411, 0.6243, 0.9146, 0.8428),
    "pitch": (0.6756, 0.6757, 0.6763, 0.8620, 0.8621, 0.8624, 0.6748, 0.8916, 0.8045),
    "loudness": (0.6989, 0.6992, 0.7017, 0.8744, 0.8746, 0.8759, 0.6981, 0.9164, 0.8457),
    "grbas_grade": (0.7654, 0.7668, 0.7813, 0.9073, 0.9080, 0.9147, 0.7647, 0.9154, 0.8440),
}
# The mean and SD of the consensus; then mean SD, largest SD and mean A, over raters and ratings.
DISPERSION = {
    "severity": (29.112, 25.224, 10.694, 29.202, 0.634, 11.768, 31.290, 0.624, "PT087 PT085"),
    "roughness": (20.426, 18.388, 11.408, 50.795, 0.775, 12.422, 49.359, 0.748, "PT008 PT008"),
    "breathiness": (19.587, 21.117, 11.610, 51.578, 0.775, 12.558, 46.381, 0.729, "PT015 PT015"),
    "strain": (20.904, 21.383, 12.029, 44.109, 0.727, 13.164, 39.883, 0.670, "NYU1018 NYU1018"),
    "pitch": (16.066, 20.253, 9.500, 43.730, 0.783, 10.945, 39.444, 0.723, "PT012 PT012"),
    "loudness": (18.420, 22.729, 10.081, 41.797, 0.759, 11.323, 39.179, 0.711, "NYU1018 PT014"),
    "grbas_grade": (1.067, 0.902, 0.390, 1.155, 0.662, 0.457, 1.211, 0.622, "PT085 PT085"),
}
# Fleiss, Hubert and Light; Cohen for the three pairs, each slot's repeat, and all repeats.
GRADE_KAPPAS = {
    "unweighted": (0.3253, 0.3312, 0.3308, 0.3365, 0.3530, 0.3029, 0.5897, 0.5436, 0.6942, 0.6134),
    "linear": (0.5323, 0.5357, 0.5349, 0.5159, 0.5703, 0.5187, 0.7278, 0.6729, 0.7964, 0.7368),
    "quadratic": (0.7130, 0.7151, 0.7138, 0.6844, 0.7508, 0.7063, 0.8441, 0.7933, 0.8805, 0.8439),
}


@pytest.fixture(scope="module")
def pvqd(shared_data):
    return read_ratings([shared_data / "pvqd/ratings"])


@pytest.fixture(scope="module")
def of_three_slots(shared_data):
    return read_ratings([shared_data / "pvqd/ratings"], raters=["1", "2", "3"])


@pytest.fixture(scope="module")
def three_slots(of_three_slots):
    table = agreement_table(of_three_slots)
    return table.set_index(["scale", "scope", "statistic"])


@pytest.mark.parametrize("scale", RELIABILITY)
def test_pvqd_reliability_and_dispersion(three_slots, scale):
    found = three_slots.loc[scale]
    keys = [("all raters", f"ICC({case},{k})") for k in "1k" for case in "123"]
    keys += [("all raters", "Fisher ICC"), ("retest", "ICC(3,k)"), ("retest", "Pearson r")]
    assert list(found.loc[keys, "value"]) == pytest.approx(RELIABILITY[scale], abs=5.1e-5)
    *values, worst = DISPERSION[scale]
    assert list(found.loc["dispersion", "value"]) == pytest.approx(values, abs=5.1e-4)
    assert "".join(found.loc["dispersion", "note"]).replace("recording", "").strip() == worst


@pytest.mark.parametrize("cost", GRADE_KAPPAS)
def test_pvqd_grade_kappas(three_slots, cost):
    keys = [("first ratings", f"{name} kappa ({cost})") for name in ("Fleiss", "Hubert", "Light")]
    scopes = [
        "pair 1 & 2",
        "pair 1 & 3",
        "pair 2 & 3",
        "retest 1",
        "retest 2",
        "retest 3",
        "retest",
    ]
    keys += [(scope, f"Cohen kappa ({cost})") for scope in scopes]
    found = three_slots.loc["grbas_grade"].loc[keys, "value"]
    assert list(found) == pytest.approx(GRADE_KAPPAS[cost], abs=5.1e-5)


def test_pvqd_grade_with_its_fourth_slot(shared_data):
    found = statistics(shared_data / "pvqd/ratings/grbas_grade_ratings.csv").loc["grbas_grade"]
    keys = [("all raters", "ICC(1,1)"), ("all raters", "ICC(1,k)"), ("retest", "Pearson r")]
    keys += [("retest", "ICC(3,k)"), ("all raters", "ICC(2,1)")]
    expected = [0.7676, 0.9127, 0.8362, 0.9108, 0.7668]
    assert list(found.loc[keys, "value"]) == pytest.approx(expected, abs=5.1e-5)
    assert list(found.loc[keys, "n"]) == [296, 296, 937, 937, 296]
    assert list(found.loc[keys, "suits"] != "") == [False, True, False, False, False]
    assert found.loc[("first ratings", "ICC(1,1)"), "suits"] == "one rater"


def test_pvqd_one_slot_against_the_others(three_slots):
    found = three_slots.loc["severity"].loc["all raters", "value"]
    assert found["MAE against the others' mean"] == pytest.approx(11.790, abs=5.1e-4)
    assert found["r against the others' mean"] == pytest.approx(0.8308, abs=5.1e-5)


def test_pvqd_reference(of_three_slots):
    scores = reference_scores(of_three_slots).scores
    grade = scores[scores["scale"] == "grbas_grade"].set_index("recording")
    found = [grade["reference"].mean(), *grade.loc[["BL01", "BL02"], "reference"]]
    assert found == pytest.approx([1.05855, 0.63913, 2.66329], abs=5.1e-6)
    assert (grade["reference"] - grade["mean"]).abs().max() == pytest.approx(0.062, abs=5.1e-4)


def test_pvqd_demographics(pvqd, shared_data):
    speakers = describe_speakers(shared_data / "pvqd/demographics.csv", pvqd)
    table = speakers.table.set_index(["characteristic", "group"])
    assert list(table.loc["severity band", "all"]) == [117, 95, 49, 33, 2]
    by_site = table.loc[("severity", "mean"), ["BL", "LA", "NYU", "PT", "SJ"]]
    assert list(by_site) == pytest.approx([34.3, 21.0, 30.1, 38.5, 14.5], abs=0.051)
    assert list(table.loc["gender"].index) == ["female", "male"]
    assert (speakers.without_details, speakers.without_ratings) == ([], ["PT105"])


def test_demographics_by_speaker_skip_summary_rows_and_refuse_impossible_ages(tmp_path):
    text = "file,speaker,severity\na,p1,15.5\nb,p1,15\nc,p2,80\n"
    ratings = read_ratings([write(tmp_path, text)])
    people = "speaker,Sex,Age\np1,F,30\nP2,male,60\n,,45\nAge range,,30-60\n"
    table = describe_speakers(write(tmp_path, people, "people.csv"), ratings).table
    found = table.set_index(["characteristic", "group"])["all"]
    assert (found["age", "mean"], found["gender", "female"]) == (40, 2)
    assert list(found["severity band"]) == [1, 1, 0, 1]
    with pytest.raises(DaltError, match="row 2, column age: '1970'"):
        describe_speakers(write(tmp_path, "id,age\np1,1970\n", "people.csv"), ratings)


def test_the_reference_of_a_worked_example():
    table = pd.DataFrame([[1, 2, 3], [2, 2, 2], [1, np.nan, 3], [np.nan, 2, np.nan]])
    table.columns = ["a", "b", "c"]
    pairs = {("a", "b"): 0.7, ("a", "c"): 0.5, ("b", "c"): 0.3}
    found, is_equal = weighted_reference(table, RaterWeights({"a": 0.8, "b": 0.6, "c": 0.4}, pairs))
    assert list(found) == pytest.approx([1.70222, 2, 2 / 1.2, 2], abs=5e-6)
    assert not is_equal.any()


def test_raters_below_chance_get_equal_weights_and_a_note(dalt, tmp_path):
    ratings = write_wide(tmp_path, [[0, 3], [3, 0], [1, 2]], "grade.csv")
    assert dalt("voice", "reference", ratings, "--csv", "out.csv").code == 0
    scores, weights = pd.read_csv("out.csv"), pd.read_csv("out_weights.csv")
    assert list(scores["reference"]) == [1.5] * 3
    assert scores["note"].str.startswith("equal weights").all()
    assert list(weights["weight"]) == [1, 1, 0]


def test_scales_pool_their_terms_before_dividing(tmp_path):
    text = "file,rater,grade,asthenia\na,x,0,0\na,y,0,1\nb,x,3,1\nb,y,3,0\n"
    found = statistics(write(tmp_path, text))["value"].xs("Cohen kappa (linear)", level=2)
    # Observed costs of 0 and 1, against chance costs of 1.5 and 0.5.
    assert found.xs("all raters", level=1).to_dict() == pytest.approx(
        {"grbas_grade": 1, "grbas_asthenia": -1, "GRBAS pooled": 0.5}
    )


def test_equal_scores_leave_statistics_undefined_and_say_why(dalt, tmp_path):
    ratings = write_wide(tmp_path, np.full((12, 3), 1.1), "grade.csv")
    outcome = dalt("voice", "agreement", ratings, "--csv", "out.csv")
    assert "undefined: the scores do not vary enough" in outcome.out
    raters = pd.read_csv("out.csv").query("scope == 'all raters'").set_index("statistic")["value"]
    assert raters.dropna().to_dict() == pytest.approx(
        {"proportion of agreement": 1, "MAE against the others' mean": 0, SEM: 0}, abs=1e-7
    )


@pytest.mark.parametrize(("options", "suited"), [([], "ICC(2,1)"), (["--slots"], "ICC(1,1)")])
def test_the_design_picks_the_statistic(dalt, tmp_path, options, suited):
    ratings = write_wide(tmp_path, np.random.default_rng(0).integers(0, 100, (12, 3)), "pitch.csv")
    assert dalt("voice", "agreement", ratings, "--csv", "out.csv", *options).code == 0
    row = pd.read_csv("out.csv").query("suits == 'one rater'").iloc[0]
    assert row["statistic"] == suited
    assert row["low"] < row["value"] < row["high"]


def test_rotating_raters_have_no_two_way_icc(tmp_path):
    scores = np.random.default_rng(0).integers(0, 4, (30, 6)).astype(float)
    scores[(np.arange(30)[:, None] + np.arange(6)) % 6 > 1] = np.nan
    found = statistics(write_wide(tmp_path, scores)).loc[("score", "all raters")]
    assert "same raters throughout" in found.loc["ICC(2,1)", "note"]
    assert found.loc["ICC(1,1)", "n"] == 30


def test_one_rating_each_is_refused(dalt, tmp_path):
    outcome = dalt("voice", "agreement", write(tmp_path, "file,severity\na,1\nb,2\n"))
    assert outcome.code == 1
    assert "scored twice" in outcome.err


def test_the_standard_error_of_measurement_of_shrout_and_fleiss(tmp_path):
    """Their mean square within subjects is 6.26."""
    scores = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    found = statistics(write_wide(tmp_path, scores)).loc[("score", "all raters", SEM)]
    assert found["value"] ** 2 == pytest.approx(6.26, abs=0.005)
    assert found["suits"] == "one rating's error"


def test_the_most_disputed_recordings_come_first(dalt, tmp_path):
    ratings = write_wide(tmp_path, [[10, 12, 14], [0, 30, 60], [5, np.nan, np.nan]], "pitch.csv")
    brief = dalt("voice", "agreement", ratings).out
    assert brief.splitlines()[2].startswith("What to quote")
    assert "v001" not in brief
    assert "Fisher" not in brief
    outcome = dalt("voice", "agreement", ratings, "--all", "--csv", "out.csv")
    assert outcome.out.index("disputed") < outcome.out.rindex("v001") < outcome.out.rindex("v000")
    assert pd.read_csv("out_disputed.csv").to_numpy().tolist() == [
        ["v001", "pitch", 30, 0, 60, 3],
        ["v000", "pitch", 2, 10, 14, 3],
    ]


def test_ratings_that_are_unclear_are_not_written_over(dalt, tmp_path):
    ratings = write_wide(tmp_path, [[1, 2], [3, 4]])
    other = write(tmp_path, "file,KT,weight\na,1,90\nb,50,80\n", "other.csv")
    assert "Will not write over" in dalt("voice", "agreement", "--csv", other, ratings).err


def test_a_table_beside_the_csv_never_replaces_the_demographics(dalt, tmp_path):
    ratings = write_wide(tmp_path, [[1, 2], [3, 4]], "severity.csv")
    people = write(tmp_path, "id,age\nv000,30\nv001,40\n", "study_demographics.csv")
    outcome = dalt("voice", "agreement", ratings, "--demographics", people, "--csv", "study.csv")
    assert (outcome.code, "an input of this command" in outcome.err) == (1, True)
    assert people.read_text() == "id,age\nv000,30\nv001,40\n"
    assert not (tmp_path / "study.csv").exists()


def test_scores_as_the_capev_form_has_them(shared_data):
    path = shared_data / "cases/sheets/consistent_intermittent.xlsx"
    table = read_ratings([path], "severity", ["KT", "MV", "JS"]).by_rater("severity")
    assert (table.loc["NYU1024", "kt"], table.loc["PT004", "mv"]) == (35, 20)


@pytest.mark.parametrize("name", ["plain.csv", "covariate.csv", "sheet_per_rater.xlsx"])
def test_a_clinics_sheets_are_read_once_the_raters_are_named(dalt, shared_data, name):
    command = ["voice", "agreement", shared_data / "cases/sheets" / name, "--scale", "severity"]
    asked = dalt(*command)
    assert (asked.code, "\n  --raters KT MV JS" in asked.err) == (1, True)
    assert dalt(*command, "--csv", "o.csv", "--raters", "KT", "MV", "JS").code == 0
    quoted = pd.read_csv("o.csv").query("scale == 'severity'").set_index("suits")
    assert quoted.loc["one rater", "value"] == pytest.approx(0.696, abs=5e-4)


@pytest.mark.parametrize("name", ["two_visits_wide.csv", "two_visits_long.csv"])
def test_two_visits_are_not_taken_for_repeats(dalt, shared_data, name):
    command = ["voice", "agreement", shared_data / "cases/sheets" / name]
    for named in ([], ["--raters", "KT", "MV", "JS"]):
        assert "count visits, or a rater's repeats" in dalt(*command, *named).err
    assert "in up to 2 trials" in dalt(*command, "--retest", *named).out


@pytest.mark.parametrize(
    ("name", "options", "icc_of_mean"),
    [
        ("covariates.csv", ["--raters", "KT", "MV", "RD"], 0.918),
        ("raters_above_scales.xlsx", ["--raters", "KT", "MV", "RD"], 0.918),
        ("scales_above_raters.xlsx", ["--raters", "KT", "MV", "RD"], 0.918),
        ("sessions_wide.csv", ["--raters", "KT", "MV", "RD"], 0.953),
        ("sessions_long.csv", [], 0.953),
        ("session_column.csv", [], 0.953),
        ("session_headers.csv", ["--raters", "KT", "MV", "RD"], 0.953),
    ],
)
def test_the_same_raters_in_seven_layouts(dalt, shared_data, name, options, icc_of_mean):
    path = shared_data / "cases/ratings" / name
    outcome = dalt("voice", "agreement", path, "--scale", "severity", "--csv", "o.csv", *options)
    assert "3 raters (kt, mv, rd)" in outcome.out
    quoted = pd.read_csv("o.csv").query("scale == 'severity'").set_index("suits")
    assert quoted.loc["one rater", "value"] == pytest.approx(0.788, abs=5e-4)
    assert quoted.loc["one rater", "band"] == "moderate to good"
    assert quoted.loc["the raters' mean", "value"] == pytest.approx(icc_of_mean, abs=5e-4)


@pytest.mark.parametrize(
    ("last", "advice"), [("75", "The same people rated"), ("", "Not every rater scored")]
)
def test_the_choice_of_statistics_is_explained(dalt, tmp_path, last, advice):
    table = write(tmp_path, f"file,Rater 1,Rater 2\na,10,20\nb,40,35\nc,55,60\nd,70,{last}\n")
    assert advice in dalt("voice", "agreement", table, "--scale", "severity").out
