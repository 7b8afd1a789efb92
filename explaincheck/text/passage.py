"""A text, or a pair of texts, as the tokens that are a game's features."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

from explaincheck.errors import InputError
from explaincheck.text.tokens import tokenize


class Passage(tuple[str, ...]):
    """A tuple of tokens that also knows how they stood in the text.

    In a pair, the second text begins at position `boundary`. `glued` holds the positions of the
    tokens that no space came before. A plain list of tokens is one text with spaces between all.
    """

    boundary: int | None
    glued: frozenset[int]

    def __new__(
        cls, tokens: Iterable[str], boundary: int | None = None, glued: Iterable[int] = ()
    ) -> Self:
        passage = super().__new__(cls, tokens)
        if boundary is not None and not 0 <= boundary <= len(passage):
            raise InputError(f"A pair's boundary must be from 0 to {len(passage)}, not {boundary}.")
        passage.boundary, passage.glued = boundary, frozenset(glued)
        return passage

    @classmethod
    def of(cls, tokens: Sequence[str]) -> "Passage":
        return tokens if isinstance(tokens, Passage) else cls(tokens)

    @classmethod
    def read(cls, text: str, second: str | None = None) -> "Passage":
        first, rest = tokenize(text), tokenize(second or "")
        glued = [
            position
            for start, tokens in ((1, first), (len(first) + 1, rest))
            for position, (before, token) in enumerate(pairwise(tokens), start)
            if before.end == token.start
        ]
        boundary = None if second is None else len(first)
        return cls((token.text for token in (*first, *rest)), boundary, glued)

    @property
    def fields(self) -> list[range]:
        """The positions of each text."""
        if self.boundary is None:
            return [range(len(self))]
        return [range(self.boundary), range(self.boundary, len(self))]

    def only(self, positions: Iterable[int]) -> "Passage":
        """The tokens at these ascending positions."""
        kept = list(positions)
        boundary = None if self.boundary is None else sum(p < self.boundary for p in kept)
        glued = [n for n, pair in enumerate(pairwise(kept), 1) if self._touch(*pair)]
        return Passage((self[position] for position in kept), boundary, glued)

    def cut(self, limit: int) -> "Passage":
        """At most `limit` tokens. A pair loses the end of its longer text first."""
        return self if len(self) <= limit else self.only(self.within(limit))

    def within(self, limit: int) -> list[int]:
        """The positions that `cut` keeps."""
        if self.boundary is None:
            return list(range(min(limit, len(self))))
        first, second = self.fields
        room = min(len(first), max(limit - len(second), (limit + 1) // 2))
        return [*first[:room], *second[: limit - room]]

    def rewritten(self, words: Sequence[str]) -> "Passage":
        """Other words in the same places, with a space wherever two would run into one."""
        apart = (p for p in self.glued if (words[p - 1], words[p]) != self[p - 1 : p + 1])
        merging = {p for p in apart if len(tokenize(words[p - 1] + words[p])) < 2}
        return Passage(words, self.boundary, self.glued - merging)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(map(self.spell, self.fields))

    def spell(self, positions: Iterable[int], words: Sequence[str] | None = None) -> str:
        """The tokens at these ascending positions as one string; `words` stand in for them."""
        words, pieces, before = words or self, [], None
        for position in positions:
            if before is not None and not (self.glued and self._touch(before, position)):
                pieces.append(" ")
            pieces.append(words[position])
            before = position
        return "".join(pieces)

    def _touch(self, left: int, right: int) -> bool:
        if not all(position in self.glued for position in range(left + 1, right + 1)):
            return False
        # Deleting the hyphen of "well-made" must not make a new word. A script without spaces
        # has a token for each character, and stays without spaces.
        return right == left + 1 or len(tokenize(self[left] + self[right])) > 1
