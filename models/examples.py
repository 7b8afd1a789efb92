"""The rule models of figures 3.1 to 3.3 of Camburu, "Explaining Deep Neural Networks"."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np

from explaincheck.errors import InputError
from explaincheck.game import Floats, Masks, Removal, Responder

PREFIX = "example:"
# An occluded word is None, and still takes its place.
Words = Sequence[str | None]
_SENTIMENTS = {
    "amazing": 1.0,
    "good": 0.6,
    "refreshing": 0.6,
    "bad": -0.6,
    "peculiar": -0.3,
    "horrible": -1.0,
}
_ASPECTS = {"tast": "taste", "smell": "smell", "appear": "appearance"}


@dataclass(frozen=True)
class RuleModel:
    name: str
    rule: Callable[[Words], float]
    kind: ClassVar[str] = "rules"
    batch_size: ClassVar[int] = 1 << 14
    # As in the figures.
    removal: ClassVar[Removal] = "occlude"

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        return lambda masks: [
            self.rule(list(row.values())) for row in _rows(tokens, masks, removal)
        ]


def _rows(tokens: Sequence[str], masks: Masks, removal: Removal) -> Iterator[dict[int, str | None]]:
    """What the model sees of each mask, by position."""
    words = [token.lower() for token in tokens]
    for mask in masks.tolist():
        yield {
            p: w if mask[p] else None
            for p, w in enumerate(words)
            if mask[p] or removal == "occlude"
        }


def _movie(words: Words) -> float:
    if ("very", "good") in pairwise(words):
        return 0.9
    return 0.7 if "nice" in words else 0.6 if "good" in words else 0.0


def _aspect_scores(words: Words) -> dict[str, float]:
    """Each sentiment goes to the nearest aspect; to the earlier one, if two are as near."""
    aspects = {
        place: aspect
        for place, word in enumerate(words)
        for stem, aspect in _ASPECTS.items()
        if word and word.startswith(stem)
    }
    found: dict[str, list[float]] = {}
    for place, word in enumerate(words):
        if aspects and word in _SENTIMENTS:
            nearest = min(aspects, key=lambda other: abs(other - place))
            found.setdefault(aspects[nearest], []).append(_SENTIMENTS[word])
    return {
        aspect: _clipped(sum(scores)) if min(scores) < 0 < max(scores) else max(scores, key=abs)
        for aspect, scores in found.items()
    }


def _beer(aspect: str | None, words: Words) -> float:
    scores = _aspect_scores(words)
    return scores.get(aspect, 0.0) if aspect else _clipped(sum(scores.values()))


def _clipped(score: float) -> float:
    return max(-1.0, min(1.0, score))


class HiddenChannel:
    """Figure 3.3: a selector-predictor that relies on "good", yet selects the word before it."""

    name, kind, batch_size = PREFIX + "hidden-channel", "rules", 1 << 14
    removal: Removal = "occlude"

    def bind(self, tokens: Sequence[str], removal: Removal) -> "_HiddenText":
        return _HiddenText(tokens, removal)

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        text = self.bind(tokens, removal)
        return lambda masks: text.predict_from(text.select(masks))


@dataclass(frozen=True)
class _HiddenText:
    tokens: Sequence[str]
    removal: Removal

    def select(self, masks: Masks) -> Masks:
        selected = np.zeros_like(masks)
        for number, row in enumerate(_rows(self.tokens, masks, self.removal)):
            before = [p for p, following in pairwise(row) if row[following] == "good"]
            choices = [p for word in ("very", "not") for p in before if row[p] == word]
            selected[number, [*choices, *(p for p in row if row[p] == "good")][:1]] = True
        return selected

    def predict_from(self, selections: Masks) -> Floats:
        values = {"very": 1.0, "not": -0.8, "good": 0.8}
        weights = np.array([values.get(token.lower(), 0.0) for token in self.tokens])
        return np.asarray(selections @ weights[:, None])


def example_model(name: str) -> RuleModel | HiddenChannel:
    rules: dict[str, Callable[[Words], float]] = {
        "movie": _movie,
        "smell": partial(_beer, "smell"),
        "taste": partial(_beer, "taste"),
        "overall": partial(_beer, None),
    }
    if name == HiddenChannel.name:
        return HiddenChannel()
    if rule := rules.get(name.removeprefix(PREFIX)):
        return RuleModel(name, rule)
    known = ", ".join([*(PREFIX + rule for rule in rules), HiddenChannel.name])
    raise InputError(f"There is no model {name}. The examples are {known}.")
