"""Designs, and the audio for them."""
