"""Where a dependency tree's words and arcs go, one drawing for each sentence."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from explaincheck.text.trees import Tree, subtrees

LETTER, GAP, LEVEL = 8.5, 14, 20


class Word(NamedTuple):
    text: str
    # Its first token's position, by which the page colours it.
    position: int
    left: float
    width: float


class Arc(NamedTuple):
    head: float
    child: float
    top: float
    relation: str


class Drawing(NamedTuple):
    words: list[Word]
    arcs: list[Arc]
    width: float
    # The line on which arcs end.
    base: float


def drawings_of(tree: Tree, texts: Sequence[str]) -> list[Drawing]:
    roots = [
        words for head, words in zip(tree.heads, subtrees(tree.heads), strict=True) if head < 0
    ]
    return [_drawing(tree, texts, words) for words in roots]


def _drawing(tree: Tree, texts: Sequence[str], members: Sequence[int]) -> Drawing:
    widths = [GAP + max(LETTER * _cells(texts[w]), 5.5 * len(tree.relations[w])) for w in members]
    lefts = [0, *accumulate(widths)]
    words = {
        word: Word(texts[word], tree.words[word][0], left, width)
        for word, left, width in zip(members, lefts, widths, strict=False)
    }
    spans = {w: sorted((w, tree.heads[w])) for w in members if tree.heads[w] >= 0}
    levels: dict[int, int] = {}
    for word in sorted(spans, key=lambda word: spans[word][1] - spans[word][0]):
        low, high = spans[word]
        under = (levels[w] for w in levels if spans[w][0] < high and low < spans[w][1])
        levels[word] = 1 + max(under, default=0)
    base = LEVEL * max(levels.values(), default=0) + GAP
    centres = {number: word.left + word.width / 2 for number, word in words.items()}
    arcs = [
        Arc(centres[tree.heads[w]], centres[w], base - LEVEL * level, tree.relations[w])
        for w, level in levels.items()
    ]
    return Drawing(list(words.values()), arcs, lefts[-1], base)


def _cells(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
