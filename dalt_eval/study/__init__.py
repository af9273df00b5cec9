"""The published listening test: reading it, analysing it, and putting its items to models."""
