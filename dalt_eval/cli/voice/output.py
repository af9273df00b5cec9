"""What several voice commands print or write in the same way."""

from pathlib import Path

from dalt_eval.base.errors import counted, listing
from dalt_eval.cli.printing import remark, say
from dalt_eval.voice.ratings import Ratings

# The summary of a table of ratings names the raters only if there are at most this many.
MAX_NAMED = 12


def describe_ratings(ratings: Ratings) -> None:
    """Print how many recordings, scales and raters were read, so that a misread table shows."""
    for line in ratings.remarks:
        remark(line)
    names = sorted(ratings.scores["rater"].unique())
    line = (
        f"{counted(len(ratings.recordings), 'recording')} on "
        f"{counted(len(ratings.scales), 'scale')}: {counted(len(ratings.scores), 'score')} by "
        f"{counted(len(names), 'rater')}"
    )
    if 0 < len(names) <= MAX_NAMED:
        line += f" ({', '.join(names)})"
    if ratings.scores["trial"].max() > 1:
        line += f", in up to {ratings.scores['trial'].max()} trials"
    if len(ratings.means):
        line += f", and {counted(len(ratings.means), 'mean rating')}"
    say(f"{line}.\n")


def beside(csv: Path, name: str) -> Path:
    """The file for a command's further table: `out_weights.csv` beside `out.csv`."""
    return csv.with_stem(f"{csv.stem}_{name}")


def remark_on(headline: str, items: list[str]) -> None:
    if items:
        remark(listing(f"{headline} ({len(items):,})", items))
