cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from frontend._core.node cimport literal, scalar_value
from frontend._core.types cimport Type

@cython.final
cdef class Step:
    cdef int kind
    cdef tuple parts
    cdef object like

@cython.final
cdef class Recipe:
    cdef tuple _constants, _steps
    cdef Py_ssize_t _result
    cdef object _least

    @cython.locals(step=Step, like=Type, place=Py_ssize_t, made=object)
    cpdef object worked_out(self, list values)
    @cython.locals(place=Py_ssize_t, made=tuple, item=object)
    cdef tuple _tuple(self, tuple parts, list values)
    cdef object _part(self, Py_ssize_t part, list values)

cdef int _SUM, _PRODUCT, _TUPLE, _TYPE, _LITERAL, _NUMBER
