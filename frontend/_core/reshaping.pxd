cimport cython
from frontend._core.array cimport Array, alias, view_of
from frontend._core.dispatch cimport Dispatch
from frontend._core.views cimport View

cdef class Reshaping(Dispatch):
    cdef Py_ssize_t _least, _most

    @cython.locals(array=Array, layout=View, shape=tuple)
    cdef object _call(self, tuple args, dict kwargs)

@cython.locals(rest=Py_ssize_t, unknown=Py_ssize_t, size=Py_ssize_t, place=Py_ssize_t, sizes=list)
cdef tuple _resolved(tuple shape, tuple wanted)
