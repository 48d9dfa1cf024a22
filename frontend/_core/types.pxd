cimport cython

@cython.final
cdef class Type:
    cdef object __weakref__
    cdef readonly tuple shape, parts
    cdef readonly object dtype, device, scalar_class
    cdef Type _element
    cdef object whole
    cdef readonly Py_ssize_t size, nbytes
    cdef readonly bint is_float
    cdef public Py_ssize_t wasted_moves
    cpdef Type with_shape(self, shape)
    cdef Type element(self)

cdef dict _interned
cpdef Type array_type(shape, dtype, device)
