cimport cython
from frontend._core.counts cimport Counts
from frontend._core.hooks cimport Hooks

cdef class Growth:
    cdef public long long depth_limit, limit, low_water
    cdef public bint is_due
    cdef readonly set stored

@cython.final
cdef class Buffer:
    cdef object _data
    cdef public object host
    cdef readonly object device
    cdef readonly Py_ssize_t nbytes
    cdef public tuple faults
    cdef object on_device(self)
    cpdef require_intact(self)
    cpdef give_up(self)

cdef Growth _growth
cdef Counts _counts
cdef Hooks _hooks
@cython.locals(buffer=Buffer, before=cython.longlong, live=cython.longlong)
cdef Buffer new_buffer(data, host, device, Py_ssize_t nbytes, tuple faults)
