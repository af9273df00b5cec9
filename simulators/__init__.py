"""Simulated data, stand-in hosts and plain slow methods, for the tests and the benchmarks."""
