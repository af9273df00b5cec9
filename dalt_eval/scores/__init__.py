"""From answers to scores, their intervals and the human estimate."""
