cdef list _questions

cpdef bint are_on() except -1
