"""Explainers on the user's own model, where no word is known to be unused."""
