"""A call of every public op of tritonops, for the tests of how they live in torch."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
import torch

import tritonops


class Draws:
    """Seeded operands, whose values do not depend on the device."""

    def __init__(self, device, dtype, seed):
        self._device, self._dtype, self._rng = device, dtype, torch.Generator().manual_seed(seed)

    def __call__(self, *shape, low=-1.0, high=1.0):
        values = low + (high - low) * torch.rand(shape, generator=self._rng, dtype=torch.float64)
        return values.to(self._device, self._dtype)

    def integers(self, low, high, *shape):
        return torch.randint(low, high, shape, generator=self._rng).to(self._device)


@dataclass
class Case:
    name: str
    operands: Callable  # from `Draws` and a size that may vary, to the positional arguments
    options: dict = field(default_factory=dict)
    variant: str = ""
    weights: tuple = ()  # the keys of the operands after the first, which the op takes as one dict

    @property
    def overwritten(self):
        return () if not self.name.endswith("_") else (5, 6, 7, 8) if "step" in self.name else (0,)

    @property
    def has_gradient(self):
        return self.name not in (
            "stdp",
            "ctc_beam_search",
            "ctc_greedy_decode",
            "ctc_spans",
            "h_softmax_step_",
        )

    def arguments(self, device, dtype=torch.float64, n=5, seed=0):
        return self.operands(Draws(device, dtype, seed), n)

    def __call__(self, *args):
        """The results, and what was overwritten. The arguments stay as they are."""
        args = [x.clone() if i in self.overwritten else x for i, x in enumerate(args)]
        if count := len(self.weights):
            args[1 : 1 + count] = [dict(zip(self.weights, args[1:]))]
        results = getattr(tritonops, self.name)(*args, **self.options)
        return *(results if isinstance(results, tuple) else (results,)), *(args[i] for i in self.overwritten)

    def leaves(self, args):
        return [x.detach().requires_grad_(self.has_gradient) if is_float(x) else x for x in args]

    def with_gradients(self, args, function=None):
        """The results of the call, or of `function` in its place, and then the operands' gradients."""
        args = self.leaves(args)
        results = (function or self)(*args)
        if not self.has_gradient:
            return list(results)
        outputs = [y for y in results if y.requires_grad]
        upstream = [torch.arange(y.numel(), device=y.device).cos().view(y.shape).to(y.dtype) for y in outputs]
        return [y.detach() for y in results] + list(torch.autograd.grad(outputs, floats(args), upstream))


def is_float(x):
    return torch.is_tensor(x) and x.is_floating_point()


def floats(args):
    return [x for x in args if is_float(x)]


def _blocks(r, n):
    return r(n, 3, 4), r(3, 4, 2, 4), r(n, 2, 2), r.integers(0, 3, n, 2), r.integers(0, 4, n, 3)


def _outer_blocks(r, n):
    o, W, h, rows, columns = _blocks(r, n)
    return W, h, o, rows, columns


def _biased_blocks(r, n):
    _, W, h, rows, columns = _blocks(r, n)
    return W, h, rows, r(4, 4), columns


def _tree(r, n):
    return r(n, 2), n, 11, 3, 4, r(2, 3), r(3), r(3, 2, 4), r(3, 4), r.integers(0, 11, n)


def _speech(r, n):
    return r(n + 2, 2, 4), r.integers(1, 4, 2, 3), r.integers(n + 1, n + 3, 2), r.integers(1, 4, 2)


def _flat_speech(r, n):
    scores, labels, frames, _ = _speech(r, n)
    return scores, labels.flatten(), frames, r.integers(3, 4, 2)


def _recurrent(r, n):
    return r(4), *(r(n, 2, 4) for _ in range(3)), *(r(4, 4) for _ in range(3))


def _both_ways(r, n):
    return r(n, 2, 2), r(9, 2), r(9, 3), r(9, 2), r(9, 3), r(2, 2, 3)


def _biased_layer(r, n):
    return r(2, n, 2), r(12, 2), r(12, 3), r(12), r(12), r(1, 2, 3), r(1, 2, 3)


_WEIGHTS = "weight_ih_l0", "weight_hh_l0"


def _state_space(r, n):
    return r(2, n, 3), r(2, n, 3, low=0), r(3, 7, high=0), r(2, n, 7), r(2, 7, n).mT, r(3)


def _rows(r, n):
    return r.integers(0, 2, n), r(n, 3, 2).mT, r(n, 2, 3)


def _poses(r, n):
    return r(n, 2, 4, 6), None, None, r(n, 2, low=1, high=3), r(n, 2, low=0.6, high=0.9), (2, 3)


def _channels_last(x):
    return x.movedim(-1, 1)


