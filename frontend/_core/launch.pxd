cimport cython

ctypedef int (*Entry)(size_t, size_t, size_t, size_t) noexcept nogil

cdef long long _ADDRESS, _FLOAT64, _FLOAT32, _SIGNED, _UNSIGNED, _CONSTANT, _PRODUCT, _REAL
cdef Py_ssize_t _FIELDS

@cython.final
cdef class Arguments:
    cdef readonly object words
    cdef object _table
    cdef Py_ssize_t _count
    cdef long long* _rules
    cdef long long* _signed
    cdef size_t* _unsigned
    cdef double* _doubles
    cdef float* _floats
    cdef _point_to(self, size_t start, size_t table)
    @cython.locals(
        number=Py_ssize_t, first=Py_ssize_t, word=Py_ssize_t, slot=Py_ssize_t, second=Py_ssize_t,
        how=cython.longlong, factor=cython.longlong, term=cython.longlong, times=cython.longlong,
    )
    cpdef fill(self, tensors, list dynamic)

@cython.final
cdef class Launcher:
    cdef object _call, _device, _current_device, _current_stream
    cdef Arguments _arguments
    cdef size_t _entry, _config, _function, _pointers
    cdef size_t* _grid
    cdef size_t* _stream
    @cython.locals(status=int)
    cdef int _status(self) except? -1

cdef size_t* _words_at(size_t address) noexcept
