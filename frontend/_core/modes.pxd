cdef list _mode_getters

cpdef bint are_on() except -1
