"""Words as numbers, and back."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from explaincheck.text.tokens import normal_form, split_tokens

PAD, UNKNOWN, END, START = range(4)
_GLUED = re.compile(r" (?=[.,!?;:)]|-)|(?<=[(-]) ")


def words_of(text: str) -> list[str]:
    # The rules of the attack write "does n't".
    return [normal_form(token) for token in split_tokens(text.replace(" n't", "n't"))]


def spelled(words: Iterable[str]) -> str:
    return _GLUED.sub("", " ".join(words))


def common(texts: Iterable[Sequence[str]], least: int) -> list[str]:
    counts = Counter(word for words in texts for word in words)
    return sorted((w for w in counts if counts[w] >= least), key=lambda w: (-counts[w], w))


class Lexicon:
    """Reserved numbers, a start for each label, the words that can be written, and the others."""

    def __init__(self, words: Sequence[str], writable: int, labels: int) -> None:
        self.first = START + 1 + labels
        self.words, self.writable = list(words), self.first + writable
        self._ids = {word: number for number, word in enumerate(words, self.first)}

    def __len__(self) -> int:
        return self.first + len(self.words)

    def numbered(self, words: Sequence[str], strangers: dict[str, int]) -> list[int]:
        """A word that it lacks gets a passing number in `strangers`, so that it can be copied."""
        size, known = len(self), self._ids
        found = [known.get(w) or strangers.setdefault(w, size + len(strangers)) for w in words]
        return [*found, END]

    def text(self, numbers: Sequence[int], strangers: dict[str, int]) -> str:
        size, passing = len(self), list(strangers)
        return spelled(
            self.words[n - self.first] if n < size else passing[n - size] for n in numbers
        )


def padded(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    grid = np.full((len(rows), max(map(len, rows))), PAD)
    for line, row in zip(grid, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(grid).to(device)
