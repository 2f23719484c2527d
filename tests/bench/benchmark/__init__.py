"""Carpool beside its yardsticks. docs/benchmarks.md gives the method."""
