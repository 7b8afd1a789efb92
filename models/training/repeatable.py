"""Training that gives the same bytes every time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def repeatable(seed: int, device: str = "cpu") -> Iterator[None]:
    """One thread, because sums round by how they are split. The caller's state is put back."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        # Adam's moments for rare words decay into denormal numbers, which are very slow.
        stack.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        if device == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            before = torch.are_deterministic_algorithms_enabled()
            stack.callback(torch.use_deterministic_algorithms, before)
            torch.use_deterministic_algorithms(True, warn_only=True)
        stack.enter_context(torch.random.fork_rng(devices=[0] if device == "cuda" else []))
        torch.manual_seed(seed)
        yield
