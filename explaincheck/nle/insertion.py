"""The insertion test of Atanasova et al., "Faithfulness Tests for Natural Language Explanations".

If one added word changes the label, a faithful explanation mentions it.
"""

import re
from collections.abc import Iterator, Sequence

from explaincheck.nle.contradictions import plain_form
from explaincheck.nle.exchanges import Ask, Exchange, Input
from explaincheck.nle.findings import Finding, by_instance
from explaincheck.nle.rules import Rules
from explaincheck.seeds import derive_rng
from explaincheck.text.tokens import tokenize


def insert(
    originals: Sequence[Exchange], rules: Rules, ask: Ask, count: int, seed: int
) -> list[Exchange]:
    edits = [
        (one.instance, word, Input(one.premise, text))
        for one in originals
        if one.label
        for word, text in _edits(one, rules, count, seed)
    ]
    answers = ask([given for _, _, given in edits])
    return [
        Exchange.of(instance, given, answer, word)
        for (instance, word, given), answer in zip(edits, answers, strict=True)
    ]


def _edits(one: Exchange, rules: Rules, count: int, seed: int) -> Iterator[tuple[str, str]]:
    """A word that the input has already could be mentioned for another reason."""
    text, present = one.hypothesis, plain_form(" ".join(one.input)).split()
    places = [token for token in tokenize(text)[:-1] if token.text.lower() in rules.articles]
    choices = [
        (at, word) for at in places for word in rules.insertions if plain_form(word) not in present
    ]
    for number in derive_rng(seed, *one.input).permutation(len(choices))[:count]:
        at, word = choices[number]
        article = at.text
        if re.fullmatch("an?", article, re.IGNORECASE):
            article = article[0] + "n" * (word[0] in "aeiou")
        yield word, f"{text[: at.start]}{article} {word}{text[at.end :]}"


def flips(original: Exchange, edits: Sequence[Exchange]) -> list[Exchange]:
    return [one for one in edits if one.label and one.label != original.label]


def unmentioned(originals: Sequence[Exchange], edits: Sequence[Exchange]) -> Iterator[Finding]:
    """Another form of the word, such as "happier", counts as a mention."""
    own = by_instance(edits)
    for original in originals:
        for one in flips(original, own[original.instance]):
            if not _forms(one.aim or "").search(one.plain):
                yield Finding.of("insertion", f"inserted {one.aim}", original, one)


def _forms(word: str) -> re.Pattern[str]:
    stem, last = re.escape((plain := plain_form(word))[:-1]), re.escape(plain[-1:])
    joint = {"y": "[yi]", "e": "e?"}.get(last, f"{last}{{1,2}}")
    return re.compile(rf"\b({stem}{last}|{stem}{joint}(e?s|er|est|ed|ing|ly|ness|ish))\b")
