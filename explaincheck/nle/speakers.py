"""Models that answer in words, behind two calls: one for targets, and one for reversers."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from explaincheck.errors import InputError
from explaincheck.models.free_text.recipe import DIVIDER, Example
from explaincheck.nle.exchanges import Answer, Input, Request
from explaincheck.text.table import fold

if TYPE_CHECKING:
    from explaincheck.models.free_text.trained import Trained
    from explaincheck.models.free_text.writer import Writer

_THOUGHTS = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_LABEL = re.compile(
    r"(?i)(\b(?:not|no|neither|nor) (?:an? )?)?\b(entailment|neutral|contradiction)\b"
)
_LEAD_IN = re.compile(r"(?i)^[^\w\"]*((explanation|reason)\W*:[^\w\"]*|because )?")
_LEAD_OUT = re.compile(r"(?i)\W*(\b(so|thus|therefore|label|answer)\b.{0,25})?$")


class Prompt(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    text: str = Field(
        default="Premise: {premise}\nHypothesis: {hypothesis}\nIs this entailment, neutral or "
        "contradiction? Give that word, then one short sentence that says why.",
        description="For hf: models and endpoints.",
    )
    answer: str | None = Field(
        default=None, description="A regular expression with the groups label and explanation."
    )
    tokens: int = Field(default=60, ge=1, description="The longest reply.")

    @field_validator("text")
    @classmethod
    def _has_a_place(cls, text: str) -> str:
        if "{hypothesis}" not in text:
            raise ValueError("It needs {hypothesis}")
        return text

    @field_validator("answer")
    @classmethod
    def _has_a_group(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        try:
            groups = re.compile(pattern).groupindex
        except re.error as error:
            raise ValueError(f"It is no regular expression: {error}") from None
        if "explanation" not in groups:
            raise ValueError("It needs a group (?P<explanation>...)")
        return pattern

    def about(self, given: Input) -> str:
        return re.sub(r"\{(premise|hypothesis)\}", lambda m: getattr(given, m[1]), self.text)

    def read(self, reply: str) -> Answer:
        text = _THOUGHTS.sub("", reply).strip()
        if self.answer:
            groups = match.groupdict() if (match := re.search(self.answer, text)) else {}
            label, text = groups.get("label"), groups.get("explanation") or ""
        else:
            label, text = _label_and_reason(text)
        return Answer(fold(label or "") or None, text, reply=reply)


def _label_and_reason(text: str) -> tuple[str | None, str]:
    """The reason is the line after the label, or else what stands before it."""
    labels = [found for found in _LABEL.finditer(text) if not found[1]]
    before, after = (text[: labels[0].start()], text[labels[0].end() :]) if labels else ("", text)
    if re.search(r"\w $", before) and re.match(r" (?!because )\w", after):  # in mid-sentence
        after = text[before.rfind("\n") + 1 :]
    reason = _LEAD_IN.sub("", after).partition("\n")[0] or _LEAD_OUT.sub("", before)
    return labels[0][2] if labels else None, reason.strip()


@dataclass
class Prompted:
    writer: "Writer"
    prompt: Prompt

    def ask(self, inputs: Sequence[Input]) -> list[Answer]:
        replies = self.writer.write(list(map(self.prompt.about, inputs)), self.prompt.tokens)
        return list(map(self.prompt.read, replies))


@dataclass
class Ours:
    model: "Trained"

    def ask(self, inputs: Sequence[Input]) -> list[Answer]:
        return [Answer(*one) for one in self.model.answer([Example(*given) for given in inputs])]

    def reverse(self, requests: Sequence[Request]) -> list[list[Input]]:
        core: Any = self.model.core
        examples = [Example(one.context, "", "", one.statement) for one in requests]
        texts = [text for _, text in core.answer(examples, [one.draw for one in requests])]
        if self.model.card.kind == "revexpl":
            found = [Input(one.context, text) for one, text in zip(requests, texts, strict=True)]
        else:
            found = [Input(*(part.strip() for part in t.rpartition(DIVIDER)[::2])) for t in texts]
        return [[one] if one.hypothesis else [] for one in found]


@dataclass
class Function:
    function: Callable[[list[tuple[str, str]]], Any]
    name: str

    def _call(self, rows: Sequence[tuple[str, str]]) -> list[Any]:
        returned = self.function([(first, second) for first, second in rows])
        listed = (
            []
            if isinstance(returned, str | dict) or not hasattr(returned, "__iter__")
            else list(returned)
        )
        if len(listed) != len(rows):
            raise InputError(
                f"{self.name} must return a list with one item for each of its {len(rows)} inputs, "
                f"not {str(returned)[:100]}."
            )
        return listed

    def ask(self, inputs: Sequence[Input]) -> list[Answer]:
        answers = self._call(inputs)
        for one in answers:
            if not (isinstance(one, tuple | list) and len(one) == 2 and isinstance(one[1], str)):
                raise InputError(
                    f"{self.name} must return a (label, explanation) for each input, "
                    f"not {str(one)[:100]}."
                )
        return [
            Answer(None if label is None else fold(str(label)), text) for label, text in answers
        ]

    def reverse(self, requests: Sequence[Request]) -> list[list[Input]]:
        """An item is a hypothesis, several, or None. A tuple may be a (premise, hypothesis)."""
        items = zip(requests, self._call([one[:2] for one in requests]), strict=True)
        return [list(self._inputs(request, item)) for request, item in items]

    def _inputs(self, request: Request, item: Any, nested: bool = False) -> Iterator[Input]:
        is_pair = isinstance(item, tuple) and [isinstance(one, str) for one in item] == [True] * 2
        if is_pair and (request.free or item[0] == request.context):
            yield Input(*item)
        elif isinstance(item, str):
            yield from [Input(request.context, item)] * bool(item.strip())
        elif isinstance(item, list) or (isinstance(item, tuple) and not nested):
            yield from (given for one in item for given in self._inputs(request, one, True))
        elif item is not None:
            raise InputError(f"{self.name} must return hypotheses, not {str(item)[:100]}.")


def each_alone(call: Callable[[Sequence[Any]], list[Any]], items: Sequence[Any]) -> list[Any]:
    """Where a batch raises, its items are tried one by one, so that one cannot fail the others."""
    try:
        return call(items)
    except InputError:
        raise
    except Exception as error:
        if len(items) == 1:
            return [Answer(error=repr(error))]
    return [found for one in items for found in each_alone(call, [one])]
