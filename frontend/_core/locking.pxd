cimport cython

cdef extern from "Python.h":
    unsigned long get_ident "PyThread_get_thread_ident"()

@cython.final
cdef class Lock:
    cdef object _gate
    cdef bint _is_shut
    cdef unsigned long _owner
    cdef Py_ssize_t depth, _waiting
    cdef _open_the_gate(self)
    cpdef acquire(self)
    cpdef release(self)

cdef Lock _lock
cdef bint is_idle() except -1
