"""Statements that contradict an explanation (section 6.4)."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from explaincheck.errors import InputError
from explaincheck.nle.rules import ANYTHING, Rules, forms_of, read_rules
from explaincheck.storage import Record
from explaincheck.text.tokens import normal_form, split_tokens

# What is left of a verb once its "n't" is gone.
_STUMPS = {"ca": "can", "wo": "will", "sha": "shall"}
_QUOTED = re.compile(r'["\u201c] ([^"\u201c\u201d]*) ["\u201d]')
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
    words = re.sub(r"(?<=\w)n't\b", " n't", words).rstrip(" .!")
    return (quoted[1] if (quoted := _QUOTED.fullmatch(words)) else words).rstrip(" .!")


def spelt_out(plain: str) -> str:
    """Without contractions, so that "is n't" matches "is not"."""
    if "n't" not in plain and "cannot" not in plain:
        return plain
    plain = re.sub(r"(\w+) n't", lambda found: f"{_STUMPS.get(found[1], found[1])} not", plain)
    return re.sub(r"\bcannot\b", "can not", plain)


class Match(NamedTuple):
    label: str
    template: str
    form: tuple[str, ...]
    parts: tuple[str, str]


class Statement(NamedTuple):
    rule: str
    # For a swap, the form that was filled.
    form: tuple[str, ...] | None = None


def contradict(
    text: str,
    *,
    label: str | None = None,
    rules: str | Path | Rules | None = None,
    extended: bool = False,
) -> Contradictions:
    """By removing one negation, and by putting its key parts into the other labels' templates.

    `label` is the one that the explanation argues for. Without it, the template decides.
    `extended` adds what the full attack also tries: an added negation, and antonyms.
    """
    rules = rules if isinstance(rules, Rules) else read_rules(rules)
    if label is not None and (label := label.lower()) not in rules.templates:
        raise InputError(
            f"The rules have no label {label!r}. Use one of {', '.join(rules.templates)}."
        )
    if len((plain := plain_form(text)).split()) > MOST_WORDS:
        raise InputError(f"An explanation may have at most {MOST_WORDS} words.")
    match = template_of(plain, label, rules)
    own = match._asdict() if match and label in (None, match.label) else {}
    candidates = list(statements(plain, label, rules, extended=extended))
    return Contradictions(explanation=plain, candidates=candidates, **own)


def template_of(plain: str, label: str | None, rules: Rules) -> Match | None:
    """The one with the most words of its own wins, since "X is Y" also fits "X is not Y"."""
    words = set(plain.split())
    matches = [
        Match(own, template, form, (found["X"], found["Y"]))
        for own, templates in rules.templates.items()
        for template in templates
        for form in forms_of(template)
        if _own_words(form) <= words and (found := _pattern(form).fullmatch(plain))
    ]
    return max(matches, key=lambda m: (_fixed_words(m.form), m.label == label), default=None)


def statements(
    plain: str, label: str | None, rules: Rules, *, extended: bool
) -> dict[str, Statement]:
    """Each in plain form, with the rule that made it. A label that the rules lack is ignored."""
    relative = any(f" {phrase} " in f" {plain} " for phrase in rules.relative)
    if len(words := plain.split()) > MOST_WORDS or relative:
        return {}
    label = label if label in rules.templates else None
    found = dict.fromkeys(_without_a_negation(words, rules), Statement("negation removed"))
    match = template_of(plain, label, rules)
    if match and label in (None, match.label):
        parts = dict(zip("XY", match.parts, strict=True))
        # A negation inside a key part would turn some of the other templates into agreement.
        if not set(" ".join(match.parts).split()) & set(rules.negations):
            for other, templates in rules.templates.items():
                for form in (form for one in templates for form in forms_of(one)):
                    if other != match.label and ANYTHING not in form:
                        text = " ".join(parts.get(word, word) for word in form)
                        found.setdefault(text, Statement("template swapped", form))
    if extended:
        for text in _without_a_negation(spelt_out(plain).split(), rules):
            found.setdefault(text, Statement("negation removed"))
    if extended and (match is None or match.label == rules.affirming):
        for text, rule in _denials(words, rules):
            found.setdefault(text, Statement(rule))
    return {text: one for text, one in found.items() if text not in (plain, "")}


def _denials(words: list[str], rules: Rules) -> Iterator[tuple[str, str]]:
    verbs = [place + 1 for place, word in enumerate(words) if word in rules.verbs]
    if not verbs or set(words) & {*rules.negations, *rules.hedges}:
        return
    for negation in rules.negations[:1]:
        yield " ".join([*words[: verbs[0]], negation, *words[verbs[0] :]]), "negation added"
    # Elsewhere an antonym names something else: "a big dog is a dog", and so is a small one.
    if verbs == [len(words) - 1]:
        for pair in (pair for pair in rules.antonyms if words[-1] in pair):
            yield " ".join([*words[:-1], pair[pair[0] == words[-1]]]), "antonym"


@cache
def _own_words(form: tuple[str, ...]) -> frozenset[str]:
    return frozenset(word.lower() for word in form if word not in ("X", "Y", ANYTHING))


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
