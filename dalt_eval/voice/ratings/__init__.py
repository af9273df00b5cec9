"""Tables of perceptual ratings: header -> columns -> a row for each score -> `Ratings`."""

from dalt_eval.voice.ratings.reading import Ratings, read_ratings

__all__ = ["Ratings", "read_ratings"]
