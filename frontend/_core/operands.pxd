cimport cython
from numpy cimport PyArray_IS_C_CONTIGUOUS, PyArray_ITEMSIZE, PyArray_NBYTES, PyArray_SAMESHAPE
from numpy cimport import_array, ndarray
from frontend._core.array cimport Array, type_of, values_of
from frontend._core.cell cimport Cell
from frontend._core.counts cimport Counts
from frontend._core.hooks cimport Hooks
from frontend._core.placement cimport is_a_trip, is_remote, trip

cdef Py_ssize_t _FRESH
cdef frozenset _FULL_PRECISION
cdef type _float64, _generic, _ndarray
cdef Counts _counts
cdef Hooks _hooks

@cython.locals(array=Array)
cdef object operand(value, device, Py_ssize_t limit)
@cython.locals(share=Py_ssize_t, array=Array)
cdef list _items(sequence, device, Py_ssize_t limit)
cdef bint is_small(value, Py_ssize_t limit) except -1
cdef bint are_alike(tuple operands) except -1
@cython.locals(values=ndarray, rank=Py_ssize_t, back=Py_ssize_t, longest=Py_ssize_t, size=double)
cdef double broadcast_size(tuple operands) except? -1
cdef Py_ssize_t nbytes_of(ndarray values) except? -1
cdef Py_ssize_t itemsize_of(ndarray values) except? -1
cdef bint is_row_major(ndarray values) except -1
cdef count_op(name)
@cython.locals(array=Array, cell=Cell, cells=list)
cdef Py_ssize_t count_trip(tuple arrays, Py_ssize_t limit) except? -2
@cython.locals(array=Array)
cdef object pass_on(Py_ssize_t patience, made)
