"""From recordings to ratings: recognition -> proposal -> measuring -> predictor -> voice_model."""
