"""The `dalt voice` group."""

from dalt_eval.cli.parsing import App
from dalt_eval.cli.voice import features, models, predicting, ratings

app = App("Clinical voice quality: rater agreement, acoustic features and predicted ratings.")
for group in (predicting, models, ratings, features):
    app.add_typer(group.app)
