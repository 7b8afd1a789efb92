"""Torch models, their training, the fast engine, and adapters for users' models."""
