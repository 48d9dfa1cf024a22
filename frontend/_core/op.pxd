cdef class Op:
    cdef public int on_host
    cdef public object on_floats
    cdef public dict known_types, known_signatures
