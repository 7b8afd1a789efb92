"""Sanity tests, and the scoring of explainers against them."""
