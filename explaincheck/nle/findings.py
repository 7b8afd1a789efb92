"""Contradictions among a target's answers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from explaincheck import storage
from explaincheck.nle.exchanges import Exchange
from explaincheck.nle.search import Method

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
        return frozenset((self.original.plain, self.reverse.plain))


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
    for one in (*originals, *probes) if method.form == "full" else ():
        said.setdefault((method.context_of(one), one.plain), one)
    for original in originals:
        wanted, context = method.statements(original), method.context_of(original)
        hits = [(text, one) for one in own[original.instance] if (text := one.plain) in wanted]
        missed = [text for text in wanted if text not in dict(hits)]
        hits += [(text, said[context, text]) for text in missed if (context, text) in said]
        yield from (Finding.of("exact", wanted[text].rule, original, one) for text, one in hits)


def different_pairs(findings: Iterable[Finding]) -> list[Finding]:
    """Two inputs of the data can each find the other."""
    return list({frozenset((f.original.input, f.reverse.input)): f for f in findings}.values())


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """The first for each two explanations, in either order."""
    first: dict[frozenset[str], Finding] = {}
    for one in findings:
        first.setdefault(one.explanations, one)
    return list(first.values())
