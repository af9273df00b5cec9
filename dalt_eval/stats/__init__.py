"""Pure functions on tables."""
