"""The `dalt voice` group."""

from dalt_eval.cli import voice_features, voice_models, voice_ratings
from dalt_eval.cli.parsing import App

app = App("Clinical voice quality: rater agreement, acoustic features and predicted ratings.")
for group in (voice_models, voice_ratings, voice_features):
    app.add_typer(group.app)
