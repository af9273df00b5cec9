"""Tables of ratings for the voice tests."""

import numpy as np
import pandas as pd

from dalt_eval.voice.agreement import agreement_table
from dalt_eval.voice.ratings import read_ratings


def write(folder, text, name="ratings.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def write_wide(folder, scores, name="ratings.csv"):
    """A row a recording and a column a rater."""
    scores = np.asarray(scores, dtype=float)
    table = pd.DataFrame(scores, columns=[f"rater{i + 1}" for i in range(scores.shape[1])])
    table.insert(0, "file", [f"v{i:03}" for i in range(len(table))])
    table.to_csv(folder / name, index=False)
    return folder / name


def statistics(path, scale=None):
    """The table of agreement, indexed by scale, scope and statistic."""
    table = agreement_table(read_ratings([path], scale))
    return table.set_index(["scale", "scope", "statistic"]).sort_index()
