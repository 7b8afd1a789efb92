"""Linear layers through oneDNN, still in float32.

Torch's own go through MKL, which uses half the vector width on processors that are not Intel's.
"""

from functools import cache

import torch
from torch import Tensor, nn


class QuickLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        plain = torch.is_grad_enabled() or not torch.backends.mkldnn.enabled
        if plain or not input.is_cpu or input.dtype != torch.float32 or not input.numel():
            return super().forward(input)
        return _product(input, self.weight, self.bias)


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    found: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return found


@cache
def _pays() -> bool:
    """MKL is the quicker at equal vector width, and stays if torch cannot name the processor."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    capabilities = getattr(torch.cpu, "get_capabilities", None)
    return capabilities is not None and "Intel" not in capabilities().get("cpu_name", "")


@cache
def _works() -> bool:
    """The operator is not public, and some builds lack it."""
    try:
        found = _product(torch.ones(2, 3), torch.ones(1, 3), torch.ones(1))
    except (AttributeError, RuntimeError, NotImplementedError):
        return False
    return found.tolist() == [[4.0], [4.0]]


def quicken(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Linear and _pays() and _works():
            layer.__class__ = QuickLinear
