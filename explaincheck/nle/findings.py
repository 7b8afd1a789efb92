"""Contradictions among a target's answers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from explaincheck import storage
from explaincheck.nle.contradictions import spelt_out
from explaincheck.nle.exchanges import Exchange
from explaincheck.nle.search import ECHOES, Method

FindingKind = Literal["exact", "model-labelled", "insertion"]


class Finding(storage.Record):
    id: str
    kind: FindingKind
    rule: str
    original: Exchange
    reverse: Exchange

    @classmethod
    def of(cls, kind: FindingKind, rule: str, original: Exchange, reverse: Exchange) -> "Finding":
        name = storage.digest(kind, original.instance, original.input, reverse.input)[:10]
        return cls(id=name, kind=kind, rule=rule, original=original, reverse=reverse)

    @property
    def explanations(self) -> frozenset[str]:
        return frozenset(spelt_out(one.plain) for one in (self.original, self.reverse))


def by_instance(exchanges: Iterable[Exchange]) -> dict[str, list[Exchange]]:
    grouped = defaultdict(list)
    for one in exchanges:
        grouped[one.instance].append(one)
    return grouped


def exact_matches(
    originals: Sequence[Exchange], probes: Sequence[Exchange], method: Method
) -> Iterator[Finding]:
    """The first side is always an input of the data.

    The full attack also looks among all else that the target said in the same context.
    """
    own, said = by_instance(probes), dict[tuple[str, str], Exchange]()
    spelling = spelt_out if method.form == "full" else str
    for one in filter(method.shares_answers, (*originals, *probes)):
        said.setdefault((method.context_of(one), spelling(one.plain)), one)
    for original in originals:
        wanted = {spelling(text): one for text, one in method.statements(original).items()}
        answers = ((spelling(one.plain), one) for one in own[original.instance])
        hits = [(text, one) for text, one in answers if text in wanted]
        if method.shares_answers(original):
            keys = (
                (method.context_of(original), text) for text in wanted if text not in dict(hits)
            )
            hits += [(key[1], said[key]) for key in list(keys) if key in said]
        yield from (Finding.of("exact", wanted[text].rule, original, one) for text, one in hits)


def different_pairs(findings: Iterable[Finding]) -> list[Finding]:
    """Two inputs of the data can each find the other."""
    return list({frozenset((f.original.input, f.reverse.input)): f for f in findings}.values())


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """One for each two explanations, in either order. Echoes are the least realistic inputs."""
    first: dict[frozenset[str], Finding] = {}
    for one in sorted(findings, key=lambda one: one.reverse.source in ECHOES):
        first.setdefault(one.explanations, one)
    return list(first.values())
