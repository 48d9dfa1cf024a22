cimport cython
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

    @cython.locals(step=Step, type=Type, place=Py_ssize_t, made=object)
    cdef object worked_out(self, list values)
    cdef object _part(self, Py_ssize_t part, list values)

cdef int _SUM, _PRODUCT, _TUPLE, _TYPE, _LITERAL, _NUMBER
