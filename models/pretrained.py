"""Hugging Face models, from a folder or the hub. No code that comes with one is ever run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explaincheck import storage
from explaincheck.errors import InputError

PREFIX = "hf:"
# Small enough to stay in a processor's cache, and large enough for quick products.
BATCH_TOKENS = 1024
_SUFFIXES = (".json", ".txt", ".model", ".codes", ".safetensors")


@contextmanager
def library() -> Iterator[Any]:
    """Transformers, without its bars and reports."""
    try:
        import transformers
    except ImportError:
        raise InputError(
            'Hugging Face models need the hf extra. In the checkout, run `pip install ".[hf]"`.'
        ) from None
    logs: Any = transformers.logging
    level, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield transformers
    finally:
        logs.set_verbosity(level)
        if bars:
            logs.enable_progress_bar()


class Pretrained:
    """`task` names one of the library's AutoModel classes. `new` lists the weights it lacked."""

    def __init__(self, name: str, task: str, **changes: Any) -> None:
        self.source = name.removeprefix(PREFIX)
        place = Path(self.source).expanduser()
        if not place.is_dir() and (place.is_absolute() or self.source.startswith((".", "~"))):
            raise InputError(f"{place} is no folder. Name a model's folder, or a model on the hub.")
        self.source = str(place.absolute()) if place.is_dir() else self.source
        with library() as transformers:
            import torch

            from explaincheck.models.quick_linear import quicken

            try:
                self.network, report = getattr(transformers, task).from_pretrained(
                    self.source,
                    trust_remote_code=False,
                    output_loading_info=True,
                    dtype=torch.float32,
                    **changes,
                )
                self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                    self.source, trust_remote_code=False
                )
            except Exception as error:  # the hub, the formats and the models share no base class
                reason = " ".join(str(error).split())[:300]
                raise InputError(f"The model {self.source} does not load: {reason}") from None
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"{self.source} has no tokenizer. Save it there with save_pretrained.")
        self.new: list[str] = sorted(report["missing_keys"])
        quicken(self.network.eval())

    @property
    def limit(self) -> int:
        """The most word pieces, special ones included."""
        embeddings = getattr(self.network.base_model, "embeddings", None)
        # RoBERTa counts its positions from after the padding's number.
        unused = getattr(embeddings, "padding_idx", -1) + 1
        positions = getattr(self.network.config, "max_position_embeddings", None) or 1 << 20
        return int(min(self.tokenizer.model_max_length, max(positions, 0) - unused or 1 << 20))

    @property
    def folder(self) -> Path:
        from transformers.utils.hub import cached_file

        return Path(cached_file(self.source, "config.json", local_files_only=True) or "").parent

    def digests(self) -> dict[str, str]:
        """The SHA-256 of the files that decide its outputs."""
        files = sorted(file for file in self.folder.iterdir() if file.is_file())
        safe = any(file.suffix == ".safetensors" for file in files)
        wanted = _SUFFIXES if safe else (*_SUFFIXES, ".bin")
        return {file.name: storage.file_digest(file) for file in files if file.suffix in wanted}

    def add_words(self, words: Sequence[str]) -> None:
        """Each gets a vector of its own, as far from the others as a word's usually is."""
        import torch

        before = self.network.get_input_embeddings().weight.detach()
        with library() as transformers:
            added = [transformers.AddedToken(word, lstrip=True, single_word=True) for word in words]
            self.tokenizer.add_tokens(added)
            size = max(len(before), len(self.tokenizer))
            vectors = self.network.resize_token_embeddings(size, mean_resizing=False).weight.data
        noise = torch.randn(len(words), before.shape[1]).to(before.device)
        vectors[self.tokenizer.convert_tokens_to_ids(words)] = before.mean(0) + noise * before.std(
            0
        )

    def save(self, folder: Path) -> None:
        with library():
            self.network.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def encode(self, texts: Sequence[tuple[str, ...]], **options: Any) -> Any:
        """A tuple of two is a pair, even if one of them is empty."""
        options = {"truncation": True, "max_length": self.limit} | options
        with library():
            return self.tokenizer(*map(list, zip(*texts, strict=True)), **options)

    def batches(self, encoded: Any) -> Iterator[tuple[NDArray[np.intp], dict[str, Any]]]:
        """Rows of like length, with their tensors."""
        lengths = np.array(list(map(len, encoded["input_ids"])))
        order = np.argsort(lengths, kind="stable")
        config, tokenizer = self.network.config, self.tokenizer
        size = BATCH_TOKENS * (1 if self.network.device.type == "cpu" else 32)
        # A model without a token for padding can be given only one row at a time.
        if tokenizer.pad_token_id is None or getattr(config, "pad_token_id", None) is None:
            size = 1
        ends = np.diff(np.maximum(lengths[order], 1).cumsum() // size)
        # One that reads its last position, or has no mask, would read the padding.
        if tokenizer.padding_side == "left" or "attention_mask" not in tokenizer.model_input_names:
            ends += np.diff(lengths[order])
        for rows in np.split(order, np.flatnonzero(ends) + 1):
            yield rows, self.tensors(encoded, rows)

    def tensors(self, encoded: Any, rows: NDArray[np.intp]) -> dict[str, Any]:
        import torch

        names = [name for name in self.tokenizer.model_input_names if name in encoded]
        width, tensors = max(1, *(len(encoded["input_ids"][row]) for row in rows)), {}
        for name in names:
            padding = self.tokenizer.pad_token_id if name == "input_ids" else 0
            grid = np.full((len(rows), width), padding or self._blank(name))
            for line, row in zip(grid, rows, strict=True):
                line[: len(encoded[name][row])] = encoded[name][row]
            tensors[name] = torch.from_numpy(grid).to(self.network.device)
        if "attention_mask" in tensors:
            tensors["attention_mask"][:, 0] = 1  # an empty text is one blank token
        return tensors

    def _blank(self, name: str) -> int:
        unpadded = name == "input_ids" and self.tokenizer.pad_token_id is None
        return (self.tokenizer.eos_token_id or 0) if unpadded else 0
