cimport cython
from numpy cimport PyArray_BYTES, import_array, ndarray
from frontend._core.array cimport (
    Array, Brackets, alias, on_the_host, host_view, is_writeable, node_of, own_cell, result, scalar_array, type_of,
    values_of, values_to_write, view_of,
)
from frontend._core.cell cimport Cell
from frontend._core.evaluation cimport silently
from frontend._core.hooks cimport Hooks
from frontend._core.locking cimport Lock, is_idle
from frontend._core.operands cimport broadcast_size, count_op, count_trip, nbytes_of, operand, pass_on
from frontend._core.placement cimport is_a_trip, is_remote, move, trip, values_in
from frontend._core.settings cimport current_stage, host_limit
from frontend._core.views cimport PyNumber_AsSsize_t, View
from frontend._core.writes cimport assign

cdef Py_ssize_t _FRESH
cdef object _FLOAT64, _INT64, _ADVANCED
cdef type _ndarray, _integer, _int64
cdef Hooks _hooks
cdef Lock _lock

cdef class Indexing(Brackets):
    cdef Array get(self, Array array, key)
    cdef set(self, Array array, key, value)

cdef bint _is_basic(key) except -1
@cython.locals(cut=slice)
cdef bint _is_basic_item(item) except -1
cdef bint _is_bound(bound) noexcept
cdef object _as_basic(key, Py_ssize_t limit)
@cython.locals(array=Array)
cdef object _as_basic_item(item, Py_ssize_t limit)
@cython.locals(place=cython.p_double)
cdef object _read_on_host(Array array, key)
@cython.locals(
    target=ndarray, items=tuple, address=cython.p_char, axis=Py_ssize_t, index=Py_ssize_t, size=Py_ssize_t
)
cdef double* _double_at(values, key) noexcept
@cython.locals(patience=Py_ssize_t, found=object)
cdef object _getitem(Array array, key)
@cython.locals(axis=Py_ssize_t, rest=double)
cdef tuple _host_key(key, values, device, Py_ssize_t limit)
cdef object _gather_on_host(Array array, key, Py_ssize_t limit)
@cython.locals(scalar=Array, target=ndarray, place=cython.p_double)
cdef bint _write_element(Array array, key, value) except -1
cdef bint _is_element(key, Py_ssize_t rank) except -1
@cython.locals(source=Array, layout=View)
cdef _setitem(Array array, key, value)
cdef bint _write_on_host(Array array, key, basic, value, Py_ssize_t limit) except -1
@cython.locals(source=Array, cell=Cell, cells=list)
cdef bint _moves_for_write(Array array, View layout, value, Py_ssize_t limit) except -1
