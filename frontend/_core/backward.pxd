cimport cython
from frontend._core.cell cimport Cell, node_cell
from frontend._core.evaluation cimport settle
from frontend._core.node cimport Node, apply, recorded
from frontend._core.program cimport record
from frontend._core.tape cimport Entry
from frontend._core.views cimport slice_gradient

cdef object _PART, _SLICE
cdef int _AS_VIEW

@cython.locals(entry=Entry, found=set)
cpdef set descendants(entries, sources)
@cython.locals(entry=Entry, total=Cell, g=Node, place=Py_ssize_t, gradients=dict, parts=dict, made=object, values=list)
cpdef list walk(entries, seeds, sources, set varying, step, inspect=*, bint is_smooth=*, Py_ssize_t limit=*)
@cython.locals(total=Cell, sum=Node)
cdef _accumulate(dict gradients, Entry entry, Node g, add)
@cython.locals(entry=Entry, parent=Entry, number=Py_ssize_t)
cpdef tuple key_of(entries, seeds, sources)
@cython.locals(entry=Entry, node=Node, place=Py_ssize_t, numbers=tuple)
cpdef list walk_again(program, entries, list values)
