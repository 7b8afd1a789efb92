"""Dependency trees, aligned with a passage's tokens by their characters."""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

from explaincheck.errors import InputError
from explaincheck.storage import Record
from explaincheck.text.passage import Passage
from explaincheck.text.table import quote
from explaincheck.text.units import Units

_UNSEEN = regex.compile(r"[\s\p{Cc}\p{Cf}]")


class Sentence(NamedTuple):
    """As a parser gives it. A form is a stretch of the text, which holds one word or several."""

    forms: list[str]
    # For each word: the number of its form; its head's number, or -1; and its relation to that.
    owners: list[int]
    heads: list[int]
    relations: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.forms)

    def depths(self) -> list[int]:
        """Refuses what is no tree."""
        if not all(-1 <= head < len(self.heads) for head in self.heads):
            raise InputError(
                f"The tree of {quote(self.text)} has a head that is none of its words."
            )
        try:
            return depths_of(self.heads)
        except ValueError:
            raise InputError(f"The tree of {quote(self.text)} has a cycle.") from None


class Tree(Record):
    """A forest, with a root for each sentence. A word is the positions of its tokens."""

    words: Units
    heads: list[int]
    relations: list[str]
    parser: str


def depths_of(heads: Sequence[int]) -> list[int]:
    depths = {-1: -1}
    for word in range(len(heads)):
        path: list[int] = []
        while word not in depths:
            if len(path) > len(heads):
                raise ValueError("a cycle")
            path.append(word)
            word = heads[word]
        depths |= {node: depths[word] + step for step, node in enumerate(reversed(path), 1)}
    return [depths[word] for word in range(len(heads))]


def subtrees(heads: Sequence[int]) -> list[list[int]]:
    """For each word, itself and all below it, in the text's order."""
    found: list[list[int]] = [[] for _ in heads]
    for word in range(len(heads)):
        above = word
        while above >= 0:
            found[above].append(word)
            above = heads[above]
    return found


def letters(text: str) -> str:
    """What a text and its parse must share: tokenisers differ in spaces, and in nothing else."""
    return str(_UNSEEN.sub("", unicodedata.normalize("NFKD", text)))


def shared_length(one: str, other: str) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def align(passage: Passage, sentences: Sequence[Sequence[Sentence]], parser: str) -> Tree:
    """`sentences` go by the passage's texts, and the last of each may run on past a cut.

    Tokens and forms that overlap become one word, which hangs where the highest of them does.
    """
    words: Units = []
    heads, relations = list[int](), list[str]()
    for field, own in zip(passage.fields, sentences, strict=True):
        tokens = [letters(passage[position]) for position in field]
        forms = [letters(form) for sentence in own for form in sentence.forms]
        _check_match("".join(tokens), "".join(forms))
        ends, form_ends = list(accumulate(map(len, tokens))), list(accumulate(map(len, forms)))
        breaks = sorted({*ends[-1:], *set(ends) & set(form_ends)})
        first, places = len(words), _places(ends, breaks)
        words += [[] for _ in breaks]
        for position, place in zip(field, places, strict=True):
            words[first + place].append(position)
        # A form that begins after the cut belongs to no word.
        starts = [
            min(start + 1, end) for start, end in zip([0, *form_ends], form_ends, strict=False)
        ]
        hung = _hung(own, _places(starts, breaks), len(breaks))
        heads += [head if head < 0 else first + head for head, _ in hung]
        relations += [relation for _, relation in hung]
    return Tree(words=words, heads=heads, relations=relations, parser=parser)


def _places(ends: Sequence[int], breaks: Sequence[int]) -> list[int]:
    return [bisect_left(breaks, end) for end in ends]


def _hung(sentences: Sequence[Sentence], places: list[int], count: int) -> list[tuple[int, str]]:
    best: dict[int, tuple[int, int, str]] = {}
    for sentence in sentences:
        own, places = [places[form] for form in sentence.owners], places[len(sentence.forms) :]
        for word, depth in enumerate(sentence.depths()):
            head = sentence.heads[word]
            while head >= 0 and own[head] >= count:
                head = sentence.heads[head]
            found = depth, own[head] if head >= 0 else -1, sentence.relations[word]
            best[own[word]] = min(best.get(own[word], found), found, key=lambda one: one[0])
    return [best[word][1:] if word in best else (-1, "") for word in range(count)]


def _check_match(text: str, parsed: str) -> None:
    if not parsed.startswith(text):
        same = shared_length(text, parsed)
        raise InputError(
            f"The tree does not match the text: after {quote(text[:same][-20:])} the text has "
            f"{quote(text[same:][:20])}, and the tree {quote(parsed[same:][:20])}."
        )
