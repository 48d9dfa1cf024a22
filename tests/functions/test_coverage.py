"""How much of NumPy is here, and that all of it is in the table."""

import inspect

import function_support as support
import numpy as np
import pytest
from function_cases import CASES, FLOATS, evaluate, functions_in, inputs_of

import frontend as fnp
from frontend._array import reading


def test_nine_in_ten_of_numpys_numeric_functions_are_native():
    assert len(support.native_functions()) >= 0.9 * len(support.numpys_functions())


def test_the_table_calls_every_native_function():
    called = [support.lookup(fnp, name) for case in CASES for name in functions_in(case)]
    names = [*support.native_functions(), *support.further_functions()]
    ours = [name for name in names if support.lookup(fnp, name) is not support.lookup(np, name)]
    assert [name for name in ours if not any(support.lookup(fnp, name) is f for f in called)] == []


def test_no_native_function_fetches_an_array(kernels, monkeypatch):
    """They read no more than the one or two numbers that decide a shape or an error."""
    from frontend._runtime import transfer

    def to_host(node):
        assert node.type.size <= 2, case
        return transfer.to_host(node)

    monkeypatch.setattr(reading, "to_host", to_host)
    on_host = {*support.ON_HOST}
    for case in CASES:
        if (names := functions_in(case)) and on_host.isdisjoint(names):
            evaluate(case, fnp, {name: fnp.array(x) for name, x in inputs_of(case, FLOATS).items()})


def test_each_name_of_numpys_is_here():
    names = {name for name in np.__all__ if not name.startswith("_")}
    assert names <= set(dir(fnp))
    for (
        name
    ) in "ma char strings rec matrix memmap datetime64 str_ object_ longdouble frompyfunc isnat".split():
        assert getattr(fnp, name) is getattr(np, name)
    assert fnp.lib.NumpyVersion is np.lib.NumpyVersion and fnp.lib.recfunctions is np.lib.recfunctions
    with pytest.raises(AttributeError, match="'frontend' has no attribute 'nonsense'"):
        fnp.nonsense  # noqa: B018


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["a"], "strings"),
        (np.datetime64("2020"), "dates"),
        ([None], "Python objects"),
        (np.zeros(1, "i,i"), "records"),
    ],
)
def test_what_is_not_a_number_is_refused_by_a_device(kernels, values, kind):
    with pytest.raises(TypeError, match=f"not {kind}"):
        fnp.array(values, device=kernels)


def test_numpys_keywords_are_taken_or_listed():
    """One that we lack raises TypeError."""
    lacking = set()
    for name in support.native_functions():
        theirs, ours = (inspect.signature(support.lookup(module, name)).parameters for module in (np, fnp))
        keywords = {key for key, x in theirs.items() if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}
        if not any(x.kind is x.VAR_KEYWORD for x in ours.values()):
            lacking |= {f"{name}.{key}" for key in keywords - set(ours) - {"like", "signature"}}
    products = {name for name in lacking if name.startswith(("matmul.", "matvec.", "vecdot.", "vecmat."))}
    assert {name.partition(".")[2] for name in products} <= {
        "axes",
        "axis",
        "casting",
        "keepdims",
        "order",
        "subok",
    }
    assert lacking - products <= {"array.ndmax", "einsum_path.einsum_call"}


def test_an_error_state_that_cannot_be_honoured_is_refused():
    with fnp.errstate(divide="ignore"):
        assert np.geterr()["divide"] == "ignore"
    for change in (fnp.errstate, fnp.seterr):
        with pytest.raises(ValueError, match=r"'raise' cannot be honoured.*check_nan"):
            change(invalid="raise")


@pytest.mark.slow
def test_the_page_of_functions_is_current():
    if not np.__version__.startswith("2.4."):
        pytest.skip("the page counts the functions of NumPy 2.4")
    assert support.PAGE.read_text() == support.page()
