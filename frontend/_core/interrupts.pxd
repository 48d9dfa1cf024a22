cdef class Signals:
    cdef public object main_thread
    cdef public int mode
    cdef public dict handlers
    cdef public list swapped, noted

cdef Signals _signals
cdef tuple _WATCHED
cdef object _get_handler, _set_handler, _this_thread

cpdef bint hold() except -1
cpdef release()
cpdef deliver()
cdef _swap()
