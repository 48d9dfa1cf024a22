cimport cython
from frontend._core.array cimport Array, node_of, own_cell, replace, type_of, view_of, write_through
from frontend._core.node cimport Node, literal_for, new_node, recorded, scalar_value
from frontend._core.types cimport Type, broadcasts_to
from frontend._core.views cimport View

cdef object _BROADCAST, _RESHAPE, _SCALAR

cdef bint can_write(View layout) except -1
@cython.locals(type=Type)
cdef write(Array array, View layout, Node value)
@cython.locals(source=Array, node=Node, part=Type)
cdef bint assign(Array array, View layout, value) except -1
cdef bint _spreads_to(Type given, Type part) except -1
