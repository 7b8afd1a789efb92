"""The words that a model knows."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from explaincheck.text.passage import Passage
from explaincheck.text.tokens import normal_form

OCCLUDED = 0  # stands where a word was removed by occlusion; its vector is zero
UNKNOWN = 1
RESERVED = 2
# A word in a pair's second text is another word than in the first. No token holds a tab.
SECOND = "\t"

Ids = NDArray[np.int64]


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._ids = {word: index for index, word in enumerate(self.words, RESERVED)}

    @classmethod
    def count(
        cls, texts: Iterable[Sequence[str]], min_count: int = 2, limit: int = 100_000
    ) -> "Vocabulary":
        """The most frequent words of `texts`."""
        counts = Counter(word for tokens in texts for word in _words(tokens))
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        return cls([word for word in ranked[:limit] if counts[word] >= min_count])

    def __len__(self) -> int:
        return len(self.words) + RESERVED

    def encode(self, tokens: Sequence[str]) -> Ids:
        return np.array([self._ids.get(word, UNKNOWN) for word in _words(tokens)], dtype=np.int64)

    def warning(self, texts: Iterable[Sequence[str]], subject: str) -> str | None:
        """What to tell the user if most tokens of `texts` are not among the words."""
        known = Counter(word in self._ids for tokens in texts for word in _words(tokens))
        if known[False] <= known[True]:
            return None
        return (
            f"{known[False] / known.total():.0%} of the tokens of {subject} are unknown to the "
            "testbed, which reads them all as one word. Is it the language of the training texts?"
        )


def _words(tokens: Sequence[str]) -> list[str]:
    words = [normal_form(token) for token in tokens]
    if isinstance(tokens, Passage) and tokens.boundary is not None:
        words[tokens.boundary :] = [SECOND + word for word in words[tokens.boundary :]]
    return words
