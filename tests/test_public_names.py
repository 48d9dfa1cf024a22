"""Every public name is a promise. To add one, add it here."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from public_names import own_names, public_modules

import frontend as fnp
import tritonops

IN_BOTH = """FactoredLayer avg_pool1d avg_pool2d avg_pool3d crop ctc ctc_align ctc_greedy_decode ctc_loss
    cummax cummin cumprod cumsum gru h_softmax linear_recurrence logcumsumexp masked_careduce max_pool1d
    max_pool2d max_pool3d prob_max_pool prob_max_pool_c01b row_switch sparse_block_dot sparse_block_gemv
    ctc_spans rnnt_loss sparse_block_outer stdp BoostedPhrases NGramModel ctc_beam_search
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
    adaptive_max_pool3d gru_layers lstm_layers selective_scan"""

# Beyond those of NumPy and SciPy.
NAMES = {
    "frontend": """Array ArraySpec Expression Shared Tape associative_scan bfloat16 check_grads checkpoint
        compute cond config custom_vjp distributed dump explain fori_loop grad hessian jacobian jit jvp nn
        primitive restore rewrite scan shared special stats stop_gradient synchronize to_torch until update
        value_and_grad vjp vmap while_loop""",
    "frontend.benchmark": "Benchmark require",
    "frontend.distributed": "all_gather all_reduce broadcast init rank world_size",
    "frontend.fft": "",
    "frontend.lib": "",
    "frontend.lib.stride_tricks": "",
    "frontend.linalg": "",
    "frontend.nn": f"""{IN_BOTH} adam_state adam_step conv2d conv2d_grad_input conv2d_grad_weight log_softmax
        logsumexp mse sgd_state sgd_step softmax""",
    "frontend.random": "DeviceGenerator device_rng",
    "frontend.special": "",
    "frontend.testing": "assert_close check_op guarded_memory",
    "frontend.typing": "",
    "tritonops": f"""{IN_BOTH} check_errors gemv ger_ h_softmax_step_ launch nn outer reference
        sparse_block_gemv_ sparse_block_outer_""",
    "tritonops.nn": """AvgPool1d AvgPool2d AvgPool3d CTCLoss MaxPool1d MaxPool2d MaxPool3d RNNTLoss
        AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool1d AdaptiveMaxPool2d
        AdaptiveMaxPool3d GRU LSTM""",
    "tritonops.reference": "",
}
MODULES = {module.__name__: module for module in public_modules()}


def visible(value):
    return {name for name in dir(value) if not name.startswith("_")}


def test_the_public_names_are_those_listed():
    assert MODULES.keys() == NAMES.keys()
    for path, module in MODULES.items():
        assert own_names(module) == set(NAMES[path].split()), path


def test_the_manual_lists_the_public_modules():
    page = Path(__file__).parent.parent / "docs" / "reference" / "index.md"
    first_column = "".join(re.findall(r"^\| (`.*?) \|", page.read_text(), re.MULTILINE))
    assert set(re.findall("`(.*?)`", first_column)) == MODULES.keys()


def test_every_op_has_a_reference():
    ops = {name for name in tritonops.__all__ if callable(getattr(tritonops, name))}
    assert set(tritonops.reference.__all__) == ops - {"check_errors", "launch"}


@pytest.mark.parametrize("name", "benchmark distributed fft lib linalg nn random special typing".split())
def test_dir_of_a_submodule_shows_what_is_public_and_no_more(name):
    module = getattr(fnp, name)
    assert visible(module) == set(module.__all__)


def test_dir_of_frontend_hides_its_layers():
    assert visible(fnp) == {*fnp.__all__, "benchmark", *(name for name in np.__all__ if name[0] != "_")}


def test_objects_have_the_listed_attributes(on_cpu):
    x, of_layers = fnp.ones(2), "dense shape spherical_softmax squared_error step z_loss"
    methods = "compared measure moved_bytes prepare setup_cache tolerance"
    settings = "implementations needs_gpu peers reference timeout version workloads"
    of_arrays = "as_integer_ratio bit_count denominator is_integer numerator to_numpy"
    of_variables = "allow_downcast broadcastable get_value name set_value strict"
    explanation = fnp.explain(x + 1)
    for value, model, own in [
        (x, np.ndarray, of_arrays),
        (x.flags, np.ones(2).flags, ""),
        (x.flat, np.flatiter, ""),
        (fnp.add, np.add, ""),
        (fnp.shared(x), np.ndarray, f"{of_arrays} {of_variables}"),
        (fnp.ArraySpec, tuple, "dtype ndim shape"),
        (fnp.Expression, None, "array device dtype inputs is_held is_result is_zero op shape static"),
        (fnp.benchmark.Benchmark, None, f"{methods} {settings}"),
        (fnp.Tape(), None, "gradient watch"),
        (fnp.config, None, "set"),
        (fnp.custom_vjp(fnp.sum), None, "defvjp"),
        (fnp.jit(fnp.sum), None, ""),
        (fnp.until(x[0] > 0), None, ""),
        (explanation, None, "placements steps"),
        (explanation.steps[0], tuple, "device inplace location name nbytes reason results source"),
        (fnp.random.default_rng(0), np.random.Generator, ""),
        (fnp.random.RandomState(0), np.random.RandomState, ""),
        (fnp.random.device_rng(0), np.random.Generator, "device position"),
        (fnp.nn.FactoredLayer(fnp.eye(2)), None, of_layers),
        (tritonops.FactoredLayer(torch.eye(2)), None, of_layers),
    ]:
        assert visible(value) - visible(model) == set(own.split()), value


def test_a_generator_shows_numpys_methods():
    assert visible(fnp.random.default_rng(0)) == visible(np.random.Generator)
