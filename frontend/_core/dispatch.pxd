cimport cython
from numpy cimport import_array, ndarray
from frontend._core.array cimport (
    Array, Method, cell_of, handle, on_the_host, is_writeable, layout_of, node_of, scalar_array, type_of,
    selection_of, values_to_write, wrap_large,
)
from frontend._core.cell cimport Cell
from frontend._core.evaluation cimport silently
from frontend._core.hooks cimport Hooks
from frontend._core.locking cimport Lock
from frontend._core.node cimport Node, literal_for, recorded
from frontend._core.operands cimport (
    are_alike, broadcast_size, count_op, count_trip, is_row_major, is_small, itemsize_of, nbytes_of, operand,
    pass_on,
)
from frontend._core.rules cimport Rule, Rules, broadcast_type, is_small_half, node_by, result_by, type_by
from frontend._core.settings cimport Settings, current, current_stage, host_limit
from frontend._core.types cimport Type
from frontend._core.views cimport View, whole
from frontend._core.writes cimport can_write, write

cdef extern from "Python.h":
    object PyMethod_New(object, object)

cdef class Dispatch(Method):
    cdef object _general, _on_host, _size, _name
    cdef Py_ssize_t _operands
    cdef bint _has_options, _is_ufunc, _is_reflected, _joins, _is_power
    cdef Dispatch _forward
    cdef frozenset _words
    cdef Rules _rules

    cdef Array _on_large(self, x, y)
    cdef object _call(self, tuple args, dict kwargs)

cdef Py_ssize_t _FRESH, _FEW_ITEMS
cdef object _SAME, _BROADCAST, _PRODUCT, _dtype
cdef type _ndarray
cdef frozenset _NUMBERS, _KEYWORDS
cdef Hooks _hooks
cdef Lock _lock

cdef object _on_selections(Dispatch function, tuple args, dict kwargs)
@cython.locals(place=Py_ssize_t)
cdef bint _are_options(Dispatch function, tuple args, dict kwargs) except -1
cdef bint _is_option(Dispatch function, value) except -1
cdef bint _is_pair(item) except -1
@cython.locals(patience=Py_ssize_t, limit=Py_ssize_t, count=Py_ssize_t, now=Settings, made=object)
cdef object _fast_path(Dispatch function, tuple args, dict kwargs)
@cython.locals(
    left=Node, right=Node, first=object, second=object, rule=Rule, now=Settings, made=Type, is_left=bint,
    is_right=bint, is_swapped=Py_ssize_t,
)
cdef Array _large_result(Dispatch function, x, y)
cdef Node _plain_node(Array array)
@cython.locals(array=Array, cell=Cell, layout=View, part=Type)
cdef object _plain_spec(value, Py_ssize_t limit)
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
@cython.locals(rule=Rule)
cdef object _by_rule(Dispatch function, tuple args, Py_ssize_t count, dict kwargs)
cdef object _joined_by_rule(Dispatch function, tuple args, dict kwargs)
cdef Py_ssize_t _operands_of_rule(Dispatch function, tuple args) except -1
cdef object _into_out(Dispatch function, tuple args, dict kwargs)
@cython.locals(node=Node, rule=Rule, layout=View, count=Py_ssize_t)
cdef object _written_by_rule(Dispatch function, tuple args, Array array)
