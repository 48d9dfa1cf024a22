cimport cython
from frontend._core.locking cimport Lock

@cython.final
cdef class Type:
    cdef object __weakref__
    cdef readonly tuple shape, parts
    cdef readonly object dtype, device, scalar_class
    cdef Type _element
    cdef object family, whole
    cdef readonly Py_ssize_t size, nbytes
    cdef readonly bint is_float
    cdef public Py_ssize_t wasted_moves
    @cython.locals(known=Type, element=Type)
    cpdef Type with_shape(self, shape)
    cdef Type element(self)

cdef Lock _lock
cdef dict _interned, _elements
cdef Py_ssize_t _sweep_at
cdef object _MOST_BYTES

@cython.locals(element=Type)
cpdef Type array_type(shape, dtype, device)
@cython.locals(type=Type, first=Type)
cpdef Type tuple_type(tuple parts)
@cython.locals(type=Type)
cdef Type _new_element(dtype, device, Py_ssize_t nbytes, bint is_float)
@cython.locals(type=Type, size=object, longest=object, nbytes=object)
cdef Type _new_type(tuple shape, Type element)
cdef Type _find(key)
cdef Type _intern(key, Type new)
@cython.locals(known=Type)
cdef Type _interned_or(key, Type new)
@cython.locals(extra=Py_ssize_t, axis=Py_ssize_t, sizes=list)
cdef tuple common_shape(tuple first, tuple second)
cpdef bint broadcasts_to(shape, target) except -1
@cython.locals(extra=Py_ssize_t, axis=Py_ssize_t)
cdef bint _stretches(tuple shape, tuple target) except -1
@cython.locals(strides=list, axis=Py_ssize_t)
cpdef tuple dense_strides(shape)
