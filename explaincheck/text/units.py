"""Units: groups of tokens that an explainer keeps or removes together."""

import re
from collections.abc import Callable, Iterator

import regex

from explaincheck.errors import InputError
from explaincheck.text.passage import Passage

Units = list[list[int]]
TOKEN, DEPENDENCY = "token", "dependency"
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}\u2026]")
_CLOSING = regex.compile(r"[\p{Pe}\p{Pf}]")
_ABBREVIATIONS = frozenset({"mr", "mrs", "ms", "dr", "prof", "st", "jr", "sr", "vs"})


def check_units(name: str) -> str:
    if not re.fullmatch(r"token|word|sentence|dependency|ngram:[1-9]\d{0,5}", name):
        raise InputError(
            f"{name!r} is no kind of unit. Use token, word, ngram:N, sentence or dependency."
        )
    return name


def units_of(passage: Passage, name: str) -> Units:
    """Runs of positions that cover the passage, none of them across the two texts of a pair.

    Dependency units are not among them: those depend on the explainer's scores.
    """
    starts: Callable[[int, int], bool] = {
        TOKEN: lambda start, position: True,
        "word": lambda start, position: position not in passage.glued,
        "sentence": lambda start, position: _starts_sentence(passage, start, position),
        "ngram": lambda start, position: position - start == int(name.partition(":")[2]),
    }[check_units(name).partition(":")[0]]
    return [unit for field in passage.fields for unit in _runs(field, starts)]


def _runs(field: range, starts: Callable[[int, int], bool]) -> Iterator[list[int]]:
    start = field.start
    for position in field[1:]:
        if starts(start, position):
            yield list(range(start, position))
            start = position
    if field:
        yield list(range(start, field.stop))


def _starts_sentence(passage: Passage, start: int, position: int) -> bool:
    def closes(at: int) -> bool:
        quote = passage[at] in "\"'" and at in passage.glued
        return quote or bool(_CLOSING.match(passage[at]))

    if _SENTENCE_END.match(passage[position]) or closes(position):
        return False
    last = position - 1
    while last > start and closes(last):
        last -= 1
    if passage[last] != ".":
        return bool(_SENTENCE_END.match(passage[last]))
    word = passage[last - 1] if last > start else ""
    initial = len(word) == 1 and word.isalpha() and (word.isupper() or position in passage.glued)
    initial = initial or (len(word) == 1 and last - 2 >= start and passage[last - 2] == ".")
    return not (initial or word.lower() in _ABBREVIATIONS)
