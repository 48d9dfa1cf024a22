cdef Py_ssize_t _DEEPEST

cdef _items_of(value, Py_ssize_t depth)
cpdef list leaves(tree)
cdef _collect(tree, list found, Py_ssize_t depth)
cdef _mapped(function, tree, Py_ssize_t depth)
cpdef like(container, list items)
