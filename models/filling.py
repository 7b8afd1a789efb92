"""Where the words come from that stand in for removed ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.game import AnyRemoval, Draws, Masks
from explaincheck.seeds import derive_rng, derive_seed
from explaincheck.text.passage import Passage

MOST_BACKGROUND = 1000
# From the kept words of each row and its draw number to a word for every position. The flag asks
# for words that differ from those they replace, where the source can see to that.
Fill = Callable[[Masks, Draws, bool], list[list[str]]]


class Filler(Protocol):
    @property
    def removal(self) -> AnyRemoval: ...

    @property
    def identity(self) -> Any:
        """All that decides its words, as JSON."""

    def bind(self, passage: Passage, seed: int) -> Fill: ...


@dataclass(frozen=True)
class DataSample:
    """A draw is one other text, which gives the word at the same place, going round if short."""

    texts: Sequence[Passage]
    removal: AnyRemoval = "sample"

    @classmethod
    def of(cls, texts: Sequence[Passage]) -> "DataSample":
        usable = [text for text in texts if all(text.fields)]
        usable.sort(key=lambda text: derive_seed("background", *text))
        return cls(usable[:MOST_BACKGROUND])

    @property
    def identity(self) -> str:
        return storage.digest([(text, text.boundary) for text in self.texts])

    def bind(self, passage: Passage, seed: int) -> Fill:
        others = [text for text in self.texts if text != passage]
        if not others:
            raise InputError("--removal sample draws words from other texts, and there is none.")
        order = derive_rng(seed, "background").permutation(len(others))

        def words(draw: int) -> list[str]:
            other = others[order[draw % len(order)]]
            # Single texts may serve both halves of a pair.
            sources = zip(passage.fields, 2 * other.fields, strict=False)
            return [other[its[n % len(its)]] for own, its in sources for n in range(len(own))]

        return lambda contexts, draws, differ: list(map(words, draws.tolist()))
