"""The `dalt voice` group."""

from dalt_eval.cli.parsing import App
from dalt_eval.cli.voice import features, models, predicting, ratings, segmenting

app = App("Clinical voice quality: predicted ratings, acoustic measures and rater agreement.")
for group in (predicting, segmenting, features, ratings, models):
    app.add_typer(group.app)