CASES = [
    Case("gemv", lambda r, n: (r(3, n).T, r(3), r(n)), {"alpha": 0.5, "beta": -2}),
    Case("outer", lambda r, n: (r(n), r(3))),
    Case("ger_", lambda r, n: (r(n, 3), r(n), r(3)), {"alpha": 0.5}),
    Case("sparse_block_dot", _biased_blocks),
    Case("sparse_block_gemv", _blocks),
    Case("sparse_block_gemv_", _blocks),
    Case("sparse_block_outer", lambda r, n: (*_outer_blocks(r, n), r())),
    Case("sparse_block_outer_", _outer_blocks, {"alpha": -0.3}),
    Case("h_softmax", _tree),
    Case("h_softmax", lambda r, n: _tree(r, n)[:-1], variant="all"),
    Case("h_softmax_step_", _tree, {"lr": 0.1}),
    Case("max_pool1d", lambda r, n: (r(2, 3, n + 4),), {"kernel_size": 3, "stride": 2, "ceil_mode": True}),
    Case(
        "max_pool2d",
        lambda r, n: (_channels_last(r(n, 4, 6, 2)),),
        {"kernel_size": 2, "return_indices": True},
    ),
    Case("max_pool3d", lambda r, n: (r(n, 2, 4, 4),), {"kernel_size": (1, 2, 2)}),
    Case(
        "avg_pool1d",
        lambda r, n: (r(2, 3, n + 4),),
        {"kernel_size": 3, "padding": 1, "count_include_pad": False},
    ),
    Case("avg_pool2d", lambda r, n: (r(n, 2, 4, 6),), {"kernel_size": [2, 3], "divisor_override": 5}),
    Case("avg_pool3d", lambda r, n: (r(n, 2, 2, 4, 4),), {"kernel_size": 2}),
    Case("adaptive_avg_pool1d", lambda r, n: (r(2, 3, n + 4),), {"output_size": 3}),
    Case("adaptive_avg_pool2d", lambda r, n: (r(n, 2, 5, n + 1),), {"output_size": (3, 2)}),
    Case("adaptive_avg_pool3d", lambda r, n: (r(n, 2, 2, 3, 4),), {"output_size": 1}),
    Case("adaptive_max_pool1d", lambda r, n: (r(3, n + 4),), {"output_size": 3}),
    Case(
        "adaptive_max_pool2d",
        lambda r, n: (_channels_last(r(n, 3, 5, 2)),),
        {"output_size": [4, 2], "return_indices": True},
    ),
    Case("adaptive_max_pool3d", lambda r, n: (r(n, 2, 3, 4),), {"output_size": (1, 2, 2)}),
    Case("prob_max_pool", lambda r, n: (r(n, 2, 4, 6), (2, 2), r(n, 2, 2, 3))),
    Case("prob_max_pool_c01b", lambda r, n: (r(2, 4, 6, n), (2, 2))),
    Case("cumsum", lambda r, n: (r(n, 3).T,), {"axis": 1, "reverse": True}),
    Case("cumprod", lambda r, n: (r(n, 3),), {"axis": 0, "exclusive": True}),
    Case("cummax", lambda r, n: (r(n, 3),)),
    Case("cummin", lambda r, n: (r(3, n),), {"axis": -1}),
    Case("logcumsumexp", lambda r, n: (r(3, n),), {"axis": 1}),
    Case("linear_recurrence", lambda r, n: (r(n, 3), r(3)), {"initial": 0.5}),
    Case("selective_scan", _state_space, {"return_final": True}),
    Case("gru", _recurrent, {"return_sequence": True}),
    Case("gru_layers", _both_ways, weights=(*_WEIGHTS, *[f"{name}_reverse" for name in _WEIGHTS])),
    Case(
        "lstm_layers", _biased_layer, {"batch_first": True}, weights=(*_WEIGHTS, "bias_ih_l0", "bias_hh_l0")
    ),
    Case("ctc", _speech),
    Case("ctc_loss", _flat_speech, {"zero_infinity": True}),
    Case("ctc_align", lambda r, n: (*_speech(r, n)[:2], r.integers(n + 2, n + 3, 2))),
    Case("rnnt_loss", lambda r, n: (r(2, n + 2, 4, 4), *_speech(r, n)[1:]), {"blank": 0}),
    Case("ctc_greedy_decode", lambda r, n: _speech(r, n)[::2]),
    Case("ctc_beam_search", lambda r, n: _speech(r, n)[::2], {"beam": 3, "n_best": 2}),
    Case("ctc_spans", lambda r, n: (r.integers(0, 4, 2, n), r(2, n)), {"delimiter": 1}),
    Case("row_switch", _rows),
    Case("masked_careduce", _rows),
    Case("crop", _poses, {"cutoff": 50.0}),
    Case("stdp", lambda r, n: (r.integers(0, 2, n, 2, 4, 6), r.integers(0, 2, n, 3, 4, 6), r(2, 3, 3, 3))),
]
BY_NAME = {case.name: case for case in reversed(CASES)}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case.name}-{case.variant}".rstrip("-"))


def assert_same(found, expected):
    """Both ways run the same kernels, so only the order of torch's own float64 sums may differ."""
    torch.testing.assert_close(found, expected, rtol=1e-12, atol=1e-13)
