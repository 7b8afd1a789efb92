"""Batches of texts laid end to end, so that no model ever sees padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from explaincheck.game import Removal
from explaincheck.models.vocabulary import OCCLUDED, Ids


@dataclass(frozen=True)
class Ragged:
    """`ids` has shape (tokens,), and `lengths` (texts,) sums to it."""

    ids: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, texts: Sequence[Ids]) -> "Ragged":
        return cls(torch.from_numpy(np.concatenate(texts)), torch.tensor([len(t) for t in texts]))

    @cached_property
    def owner(self) -> Tensor:
        """For each token, the number of its text."""
        return torch.repeat_interleave(self.lengths)

    def total(self, values: Tensor) -> Tensor:
        """Sum a value of each token over each text."""
        totals = values.new_zeros(len(self.lengths), *values.shape[1:])
        return totals.index_add(0, self.owner, values)

    def only(self, kept: Tensor) -> "Ragged":
        return Ragged(self.ids[kept], self.total(kept.long()))

    def remove(self, kept: Tensor, removal: Removal) -> tuple["Ragged", Tensor]:
        """The texts after removal, and a mask of the kept tokens in them."""
        if removal == "occlude":
            return Ragged(torch.where(kept, self.ids, OCCLUDED), self.lengths), kept
        rest = self.only(kept)
        return rest, torch.ones_like(rest.ids, dtype=torch.bool)

    def to(self, device: torch.device | str) -> "Ragged":
        return Ragged(self.ids.to(device), self.lengths.to(device))

    def repeat(self, times: int) -> "Ragged":
        return Ragged(self.ids.repeat(times), self.lengths.repeat(times))
