"""Attach `Array`'s operators and methods. They need the functions, which `_core` cannot import."""

import inspect
from collections.abc import Mapping
from typing import Any

from frontend._array import indexing, printing, reading  # noqa: F401
from frontend._array.atomic import atomic
from frontend._array.flags import Flags
from frontend._core import COMPILED
from frontend._core import indexing as square_brackets  # noqa: F401
from frontend._core.array import Array
from frontend._core.hooks import hooks
from frontend._numpy import basic as xp
from frontend._numpy.calls import host_forms
from frontend._numpy.calls.foreign import Function, deferring
from frontend._numpy.creation import arrays as creation
from frontend._numpy.interop import dispatch, libraries, memory, standard
from frontend._numpy.io import writers
from frontend._numpy.ndarray import methods, operators, parts
from frontend.storage import pickling

_ARITHMETIC = [f"{form}{name}" for name in ("add", "sub", "mul", "truediv") for form in ("", "r", "i")]
_OTHERS = "matmul rmatmul lt le gt ge eq ne neg abs float int index bool iter array_ufunc".split()
_DEFINED_IN_C = {f"__{name}__" for name in (*_ARITHMETIC, *_OTHERS)}
# Methods that use an array's node and so need the lock, which `deferring` takes for the others.
_TAKE_NODES = """__contains__ __copy__ __deepcopy__ __dlpack__ __round__ byteswap copy flatten item
    nonzero partition ravel reshape sort to_device""".split()


def _method(name: str, ours: Function) -> Function:
    def theirs(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, name)(*args, **kwargs)

    return deferring(ours, f"ndarray.{name}", theirs)


def bind_array(public: Mapping[str, Any]) -> None:
    hooks.is_users_code = libraries.is_users_code
    attributes = operators.operators()
    dispatcher = dispatch.Dispatcher(public)
    special = {
        "neg": xp.negative, "pos": xp.positive, "abs": xp.absolute, "invert": xp.invert,
        "contains": methods.contains, "buffer": libraries.buffer_of,
        "bool": reading.to_bool, "int": reading.to_int, "float": reading.to_float, "index": reading.to_index,
        "hash": reading.to_hash, "round": methods.builtin_round,
        "repr": printing.to_repr, "str": printing.to_str, "format": printing.to_format,
        "complex": reading.to_complex, "new": staticmethod(methods.new), "init": methods.initialise,
        "array_namespace": standard.namespace_of,
        "dlpack": memory.to_dlpack, "dlpack_device": memory.dlpack_device,
        "copy": methods.standard_copy, "deepcopy": methods.standard_copy, "reduce": pickling.reduced,
        "bytes": reading.to_bytes, "trunc": reading.truncated,
        "iter": libraries.items_for_libraries, "pandas_priority": property(libraries.pandas_priority),
        "array": libraries.as_numpy, "array_interface": property(libraries.interface),
        "array_ufunc": dispatch.array_ufunc(dispatcher),
        "array_function": lambda self, func, types, args, kwargs: dispatcher.function(func, args, kwargs),
    }  # fmt: skip
    attributes |= {f"__{name}__": function for name, function in special.items()}

    attributes |= {name: public[name] for name in "argmax argmin max mean min std sum var".split()}
    of_one_array = "diagonal nonzero ravel squeeze swapaxes"
    attributes |= {name: inspect.unwrap(public[name]) for name in of_one_array.split()}
    with_operands = (
        "all any argpartition argsort astype choose clip cumprod cumsum dot prod repeat round searchsorted "
        "take trace"
    )
    attributes |= {name: _method(name, inspect.unwrap(public[name])) for name in with_operands.split()}
    attributes |= {name: _method(name, methods.conjugate) for name in ("conj", "conjugate")}
    attributes |= {name: _method(name, getattr(methods, name)) for name in ("compress", "put")}
    attributes |= {"tofile": writers.tofile, "dump": pickling.to_file, "dumps": pickling.to_bytes}
    of_scalars = "as_integer_ratio bit_count denominator is_integer numerator"
    attributes |= {name: methods.of_scalar(name) for name in of_scalars.split()}
    attributes |= {"to_numpy": libraries.to_numpy, "_typ": libraries.PANDAS_KIND}
    attributes["data"] = property(lambda self: reading.snapshot(self).data)
    own = "byteswap copy fill flat flatten imag partition real reshape resize setflags sort tobytes transpose"
    attributes |= {name: getattr(methods, name) for name in own.split()}
    attributes |= {"item": reading.item, "tolist": reading.tolist, "to_device": creation.to_device}
    attributes |= {"mT": property(xp.matrix_transpose)}
    attributes |= {"flags": property(Flags), "view": _method("view", parts.view)}
    attributes |= {name: atomic(attributes[name]) for name in _TAKE_NODES}
    attributes |= host_forms.for_methods(attributes)
    attributes["__module__"] = "frontend"
    for name, attribute in attributes.items():
        if name in _DEFINED_IN_C or (name == "__buffer__" and COMPILED):
            hooks.methods[name] = attribute
        else:
            setattr(Array, name, attribute)
