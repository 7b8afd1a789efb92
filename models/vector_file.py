"""Reads word vectors from a GloVe or word2vec text file, gzipped or not."""

import re
import zlib
from collections.abc import Collection

import fsspec
import numpy as np

from explaincheck.errors import InputError
from explaincheck.game import Floats
from explaincheck.text.tokens import normal_form

MIN_COVERAGE = 0.05
_NUMBER = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?")


def read_vectors(path: str, words: Collection[str]) -> dict[str, Floats]:
    """The vectors that the file has for `words`."""
    found = _known_vectors(path, set(words))
    if len(found) < max(1, MIN_COVERAGE * len(words)):
        raise InputError(
            f"{path} has vectors for only {len(found)} of the data's {len(words)} words. "
            "Use vectors of the data's language, or leave testbed.vectors empty."
        )
    return found


def _known_vectors(path: str, wanted: set[str]) -> dict[str, Floats]:
    found: dict[str, Floats] = {}
    size = number = 0
    try:
        with fsspec.open(path, "rt", compression="infer", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                fields = line.rstrip().replace("\t", " ").split(" ")
                is_header = number == 1 and len(fields) == 2 and all(map(str.isdigit, fields))
                if is_header or fields == [""]:
                    continue
                size = size or len(fields) - 1
                too_many = len(fields) > size + 1 and all(map(_NUMBER.fullmatch, fields[1:-size]))
                if too_many or not 0 < size < len(fields):
                    raise ValueError(f"it has {len(fields) - 1} numbers, not {size or 'several'}")
                # A few of GloVe's words hold spaces, so the numbers are counted from the right.
                word = " ".join(fields[:-size])
                form = normal_form(word)
                if form in wanted and (form not in found or word == form):
                    found[form] = np.array(fields[-size:], dtype=np.float64)
                    if not np.isfinite(found[form]).all():
                        raise ValueError("it holds NaN or infinity")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save binary word2vec as text.") from None
    except (ValueError, OSError, EOFError, ImportError, zlib.error) as error:
        if number and isinstance(error, ValueError):
            raise InputError(f"Line {number} of {path} is not a word vector: {error}.") from None
        raise InputError(f"Cannot read the word vectors {path}: {error}.") from None
    return found
