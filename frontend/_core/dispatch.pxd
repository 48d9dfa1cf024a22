cimport cython
from numpy cimport import_array, ndarray
from frontend._core.array cimport (
    Array, Method, cell_of, handle, on_the_host, is_writeable, layout_of, node_of, replace, scalar_array, type_of,
    selection_of, values_to_write, whole_node, wrap, wrap_large, write_through,
)
from frontend._core.evaluation cimport silently
from frontend._core.hooks cimport Hooks
from frontend._core.locking cimport Lock
from frontend._core.node cimport Node, literal_for, recorded
from frontend._core.op cimport Op
from frontend._core.operands cimport (
    are_alike, broadcast_size, count_op, count_trip, is_row_major, is_small, itemsize_of, nbytes_of, operand,
    pass_on,
)
from frontend._core.program cimport record
from frontend._core.settings cimport Settings, current, current_stage, host_limit
from frontend._core.types cimport Type
from frontend._core.views cimport View, whole

@cython.final
cdef class Rule:
    cdef Op op
    cdef object params, program, first, second
    cdef Type type, number_type
    cdef tuple order
    cdef bint is_scalar

cdef class Dispatch(Method):
    cdef object _general, _on_host, _size, _name
    cdef Py_ssize_t _operands
    cdef bint _has_options, _is_ufunc, _is_reflected, _joins
    cdef Dispatch _forward
    cdef dict _rules
    cdef Rule _rule, _older_rule

    cdef Array _on_large(self, x, y)
    cdef object _call(self, tuple args, dict kwargs)

cdef Py_ssize_t _FRESH
cdef object _SAME, _BROADCAST, _PRODUCT, _dtype
cdef type _ndarray
cdef frozenset _NUMBERS, _KEYWORDS
cdef Hooks _hooks
cdef Lock _lock

cdef object _on_selections(Dispatch function, tuple args, dict kwargs)
cdef bint _are_options(Dispatch function, tuple args, dict kwargs) except -1
cdef bint _is_option(value) except -1
@cython.locals(patience=Py_ssize_t, limit=Py_ssize_t, made=object)
cdef object _quickly(Dispatch function, tuple args, dict kwargs)
@cython.locals(first=Node, second=Node, rule=Rule, now=Settings)
cdef Array _large_result(Dispatch function, x, y)
@cython.locals(rule=Rule)
cdef Rule _one_op_rule(Dispatch function, first, second)
cdef bint _is_one_op(Rule rule, Py_ssize_t count) except -1
cdef bint _are_numbers(tuple args) except -1
@cython.locals(array=Array, place=Py_ssize_t)
cdef object _device_of(values, Py_ssize_t count, Py_ssize_t limit)
@cython.locals(given=tuple, is_bounded=bint)
cdef object _on_host(Dispatch function, tuple args, dict kwargs, device, Py_ssize_t limit)
@cython.locals(place=Py_ssize_t, has_data=bint, given=list)
cdef tuple _host_arguments(Dispatch function, tuple args, device, Py_ssize_t limit)
@cython.locals(values=ndarray, right=ndarray, width=double, elements=double, inner=double)
cdef double _least_bytes(Dispatch function, tuple given, dict kwargs) except? -1
@cython.locals(values=ndarray, is_new=bint)
cdef object _adopted(Dispatch function, made, tuple given, device, Py_ssize_t limit)
cdef object _update_on_host(Dispatch function, Array array, other, Py_ssize_t limit)
@cython.locals(array=Array)
cdef object _spec_of(value)
@cython.locals(place=Py_ssize_t, has_array=bint, is_simple=bint, specs=list, rule=object)
cdef Rule _rule_for(Dispatch function, tuple args, Py_ssize_t count, dict kwargs)
cdef Node _node_by(Rule rule, tuple args)
cdef Node _node_for(value, Rule rule)
cdef object _by_rule(Dispatch function, tuple args, Py_ssize_t count, dict kwargs)
@cython.locals(array=Array, node=Node)
cdef object _update_by_rule(Dispatch forward, tuple args)
