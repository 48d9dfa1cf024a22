"""Array sits below the functions, so its operators and methods are attached here."""

from collections.abc import Mapping
from typing import Any

from frontend.array import indexing, printing, reading
from frontend.array.flags import Flags
from frontend.array.handle import Array
from frontend.composed import methods as more_methods
from frontend.namespace import core as xp
from frontend.namespace import creation, dispatch, methods, parts, shortcuts, standard
from frontend.storage import memory, pickling


def bind_array(public: Mapping[str, Any]) -> None:
    attributes: dict[str, Any] = {}
    arithmetic = {
        "add": xp.add, "sub": xp.subtract, "mul": xp.multiply, "truediv": xp.divide,
        "floordiv": xp.floor_divide, "mod": xp.remainder, "pow": xp.power, "matmul": xp.matmul,
        "and": xp.bitwise_and, "or": xp.bitwise_or, "xor": xp.bitwise_xor,
        "lshift": xp.left_shift, "rshift": xp.right_shift,
    }  # fmt: skip
    for name, function in arithmetic.items():
        attributes[f"__{name}__"] = methods.binary(function)
        attributes[f"__r{name}__"] = methods.reflected(function)
        attributes[f"__i{name}__"] = methods.in_place(function)
    attributes["__mul__"] = methods.repeating(methods.binary(xp.multiply))
    attributes["__rmul__"] = methods.repeating(methods.reflected(xp.multiply))
    comparisons = {"lt": xp.less, "le": xp.less_equal, "gt": xp.greater, "ge": xp.greater_equal}
    attributes |= {f"__{name}__": methods.binary(function) for name, function in comparisons.items()}
    attributes |= {
        "__eq__": methods.equality(xp.equal, False),
        "__ne__": methods.equality(xp.not_equal, True),
    }
    for name in [*comparisons, "eq", "ne"]:
        attributes[f"__{name}__"] = shortcuts.operator(attributes[f"__{name}__"])
    for name in arithmetic.keys() - {"pow", "matmul"}:
        general = attributes[f"__{name}__"]
        attributes[f"__{name}__"] = shortcuts.operator(general)
        attributes[f"__r{name}__"] = shortcuts.operator(attributes[f"__r{name}__"])
        attributes[f"__i{name}__"] = shortcuts.operator(general, attributes[f"__i{name}__"])
    attributes["__pow__"] = shortcuts.power(attributes["__pow__"])
    attributes["__radd__"] = methods.summing(attributes["__radd__"])

    dispatcher = dispatch.Dispatcher(public)
    special = {
        "neg": xp.negative, "pos": xp.positive, "abs": xp.absolute, "invert": xp.invert,
        "divmod": methods.binary(xp.divmod), "rdivmod": methods.reflected(xp.divmod),
        "getitem": indexing.getitem, "setitem": indexing.setitem, "contains": methods.contains,
        "bool": reading.to_bool, "int": reading.to_int, "float": reading.to_float, "index": reading.to_index,
        "hash": reading.to_hash, "round": methods.builtin_round,
        "repr": printing.to_repr, "str": printing.to_str, "format": printing.to_format,
        "complex": reading.to_complex, "init": methods.initialise, "delitem": methods.refuse_deletion,
        "array_namespace": standard.namespace_of,
        "dlpack": memory.to_dlpack, "dlpack_device": memory.dlpack_device,
        "copy": methods.standard_copy, "deepcopy": methods.standard_copy, "reduce": pickling.reduced,
        "array": reading.to_numpy,
        "array_ufunc": lambda self, *args, **kwargs: dispatcher.ufunc(*args, **kwargs),
        "array_function": lambda self, func, types, args, kwargs: dispatcher.function(func, args, kwargs),
    }  # fmt: skip
    attributes |= {f"__{name}__": function for name, function in special.items()}

    as_functions = (
        "all any argmax argmin astype clip conj conjugate cumprod cumsum dot max mean min nonzero prod "
        "ravel round squeeze std sum swapaxes var "
        "argpartition argsort choose diagonal repeat searchsorted take trace"
    )
    attributes |= {name: public[name] for name in as_functions.split()}
    attributes |= {
        name: getattr(methods, name) for name in ("copy", "fill", "flatten", "reshape", "transpose")
    }
    attributes |= {"item": reading.item, "tolist": reading.tolist, "to_device": creation.to_device}
    attributes |= {"T": property(xp.transpose), "mT": property(xp.matrix_transpose)}
    composed = "byteswap compress dump dumps flat imag partition put real resize setflags sort tobytes tofile"
    attributes |= {name: getattr(more_methods, name) for name in composed.split()}
    attributes |= {"flags": property(Flags), "view": parts.view}
    for name, attribute in attributes.items():
        setattr(Array, name, attribute)
