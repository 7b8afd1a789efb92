"""Explainers: one method a file, each with its specification."""
