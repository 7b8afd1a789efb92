"""A Hugging Face classifier as a model, whose features are words and not word pieces."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from explaincheck.errors import InputError, ModelError
from explaincheck.game import Differentiable, Floats, Removal, Responder
from explaincheck.models.device import Device, torch_device
from explaincheck.models.function import distinct_texts, spelled
from explaincheck.models.pretrained import PREFIX, Pretrained
from explaincheck.text.passage import Passage

TASK = "AutoModelForSequenceClassification"


class Classifier:
    batch_size = 4096

    def __init__(self, pretrained: Pretrained, name: str) -> None:
        self.pretrained, self.name = pretrained, name
        config, tokenizer = pretrained.network.config, pretrained.tokenizer
        labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        self.classes = tuple(labels) if len(labels) > 1 else ()
        self._placeholder: str | None = tokenizer.mask_token or tokenizer.unk_token

    @classmethod
    def load(cls, name: str, device: Device = "cpu") -> "Classifier":
        pretrained = Pretrained(name, TASK)
        if pretrained.new:
            raise InputError(
                f"{name} is no trained classifier: {pretrained.new[0]} would be random. Name a "
                "fine-tuned model, or make one with `explaincheck finetune`."
            )
        pretrained.network.to(torch_device(device))
        return cls(pretrained, PREFIX + name.removeprefix(PREFIX))

    @cached_property
    def kind(self) -> str:
        """Some architectures, such as BART, take no word vectors, and so give no gradients."""
        try:
            view = self.differentiable(["a"], 0)
            view.forward(view.inputs)
        except (ModelError, NotImplementedError, KeyError, ValueError):
            return "function"
        return "hf"

    def room(self, passage: Passage) -> int:
        """How many of the tokens fit, as `Passage.cut` keeps them."""

        def overflows(count: int) -> bool:
            encoded = self.pretrained.encode([passage.cut(count).texts], **_UNCUT)
            return len(encoded["input_ids"][0]) > self.pretrained.limit

        if not overflows(len(passage)):
            return len(passage)
        return bisect_left(range(len(passage)), True, key=overflows) - 1

    def warning(self, passages: Sequence[Passage], subject: str) -> str | None:
        tokenizer = self.pretrained.tokenizer
        words = [(word,) for passage in passages[:100] for word in passage]
        pieces = self.pretrained.encode(words, add_special_tokens=False)["input_ids"]
        share = np.mean([tokenizer.unk_token_id in ids for ids in pieces])
        unknown = f"{share:.0%} of the tokens of {subject} are unknown to the model."
        return f"{unknown} Is it made for this language?" if share > 0.5 else None

    def responder(self, tokens: Sequence[str], removal: Removal) -> Responder:
        if removal == "occlude" and not self._placeholder:
            raise InputError(
                f"{self.name} has no mask token to occlude with. Use --removal delete."
            )
        whole = Passage.of(tokens)
        seen = whole.within(self.room(whole))
        passage, placeholder = whole.only(seen), self._placeholder if removal == "occlude" else None
        return lambda masks: self._outputs(list(spelled(passage, masks[:, seen], placeholder)))

    def answers(self, passages: Sequence[Passage]) -> Floats:
        return self._outputs([passage.texts for passage in passages])

    def _outputs(self, texts: Sequence[tuple[str, ...]]) -> Floats:
        import torch

        distinct, places = distinct_texts(texts)
        outputs = np.empty((len(distinct), len(self.classes) or 1))
        with torch.no_grad():
            for rows, inputs in self.pretrained.batches(self.pretrained.encode(distinct)):
                outputs[rows] = self._forward(**inputs).cpu().numpy()
        return outputs[places]

    def _forward(self, **inputs: Any) -> Any:
        network = self.pretrained.network
        if network.training:
            network.eval()
        try:
            logits = network(**inputs).logits.double()
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            raise ModelError(f"Model {self.name} failed: {error!r}") from error
        if network.config.problem_type == "multi_label_classification":
            return logits.sigmoid()
        plain = not self.classes or network.config.problem_type == "regression"
        return logits if plain else logits.softmax(1)

    def differentiable(self, tokens: Sequence[str], target: int) -> Differentiable:
        """The baseline has the mask token for each word piece, and keeps the special tokens."""
        import torch

        passage, pretrained = Passage.of(tokens), self.pretrained
        encoded = pretrained.encode([passage.texts], return_offsets_mapping=True)
        inputs = pretrained.tensors(encoded, np.zeros(1, np.intp))
        owners, ids = _owners(passage, encoded), inputs.pop("input_ids")
        blank = pretrained.tokenizer.convert_tokens_to_ids(self._placeholder or "") or 0
        masked = torch.where(torch.from_numpy(owners >= 0).to(ids.device), blank, ids)
        embed = pretrained.network.get_input_embeddings()

        def forward(vectors: Any) -> Any:
            rest = {name: one.expand(len(vectors), -1) for name, one in inputs.items()}
            return self._forward(inputs_embeds=vectors, **rest)[:, target].float()

        return Differentiable(embed(ids).detach(), embed(masked).detach(), owners, forward)


_UNCUT = {"truncation": False, "max_length": None}


def _owners(passage: Passage, encoded: Any) -> Any:
    """A piece belongs to the token in which it ends."""
    ends = []
    for field, text in zip(passage.fields, passage.texts, strict=True):
        end, found = 0, []
        for position in field:
            found.append(end := text.index(passage[position], end) + len(passage[position]))
        ends.append(found)
    pieces = zip(encoded.sequence_ids(0), encoded["offset_mapping"][0], strict=True)
    return np.array(
        [
            -1 if side is None else passage.fields[side].start + bisect_left(ends[side], end)
            for side, (_, end) in pieces
        ],
        np.intp,
    )
