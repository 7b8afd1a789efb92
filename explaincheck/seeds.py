"""Seeds that depend on what is computed, never on when or where."""

import hashlib
import json

import numpy as np


def derive_seed(*parts: str | int) -> int:
    """A 63-bit seed from the run's seed and the names of a piece of work."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1


def derive_rng(*parts: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*parts))
