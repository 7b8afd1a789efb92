"""Fixed word vectors, from a GloVe file or a Hugging Face encoder."""

from collections.abc import Sequence
from itertools import islice

import fsspec
import numpy as np

from explaincheck.game import Floats
from explaincheck.models.pretrained import PREFIX, Pretrained
from explaincheck.models.vector_file import read_vectors

# Besides the data's words, so that a model can read other texts.
MORE_WORDS = 25_000


def word_vectors(source: str, words: Sequence[str], size: int) -> dict[str, Floats]:
    """Scaled so that their numbers vary about as those of fresh embeddings do."""
    if source.startswith(PREFIX):
        found = _encoded(Pretrained(source, "AutoModel"), words, size)
    else:
        found = read_vectors(source, words)
        with fsspec.open(source, "rt", compression="infer", encoding="utf-8-sig") as lines:
            more = [
                line.split(maxsplit=1)[0].lower()
                for line in islice(lines, MORE_WORDS)
                if line.strip()
            ]
        found = read_vectors(source, [*found, *more])
    spread = max(float(np.std(list(found.values()))), 1e-9)
    return {word: vector / spread for word, vector in found.items()}


def _encoded(encoder: Pretrained, words: Sequence[str], size: int) -> dict[str, Floats]:
    """Each word is encoded alone, and the main components are kept."""
    import torch

    pieces = sorted(encoder.tokenizer.get_vocab().items(), key=lambda item: item[1])
    more = [piece for piece, _ in pieces if piece.isalpha() and piece.isascii() and piece.islower()]
    listed = list(dict.fromkeys([*words, *more[:MORE_WORDS]]))
    vectors = np.empty((len(listed), encoder.network.config.hidden_size))
    with torch.no_grad():
        for rows, given in encoder.batches(encoder.encode([(word,) for word in listed])):
            states, mask = encoder.network(**given)[0], given["attention_mask"][..., None]
            vectors[rows] = (states * mask).sum(1) / mask.sum(1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors -= vectors[: len(words)].mean(0)
    own = vectors[: len(words)]
    axes = np.linalg.eigh(own.T @ own)[1][:, ::-1][:, :size]
    return dict(zip(listed, vectors @ axes, strict=True))
