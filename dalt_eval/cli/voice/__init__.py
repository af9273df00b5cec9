"""The `dalt voice` group."""

from dalt_eval.cli.parsing import App
from dalt_eval.cli.voice import features, models, predicting, ratings, segmenting

app = App("Rate voices, measure them, and compare their raters.")
for group in (predicting, segmenting, features, ratings, models):
    app.add_typer(group.app)
