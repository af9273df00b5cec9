"""The commands on the published listening test."""
