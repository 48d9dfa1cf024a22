cimport cython
from cpython.contextvars cimport get_value
from libc.stdlib cimport getenv

@cython.final
cdef class Settings:
    cdef readonly object device, exclude, host_limit
    cdef readonly bint eager, deterministic, tf32, check_nan, runs_each_op
    cdef readonly tuple values
    cdef Py_ssize_t _hash, _limit, _interpreter_limit

cdef class HostOff:
    cdef object _outer

cdef Py_ssize_t _stages
cdef Settings _kept
cdef object _scoped, _stage, INTERPRET

cpdef Settings current()
cdef object current_stage()
cpdef Py_ssize_t host_limit(device) except? -1
@cython.locals(text=cython.p_char)
cpdef default_device()
