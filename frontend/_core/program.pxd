cimport cython
from frontend._core.node cimport Node, recorded

@cython.locals(
    values=list, operands=tuple, args=tuple, operations=tuple, outputs=tuple, output=Py_ssize_t,
    first=Py_ssize_t, second=Py_ssize_t,
)
cpdef list record(program, list inputs, make=*)
cdef tuple _fields_of(named)
