"""Putting trials to models."""
