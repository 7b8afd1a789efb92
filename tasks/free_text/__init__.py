"""The stages of `nle train` and `nle attack`."""
