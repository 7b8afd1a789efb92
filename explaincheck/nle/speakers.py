"""Models that answer in words, behind two calls: one for targets, and one for reversers."""

import re
from collections.abc import Callable, Sequence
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


class Prompt(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    text: str = Field(
        default="Premise: {premise}\nHypothesis: {hypothesis}\nIs this entailment, neutral or "
        "contradiction? Give that word, then one short sentence that says why.",
        description="For hf: models and endpoints.",
    )
    answer: str = Field(
        default=r"(?is)^(?:.*?(?P<label>entailment|neutral|contradiction)\W*)?"
        r"(?:(?:explanation|because)\W*)?(?P<explanation>[^\n]*)",
        description="Finds the groups label and explanation in the reply.",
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
    def _has_a_group(cls, pattern: str) -> str:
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
        match = re.search(self.answer, reply.strip())
        groups = match.groupdict() if match else {}
        return Answer(fold(groups.get("label") or "") or None, groups.get("explanation") or "")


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
        """An item is a hypothesis, a list of several, or None. Without a context, also a pair."""
        found = []
        for request, item in zip(requests, self._call([r[:2] for r in requests]), strict=True):
            several = isinstance(item, list) or (isinstance(item, tuple) and bool(request.context))
            inputs = [self._input(request, one) for one in (item if several else [item]) if one]
            found.append([one for one in inputs if one.hypothesis.strip()])
        return found

    def _input(self, request: Request, item: Any) -> Input:
        if isinstance(item, str):
            return Input(request.context, item)
        if not request.context and isinstance(item, tuple) and list(map(type, item)) == [str, str]:
            return Input(*item)
        raise InputError(f"{self.name} must return hypotheses, not {str(item)[:100]}.")
