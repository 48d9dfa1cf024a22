cimport cython
from frontend._core.node cimport Node, next_serial

@cython.final
cdef class Walk:
    cdef readonly tuple key
    cdef readonly list nodes, dynamic, components
    cdef readonly dict slots

cdef object _PART, _SCALAR, _SLICE, _WRITE, _ELEMENTWISE, _NO_PARAMS, _PARAMS, _READ, _OWNED, _WANTED
cdef Py_ssize_t _DEPTH_WORTH_STORING, _MOST_COMPONENTS

@cython.locals(node=Node, arg=Node, part=Node, found=Walk, place=Py_ssize_t, needed=Py_ssize_t, nodes=list, earlier=dict, may_be_sparse=bint)
cpdef Walk walk(targets)
cdef _describe_leaf(Node node, list key, list dynamic)
@cython.locals(slot=Py_ssize_t)
cdef _describe_starts(starts, list key, list dynamic, dict slots)
@cython.locals(base=Node)
cdef _describe_component(Node node, cuts, starts, list key, list components)
cpdef component_of(cuts, starts)
cdef object _need_of(Node node, dict earlier, bint may_be_sparse)
cdef _note_dead_value(Node node, dict earlier)
cdef bint _is_loop_state(Node node, dict earlier) except -1
