cdef Py_ssize_t _DEEPEST
cdef object _is_record

cpdef items_of(value, Py_ssize_t depth, tuple within)
cpdef tuple inside(container, tuple within)
cpdef list leaves(tree)
cdef _collect(tree, list found, Py_ssize_t depth, tuple within)
cdef _mapped(function, tree, Py_ssize_t depth, tuple within)
cpdef like(container, list items)
