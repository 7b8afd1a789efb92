"""Measurements and fault drills. docs/benchmarks.md has their commands and their results."""
