"""A Hugging Face model that writes: prompted, or fine-tuned to explain."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explaincheck.errors import InputError
from explaincheck.models.free_text.recipe import Example
from explaincheck.models.pretrained import PREFIX, Pretrained, library

BATCH, IGNORED = 32, -100
TUNING_PROMPT = "explain premise: {0.premise} hypothesis: {0.hypothesis}"


class Writer:
    def __init__(self, name: str, device: str = "cpu") -> None:
        with library() as transformers:
            try:
                config = transformers.AutoConfig.from_pretrained(
                    name.removeprefix(PREFIX), trust_remote_code=False
                )
            except Exception:  # loading it gives the reason
                config = None
        self.has_encoder = bool(config and config.is_encoder_decoder)
        task = "AutoModelForSeq2SeqLM" if self.has_encoder else "AutoModelForCausalLM"
        self.pretrained = Pretrained(name, task)
        self.network, self.tokenizer = self.pretrained.network.to(device), self.pretrained.tokenizer
        if self.pretrained.new:
            raise InputError(f"{name} does not write text: it lacks {self.pretrained.new[0]}.")
        if not self.has_encoder:
            self.tokenizer.padding_side = "left"
            self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    def _tensors(self, prompts: Sequence[str]) -> dict[str, Tensor]:
        chat = bool(self.tokenizer.chat_template) and not self.has_encoder
        if chat:
            talks = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = self.tokenizer.apply_chat_template(
                talks, tokenize=False, add_generation_prompt=True
            )
        encoded = self.tokenizer(
            list(prompts), padding=True, add_special_tokens=not chat, return_tensors="pt"
        )
        return {
            name: encoded[name].to(self.network.device) for name in ("input_ids", "attention_mask")
        }

    @torch.no_grad()
    def write(self, prompts: Sequence[str], tokens: int) -> list[str]:
        """The likeliest token at each step."""
        found: dict[int, str] = {}
        for rows in _batches(prompts):
            with library():
                given = self._tensors([prompts[row] for row in rows])
                written = self.network.generate(
                    **given,
                    max_new_tokens=tokens,
                    do_sample=False,
                    num_beams=1,
                    pad_token_id=self.tokenizer.pad_token_id,
                )
            new = written if self.has_encoder else written[:, given["input_ids"].shape[1] :]
            found.update(
                zip(rows, self.tokenizer.batch_decode(new, skip_special_tokens=True), strict=True)
            )
        return [found[row].strip() for row in range(len(prompts))]


class Tuned(Writer):
    """The same calls as `Recurrent` has."""

    def __init__(self, name: str, words: int, device: str = "cpu") -> None:
        super().__init__(name, device)
        # A word is often more than one piece.
        self._pieces = 3 * words // 2
        if not self.has_encoder:
            raise InputError(
                f"{name} is no sequence-to-sequence model, as google/flan-t5-small is."
            )

    def _losses(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        wanted = self.tokenizer(
            text_target=[one.explanation for one in examples],
            padding=True,
            truncation=True,
            max_length=self._pieces,
            return_tensors="pt",
        ).to(self.network.device)
        labels = wanted["input_ids"].masked_fill(wanted["attention_mask"] == 0, IGNORED)
        logits = self.network(
            **self._tensors(list(map(TUNING_PROMPT.format, examples))),
            decoder_input_ids=self.network.prepare_decoder_input_ids_from_labels(labels),
            use_cache=False,
        ).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), labels.flatten(), reduction="none"
        )
        return losses.view_as(labels).sum(1), wanted["attention_mask"].sum(1)

    def loss(self, examples: Sequence[Example]) -> Tensor:
        losses, sizes = self._losses(examples)
        return losses.sum() / sizes.sum()

    @torch.no_grad()
    def surprise(self, examples: Sequence[Example]) -> list[tuple[float, int]]:
        found: dict[int, Any] = {}
        for rows in _batches([one.explanation for one in examples]):
            losses, sizes = self._losses([examples[row] for row in rows])
            found.update(zip(rows, zip(losses.tolist(), sizes.tolist(), strict=True), strict=True))
        return [found[row] for row in range(len(examples))]

    def answer(self, examples: Sequence[Example]) -> list[tuple[str | None, str | None]]:
        prompts = list(map(TUNING_PROMPT.format, examples))
        return [(None, text) for text in self.write(prompts, self._pieces)]


def _batches(texts: Sequence[str]) -> Iterator[list[int]]:
    order = np.argsort(list(map(len, texts)), kind="stable").tolist()
    return (order[start : start + BATCH] for start in range(0, len(order), BATCH))
