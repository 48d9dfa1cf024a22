"""Which of NumPy's functions are here. Run as a script, it writes the page that says so."""

import functools
import types
import warnings
from pathlib import Path

import numpy as np
from function_cases import CASES, FLOATS, evaluate, functions_in, inputs_of

import frontend as fnp

PAGE = Path(__file__).parent.parent / "docs" / "functions.md"

# Left out of the count: they compute nothing on arrays of numbers.
NON_NUMERIC = {
    "dates": "busday_count busday_offset datetime_as_string datetime_data is_busday isnat",
    "objects and records": "frompyfunc fromregex",
    "text and settings": "base_repr binary_repr format_float_positional format_float_scientific "
    "get_printoptions geterr "
    "geterrcall getbufsize mintypecode printoptions set_printoptions setbufsize seterr seterrcall typename",
    "NumPy itself": "get_include info show_config show_runtime test",
}  # fmt: skip
# They read or write the host's memory or files by their nature.
ON_HOST = """array2string array_repr array_str frombuffer fromfile fromiter fromstring genfromtxt load loadtxt
save savetxt savez savez_compressed""".split()


def _is_function(value):
    return callable(value) and not isinstance(value, type | types.ModuleType)


def lookup(module, name):
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def numpys_functions():
    modules = {"": np, "linalg.": np.linalg, "fft.": np.fft}
    names = [prefix + name for prefix, module in modules.items() for name in module.__all__]
    left_out = " ".join(NON_NUMERIC.values()).split()
    return sorted(name for name in names if _is_function(lookup(np, name)) and name not in left_out)


def numpys_own():
    """The names for what our arrays do not hold, and for NumPy's own business."""
    return sorted(
        name for name in np.__all__ if not name.startswith("_") and name not in {*vars(fnp), "testing"}
    )


def native_functions():
    others = {*ON_HOST, *numpys_own(), "bmat"}
    return [name for name in numpys_functions() if name not in others]


def further_functions():
    """Those that are not in the count."""
    return [
        *(f"lib.stride_tricks.{name}" for name in fnp.lib.stride_tricks.__all__),
        *(f"special.{name}" for name in fnp.special.__all__),
    ]


def _has_gradient(case):
    def results(arrays):
        made = evaluate(case.partition(", after(")[0], fnp, arrays)
        return [fnp.nan_to_num(x) for x in made if isinstance(x, fnp.Array) and x.dtype.kind in "fc"]

    inputs = inputs_of(case, FLOATS)
    with fnp.config(device="cpu"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return any(moved.any() for moved in fnp.jvp(results, [inputs], [inputs])[1])


def differentiable_functions():
    """Those for which the table checks a derivative that is not zero."""
    found = set()
    for case in CASES:
        if (names := functions_in(case)) and names[0] not in found and inputs_of(case, FLOATS):
            found.update(names[:1] if _has_gradient(case) else ())
    same = [lookup(fnp, name) for name in found]
    return {
        name
        for name in (*native_functions(), *further_functions())
        if any(lookup(fnp, name) is f for f in same)
    }


_TEMPLATE = """# Functions

<!-- Written by `python tests/function_support.py`. -->

{native} of the {counted} numeric functions of NumPy, `linalg` and `fft` are native: they compute on the
array's device. [Differences from NumPy](differences.md) says which wait for it. Those with gradients have
them in reverse mode, in forward mode and to second order. The others give integers, shapes or constants, or
are flat. Given a pandas object, a masked array, strings or the like, each is
[NumPy's own](arrays.md#what-stays-numpys).

## Native

| module | with gradients | others |
|---|---|---|
{rows}

## On the host

| names | why |
|---|---|
| {on_host} | NumPy parses and prints |
| `vectorize` | it calls Python for each element; use `vmap` |
| `random`, but for `device_rng` and [common large draws](arrays.md#random-numbers) | NumPy draws them |
| any other function of NumPy or ufunc of SciPy, called on an array | it gets a copy, and warns once |

## NumPy's own

These are NumPy's objects under the same names. They take our arrays as read-only copies, and give NumPy's.

`bmat` `emath` `poly1d` {numpys_own}
"""


def page():
    native, counted, smooth = native_functions(), numpys_functions(), differentiable_functions()

    def listed(names):
        return " ".join(f"`{name.rpartition('.')[2]}`" for name in names)

    groups = {}
    for name in (*native, *further_functions()):
        groups.setdefault(name.rpartition(".")[0], []).append(name)
    rows = [
        f"| `{module or 'frontend'}` | {listed(n for n in names if n in smooth)} | "
        f"{listed(n for n in names if n not in smooth)} |"
        for module, names in sorted(groups.items())
    ]
    return _TEMPLATE.format(
        native=len(native),
        counted=len(counted),
        rows="\n".join(rows),
        on_host=listed(ON_HOST),
        numpys_own=listed(numpys_own()),
    )


if __name__ == "__main__":
    PAGE.write_text(page())
