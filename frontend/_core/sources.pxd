cimport cython
from frontend._core.array cimport Array, cell_of, handle, layout_of, own_cell, wrap
from frontend._core.cell cimport Cell, node_cell
from frontend._core.node cimport Node
from frontend._core.tape cimport Entry, Recording, watch
from frontend._core.views cimport View, zeros

@cython.final
cdef class Source:
    cdef readonly Entry entry
    cdef readonly View view
    cdef readonly bint is_scalar

@cython.final
cdef class Argument:
    cdef readonly object given
    cdef readonly Array array
    cdef readonly Source source
    cdef object _given_version, _version

    cpdef bint is_written(self) except -1
    cpdef bint is_written_elsewhere(self) except -1

@cython.locals(source=Source)
cpdef Source source_of(Entry entry, Array array)
@cython.locals(node=Node, entry=Entry)
cpdef Source watch_new(Recording recording, Array array)
@cython.locals(argument=Argument, array=Array)
cpdef list watched(Recording recording, list values, as_new_array)
@cython.locals(argument=Argument)
cpdef list written(list arguments)
cdef object _version_of(value)
@cython.locals(source=Source, total=Cell, node=Node, place=Py_ssize_t)
cpdef list gradient_arrays(sources, list totals, through_view)
