"""The study's statistics the plain slow way: loops over rows, and none of the product's code."""

import math
import random
import statistics
from collections import defaultdict

from scipy import stats

ITEM = ("test_type", "condition", "feature", "present_word", "absent_word", "talker")


def kept_ratings(study):
    passed = {
        job["session_id"]
        for job in study.human["job"]
        if job["golden_question_passed"] and job["trap_question_passed"]
    }
    return [row for row in study.human["ratingsession"] if row["session_id"] in passed]


def grouped(rows, by):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in by)].append(row)
    return dict(sorted(groups.items()))


def sign(row):
    return 1 if row.get("answer", row.get("predicted_word")) == row["present_word"] else -1


def model_rows(study, models, carrier):
    stems = [model.replace("/", "_").replace("-", "_").replace(".", "_") for model in models]
    settings = ("with", "without") if carrier == "both" else (carrier,)
    names = [f"results_{stem}_{setting}_carrier_phrase" for stem in stems for setting in settings]
    return [row for name in names for row in study.asr[name]]


def human_scores(study, by):
    return {
        key: statistics.fmean(statistics.fmean(map(sign, r)) for r in grouped(rows, ITEM).values())
        for key, rows in grouped(kept_ratings(study), by).items()
    }


def asr_scores(study, models, metric, carrier, by):
    scores = {}
    for key, rows in grouped(model_rows(study, models, carrier), by).items():
        votes = [(sign(row), row["probability_generated_text"]) for row in rows]
        if metric == "HARD_VOTING":
            scores[key] = sum(vote for vote, _ in votes) / len(votes)
        elif metric == "SOFT_VOTING":
            scores[key] = sum(vote * p for vote, p in votes) / sum(p for _, p in votes)
        else:
            ratios = (vote * math.log(min(p, 1 - 2**-24) / max(1 - p, 2**-24)) for vote, p in votes)
            scores[key] = sum(ratios) / len(grouped(rows, ITEM))
    return scores


def left_out_errors(points, fold):
    """One fold's errors under the regression on the others. Each point is (fold, x, y)."""
    line = statistics.linear_regression(*zip(*(p[1:] for p in points if p[0] != fold), strict=True))
    return [y - line.slope * x - line.intercept for f, x, y in points if f == fold]


def left_out_rmse(points):
    return rms([e for fold in {p[0] for p in points} for e in left_out_errors(points, fold)])


def rms(values):
    return math.sqrt(statistics.fmean(value**2 for value in values))


def williams(y, first, second):
    a, b = statistics.correlation(first, y), statistics.correlation(second, y)
    q, n = statistics.correlation(first, second), len(y)
    determinant = 1 - a * a - b * b - q * q + 2 * a * b * q
    below = 2 * determinant * (n - 1) / (n - 3) + ((a + b) / 2) ** 2 * (1 - q) ** 3
    t = (a - b) * math.sqrt((n - 1) * (1 + q) / below)
    return t, 2 * stats.t.sf(abs(t), n - 3)


def split_halves(items, n_iterations, ratings_per_item=8):
    """The corrected correlation of each split. `items` are lists of scores."""
    generator, half, corrected = random.Random(0), ratings_per_item // 2, []
    for _ in range(n_iterations):
        first, second = [], []
        for scores in items:
            drawn = generator.sample(scores, ratings_per_item)
            first.append(sum(drawn[:half]) / half)
            second.append(sum(drawn[half:]) / half)
        r = statistics.correlation(first, second)
        corrected.append(2 * r / (1 + r))
    return corrected


def item_scores(study):
    return [[sign(row) for row in rows] for rows in grouped(kept_ratings(study), ITEM).values()]


def ece(rows):
    gaps = defaultdict(float)
    for row in rows:
        p = row["probability_generated_text"]
        gaps[min(int(p * 10), 9)] += p - (sign(row) > 0)
    return sum(map(abs, gaps.values())) / len(rows)
