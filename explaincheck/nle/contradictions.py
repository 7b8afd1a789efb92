"""Statements that contradict an explanation (section 6.4)."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from explaincheck.errors import InputError
from explaincheck.nle.rules import ANYTHING, Rules, forms_of, read_rules
from explaincheck.storage import Record
from explaincheck.text.tokens import normal_form, split_tokens

# What is left of a verb once its "n't" is gone.
_STUMPS = {"ca": "can", "wo": "will", "sha": "shall"}
# Matching takes time that grows with the cube of the length.
MOST_WORDS = 500


class Contradictions(Record):
    # In the form in which statements are compared.
    explanation: str
    candidates: list[str]
    # The template that it matched, with its label and its two key parts.
    template: str | None = None
    label: str | None = None
    parts: tuple[str, str] | None = None


def plain_form(text: str) -> str:
    """In lower case, with spaces between tokens and before "n't", and without a final stop."""
    words = " ".join(map(normal_form, split_tokens(text)))
    return re.sub(r"(?<=\w)n't\b", " n't", words).rstrip(" .!")


def contradict(
    text: str, *, label: str | None = None, rules: str | Path | Rules | None = None
) -> Contradictions:
    """By removing one negation, and by putting its key parts into the other labels' templates.

    `label` is the one that the explanation argues for. Without it, the template decides.
    """
    rules = rules if isinstance(rules, Rules) else read_rules(rules)
    if label is not None and (label := label.lower()) not in rules.templates:
        raise InputError(
            f"The rules have no label {label!r}. Use one of {', '.join(rules.templates)}."
        )
    if len((plain := plain_form(text)).split()) > MOST_WORDS:
        raise InputError(f"An explanation may have at most {MOST_WORDS} words.")
    found = Contradictions(explanation=plain, candidates=[])
    candidates = list(_without_a_negation(plain.split(), rules))
    matches = [
        (_fixed_words(form), own, template, match)
        for own, templates in rules.templates.items()
        for template in templates
        for form in forms_of(template)
        if (match := _pattern(form).fullmatch(plain))
    ]
    # "X is Y" also fits "X is not Y", so the template with the most words of its own wins.
    best = max(matches, key=lambda one: (one[0], one[1] == label), default=None)
    if best and label in (None, best[1]):
        _, own, template, match = best
        parts = {"X": match["X"], "Y": match["Y"]}
        found = found.model_copy(
            update={"template": template, "label": own, "parts": tuple(parts.values())}
        )
        # A negation inside a key part would turn some of the other templates into agreement.
        if not {word for part in parts.values() for word in part.split()} & set(rules.negations):
            candidates += [
                " ".join(parts.get(word, word) for word in form)
                for other, templates in rules.templates.items()
                for one in templates
                for form in forms_of(one)
                if other != own and ANYTHING not in form
            ]
    return found.model_copy(
        update={"candidates": [c for c in dict.fromkeys(candidates) if c not in (plain, "")]}
    )


def _without_a_negation(words: list[str], rules: Rules) -> Iterator[str]:
    for place, word in enumerate(words):
        if word in rules.negations:
            before = words[:place]
            if word == "n't" and before:
                before[-1] = _STUMPS.get(before[-1], before[-1])
            yield " ".join([*before, *words[place + 1 :]])


def _fixed_words(form: tuple[str, ...]) -> int:
    return sum(word not in ("X", "Y", ANYTHING) for word in form)


@cache
def _pattern(form: tuple[str, ...]) -> re.Pattern[str]:
    free = {"X": "(?P<X>.+?)", "Y": "(?P<Y>.+?)", ANYTHING: ".+?"}
    return re.compile(" ".join(free.get(word) or re.escape(word.lower()) for word in form))
