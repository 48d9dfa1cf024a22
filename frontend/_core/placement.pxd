cimport cython
from frontend._core.cell cimport Cell
from frontend._core.evaluation cimport free_of_small_readers, known
from frontend._core.node cimport is_watched
from frontend._core.types cimport Type

cdef Py_ssize_t _FRESH, _LEAST_PATIENCE, _LIMIT_OVER_LARGEST_TRIP, _BYTES_A_FIRST_TRIP, _BYTES_A_TRIP
cdef object _CPU
cdef type _ndarray

cdef object values_in(Cell cell)
cpdef bint is_remote(Cell cell, Py_ssize_t limit) except -1
cdef bint claim(Cell cell, Py_ssize_t limit) except -1
@cython.locals(cell=Cell, left=Py_ssize_t, is_large=bint)
cpdef Py_ssize_t trip(list cells, Py_ssize_t limit) except? -2
@cython.locals(cell=Cell, has_moved=bint)
cdef bint move(list cells, Py_ssize_t limit, why) except -1
cdef repay(Cell cell)
cdef Py_ssize_t _full_patience(Cell cell) except? -1
cdef bint is_a_trip(Type operand, Py_ssize_t limit) except -1
