"""The search for inputs that draw out a contradicting explanation (sections 6.3 and 6.4)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from explaincheck.nle.contradictions import Statement, statements, template_of
from explaincheck.nle.exchanges import Ask, Exchange, Input, Request, Reverse
from explaincheck.nle.rules import Rules

Form = Literal["full", "thesis"]
Context = Literal["premise", "none"]
# Each word of the explanation is one more that the target must repeat exactly.
WORD_ODDS = 0.6
# What a form counts for if the target was never seen to use it.
UNSEEN = 0.1
LEAST_ROUND, MOST_ROUND = 512, 20_000


@dataclass(frozen=True)
class Method:
    form: Form
    rules: Rules
    context: Context = "premise"

    def statements(self, original: Exchange) -> dict[str, Statement]:
        return statements(original.plain, original.label, self.rules, extended=self.form == "full")

    def context_of(self, exchange: Exchange) -> str:
        return exchange.premise if self.context == "premise" else ""


class Aim(NamedTuple):
    original: Exchange
    plain: str
    statement: str
    promise: float


class Searched(NamedTuple):
    probes: list[Exchange]
    # Distinct inputs that the target was asked about, besides the data's.
    calls: int
    statements: int
    # Statements that the calls did not reach.
    untried: int


def search(
    originals: Sequence[Exchange],
    method: Method,
    ask: Ask,
    reverse: Reverse,
    *,
    inputs: int = 1,
    samples: bool = False,
    calls: int | None = None,
) -> Searched:
    """Up to `inputs` for each statement. No input is asked about twice.

    A reverser that `samples` gives one input for each draw. Another lists them all at once.
    """
    aims, full = list(_aims(originals, method)), method.form == "full"
    draws = inputs if full else 1
    # The full attack tries first what promises most. A further draw promises less.
    promises = np.outer([aim.promise for aim in aims], 1 / np.arange(1, draws + 1))
    order = np.argsort(-promises.ravel(), kind="stable") if full else np.arange(len(aims))
    found, tried = set[tuple[str, str]](), set[int]()
    waiting = (
        (number, draw)
        for number, draw in (divmod(int(place), draws) for place in order)
        if not (draw and (aims[number].plain, aims[number].statement) in found)
    )
    asked = {one.input for one in originals}
    taken = {(one.instance, one.input) for one in originals}
    most, probes = len(asked) + (np.inf if calls is None else calls), list[Exchange]()
    while len(asked) < most:
        if not (
            part := list(islice(waiting, int(np.clip(most - len(asked), LEAST_ROUND, MOST_ROUND))))
        ):
            break
        requests = [
            Request(method.context_of(aims[n].original), aims[n].statement, draw * samples)
            for n, draw in part
        ]
        chosen: list[tuple[Aim, Input]] = []
        for (number, draw), proposed in zip(part, reverse(requests), strict=True):
            if len(asked) >= most:
                break
            tried.add(number)
            for given in proposed[0 if samples else draw :][:1]:
                key = aims[number].original.instance, given
                if key not in taken:
                    taken.add(key)
                    asked.add(given)
                    chosen.append((aims[number], given))
        for (aim, given), answer in zip(chosen, ask([given for _, given in chosen]), strict=True):
            probes.append(Exchange.of(aim.original.instance, given, answer, aim.statement))
            found.add((aim.plain, probes[-1].plain))
    spent = len(asked - {one.input for one in originals})
    return Searched(probes, spent, len(aims), len(aims) - len(tried))


def _aims(originals: Sequence[Exchange], method: Method) -> Iterator[Aim]:
    """A statement promises more if it is short, and in a form that the target itself uses."""
    rules, plains = method.rules, [one.plain for one in originals]
    listed = [method.statements(one) for one in originals]
    matches = [
        template_of(plain, one.label, rules) if own else None
        for plain, one, own in zip(plains, originals, listed, strict=True)
    ]
    used = Counter(match.form for match in matches if match)
    for original, plain, match, own in zip(originals, plains, matches, listed, strict=True):
        words = len(" ".join(match.parts).split() if match else plain.split())
        for text, statement in own.items():
            form = statement.form or ((its := template_of(text, None, rules)) and its.form)
            yield Aim(original, plain, text, (used[form or ()] + UNSEEN) * WORD_ODDS**words)
