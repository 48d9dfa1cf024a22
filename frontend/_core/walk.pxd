cimport cython
from frontend._core.node cimport Node, next_serial

@cython.final
cdef class Walk:
    cdef readonly tuple key
    cdef readonly list nodes, dynamic
    cdef readonly dict slots

cdef object _PART, _SCALAR, _SLICE, _NO_PARAMS, _PARAMS, _READ, _OWNED, _WANTED
cdef Py_ssize_t _DEPTH_WORTH_STORING

@cython.locals(node=Node, arg=Node, part=Node, found=Walk, place=Py_ssize_t, needed=Py_ssize_t, state_bytes=Py_ssize_t, nodes=list)
cpdef Walk walk(targets)
cdef _describe_leaf(Node node, list key, list dynamic)
@cython.locals(slot=Py_ssize_t)
cdef _describe_starts(starts, list key, list dynamic, dict slots)
@cython.locals(arg=Node, found=Py_ssize_t)
cdef Py_ssize_t _superseded_bytes(Node node) except? -1
cdef object _need_of(Node node, Py_ssize_t state_bytes)
