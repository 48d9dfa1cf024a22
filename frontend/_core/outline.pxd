cimport cython

from frontend._core.node cimport Node
from frontend._core.types cimport Type
from frontend._core.walk cimport Walk

cdef object _PARAMS, _BROADCAST, _RESHAPE, _SLICE, _UPDATE

@cython.locals(given=tuple, key=list, sizes=list, place=Py_ssize_t, array_type=Type, node=Node)
cpdef tuple outline(Walk found)
cdef _split(op, params, list key, list sizes)
@cython.locals(symbols=list, place=Py_ssize_t, wanted=Py_ssize_t, size=Py_ssize_t)
cpdef list symbols_in(list sizes, list pattern)
