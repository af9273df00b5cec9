"""From recordings to ratings: tasks -> measuring -> predictor -> voice_model."""
