cimport cython
from frontend._core.cell cimport Cell, node_cell
from frontend._core.evaluation cimport settle
from frontend._core.hooks cimport Hooks
from frontend._core.node cimport Node, apply, recorded
from frontend._core.program cimport record
from frontend._core.tape cimport Entry
from frontend._core.views cimport is_a_part, slice_gradient, write_slice

cdef object _PART, _SLICE
cdef int _AS_VIEW, _BY_UPDATE
cdef Hooks _hooks

@cython.locals(entry=Entry, found=set)
cpdef set descendants(entries, sources)
@cython.locals(entry=Entry, total=Cell, g=Node, place=Py_ssize_t, gradients=dict, parts=dict, made=object, values=list)
cpdef list walk(entries, seeds, sources, set varying, step, inspect=*, bint is_smooth=*, Py_ssize_t limit=*)
@cython.locals(total=Cell, base=Node, part=Node, sum=Node)
cdef bint _added_to_its_part(dict gradients, Entry entry, Node g, add) except -1
cdef bint _may_be_a_part(Node g) except -1
@cython.locals(total=Cell, sum=Node)
cdef _accumulate(dict gradients, Entry entry, Node g, add)
@cython.locals(entry=Entry, parent=Entry, number=Py_ssize_t)
cpdef tuple key_of(entries, seeds, sources)
@cython.locals(entry=Entry, node=Node, place=Py_ssize_t, numbers=tuple)
cpdef list walk_again(program, entries, list values)
