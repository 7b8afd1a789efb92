"""Where testbeds run."""

from typing import Literal

from explaincheck.errors import InputError

# cpu uses the compiled kernels. cpu-torch runs the very code of cuda on the processor.
Device = Literal["cpu", "cuda", "cpu-torch"]


def torch_device(device: Device) -> str:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"The setting device is cuda, but torch {torch.__version__} finds no GPU here. "
            "Install a CUDA build of torch, or set device to cpu."
        )
    return "cuda" if device == "cuda" else "cpu"
