cimport cython
from frontend._core.array cimport Array
from frontend._core.executor cimport execute
from frontend._core.hooks cimport Hooks
from frontend._core.node cimport Node
from frontend._core.settings cimport current, current_stage, host_limit
from frontend._core.trees cimport leaves
from frontend._core.views cimport holder
from frontend._core.walk cimport Walk, walk

cdef dict _by_walk
cdef object _running
cdef Hooks _hooks

cpdef exclusively()
cpdef flush(nodes, why, bint take_readers=*)
@cython.locals(prepared=object)
cdef _flush(nodes, why, bint take_readers)
cpdef run_whole(nodes, why)
cdef _run_with_readers(tuple prepared, dict targets, why, bint take_readers)
@cython.locals(array=Array, node=Node)
cpdef bint flush_arrays(trees, why) except -1
@cython.locals(node=Node)
cpdef dict pending(nodes)
@cython.locals(known=tuple, place=Py_ssize_t)
cpdef tuple prepare(targets, bint may_cut=*)
cpdef run(tuple prepared, why)
