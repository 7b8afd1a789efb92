"""Captum's LIME and KernelSHAP on the stock model, in batches as large as the stock libraries'."""

from collections.abc import Callable

import torch
from captum._utils.models.linear_model import SkLearnRidge
from captum.attr import KernelShap, Lime
from torch import Tensor

from explaincheck.bench.stock import BATCH, StockModel


def _attribute(method: Callable[..., Lime], model: StockModel, samples: int) -> None:
    def forward(masks: Tensor) -> Tensor:
        return torch.from_numpy(model.on_masks(masks.numpy() > 0)).float()

    whole = torch.ones(1, model.length)
    method(forward).attribute(whole, baselines=0, n_samples=samples, perturbations_per_eval=BATCH)


def captum_lime(model: StockModel, samples: int) -> None:
    _attribute(lambda forward: Lime(forward, SkLearnRidge()), model, samples)


def captum_shap(model: StockModel, samples: int) -> None:
    _attribute(KernelShap, model, samples)
