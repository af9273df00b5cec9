"""Clinical voice quality: ratings, agreement, acoustics and prediction."""
