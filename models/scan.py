"""The RCNN recurrence and its gradient as two compiled loops, for training on a CPU.

It computes what `network.Cell.plain_scan` does, without autograd's cost for every step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from explaincheck.models.activations import ONE, kernel, sigmoid, tanh

Array = NDArray[np.float32]
Indices = NDArray[np.int64]


@kernel
def _forward(
    inputs: Array, recurrent: Array, bias: Array, first: Indices, lengths: Indices, step: int
) -> tuple[Array, Array]:
    """Texts come longest first. Returns each token's state, and its gate and two memories."""
    size = len(bias)
    states = np.empty((len(inputs), size), np.float32)
    saved = np.empty((len(inputs), 3, size), np.float32)
    h = np.zeros((len(first), size), np.float32)
    mixed = np.zeros_like(h)
    start = np.zeros((3, size), np.float32)
    active = len(first)
    for t in range(lengths[0]):
        while lengths[active - 1] <= t:
            active -= 1
        np.dot(h[:active], recurrent, mixed[:active])
        for row in range(active):
            at = first[row] + step * t
            x, now, before = inputs[at], saved[at], saved[at - step] if t else start
            for j in range(size):
                now[0, j] = sigmoid(x[0, j] + mixed[row, j])
            for j in range(size):
                now[1, j] = x[1, j] + now[0, j] * (before[1, j] - x[1, j])
            for j in range(size):
                fresh = x[2, j] + before[1, j]
                now[2, j] = fresh + now[0, j] * (before[2, j] - fresh)
            for j in range(size):
                h[row, j] = states[at, j] = tanh(now[2, j] + bias[j])
    return states, saved


@kernel
def _backward(
    d_states: Array,
    inputs: Array,
    recurrent_t: Array,
    states: Array,
    saved: Array,
    first: Indices,
    lengths: Indices,
    step: int,
) -> tuple[Array, Array, Array]:
    size = states.shape[1]
    d_inputs = np.empty_like(inputs)
    d_recurrent = np.zeros((size, size), np.float32)
    d_bias = np.zeros(size, np.float32)
    d_h = np.zeros((len(first), size), np.float32)
    d_c1, d_c2 = np.zeros_like(d_h), np.zeros_like(d_h)
    d_gate, h_before = np.zeros_like(d_h), np.zeros_like(d_h)
    start = np.zeros((3, size), np.float32)
    active = 0
    for t in range(lengths[0] - 1, -1, -1):
        while active < len(first) and lengths[active] > t:
            active += 1
        for row in range(active):
            at = first[row] + step * t
            x, f, before = inputs[at], saved[at, 0], saved[at - step] if t else start
            d_x, d1, d2 = d_inputs[at], d_c1[row], d_c2[row]
            for j in range(size):
                inner = (d_h[row, j] + d_states[at, j]) * (ONE - states[at, j] * states[at, j])
                d_bias[j] += inner
                d2[j] += inner
            for j in range(size):
                d_f = d1[j] * (before[1, j] - x[1, j])
                d_f += d2[j] * (before[2, j] - x[2, j] - before[1, j])
                d_gate[row, j] = d_f * f[j] * (ONE - f[j])
            for j in range(size):
                d_x[0, j] = d_gate[row, j]
            for j in range(size):
                d_x[1, j] = d1[j] * (ONE - f[j])
            for j in range(size):
                d_x[2, j] = d2[j] * (ONE - f[j])
            for j in range(size):
                d1[j] = d1[j] * f[j] + d_x[2, j]
                d2[j] *= f[j]
            if t:
                for j in range(size):
                    h_before[row, j] = states[at - step, j]
        if t:
            d_recurrent += np.dot(h_before[:active].T, d_gate[:active])
            np.dot(d_gate[:active], recurrent_t, d_h[:active])
    return d_inputs, d_recurrent, d_bias


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, recurrent: Tensor, bias: Tensor, lengths: Tensor, reverse: bool
    ) -> Tensor:
        sizes = lengths.numpy()
        order = np.argsort(-sizes, kind="stable")
        first = np.cumsum(sizes) - (1 if reverse else sizes)
        ctx.walk = first[order], sizes[order], -1 if reverse else 1
        states, ctx.gates = _forward(_array(inputs), _array(recurrent.T), _array(bias), *ctx.walk)
        result = torch.from_numpy(states)
        ctx.save_for_backward(inputs, recurrent, result)
        return result

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        inputs, recurrent, states = map(_array, ctx.saved_tensors)
        gradients = _backward(_array(d_states), inputs, recurrent, states, ctx.gates, *ctx.walk)
        d_inputs, d_recurrent, d_bias = map(torch.from_numpy, gradients)
        return d_inputs, d_recurrent.T, d_bias, None, None


def fused_scan(
    inputs: Tensor, recurrent: Tensor, bias: Tensor, lengths: Tensor, reverse: bool
) -> Tensor:
    """States of shape (tokens, size) from projected inputs of shape (tokens, 3, size)."""
    scan: Callable[..., Tensor] = _Scan.apply
    return scan(inputs, recurrent, bias, lengths, reverse)
