cimport cython

from frontend._core.node cimport Node, next_serial

cdef dict _seams
cdef object _VIEW, _ELEMENTWISE, _WRITE, _serial_of
cdef tuple _RECOMPUTABLE
cdef Py_ssize_t _SPREAD, _DEEPEST_SPREAD

@cython.locals(node=Node, other=Node, nodes=list, pending=list, stamp=cython.longlong, walked=Py_ssize_t, asked=Py_ssize_t)
cpdef list region(roots, bint with_readers)
@cython.locals(node=Node, place=Py_ssize_t, count=Py_ssize_t, position=tuple, last=tuple, known=list)
cpdef list turn_ends(list nodes)
@cython.locals(
    node=Node, other=Node, place=Py_ssize_t, is_read=bint, stamp=cython.longlong
)
cpdef list carried(list piece)
@cython.locals(base=Node)
cdef bint _is_part_of(Node view, set arrays) except -1
cdef bint _is_spread(Node node) except -1
@cython.locals(other=Node, largest=Py_ssize_t)
cdef Py_ssize_t _largest_source(Node node, Py_ssize_t levels, Py_ssize_t enough) except -1
cdef bint _is_result(Node node, kind) except -1
@cython.locals(other=Node)
cdef bint _is_cut_from(Node node, Py_ssize_t levels, Py_ssize_t size) except -1
@cython.locals(node=Node)
cpdef bint has_scatters(list nodes) except -1
@cython.locals(node=Node, other=Node, depth=Py_ssize_t)
cpdef measure_depths(list nodes)
