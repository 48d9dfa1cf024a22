cimport cython
from frontend._core.node cimport Node, host_node, next_serial
from frontend._core.types cimport Type, array_type
from frontend._core.views cimport View

@cython.final
cdef class Cell:
    cdef object __weakref__
    cdef Node _node
    cdef Type _type
    cdef readonly object host, proxy, device
    cdef public long long serial, outdated
    cdef Py_ssize_t patience, debt
    cdef readonly object moved
    cdef public object tail

    cdef Type get_type(self)
    cdef Node get_node(self)
    cpdef Node through(self, View view)
    cpdef replace(self, Node node)
    cpdef take(self, values, proxy)

cdef Py_ssize_t _FRESH

cdef _start(Cell cell, device)
@cython.locals(node=Node)
cdef _resolve(Cell cell)
@cython.locals(cell=Cell)
cdef Cell node_cell(Node node)
@cython.locals(cell=Cell)
cdef Cell host_cell(values, device)
cpdef Cell proxy_cell(proxy, Type type)
@cython.locals(cell=Cell)
cpdef Cell selection_cell(selection, device)
