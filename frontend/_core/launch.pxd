cimport cython

ctypedef int (*Entry)(size_t, size_t, size_t, size_t) noexcept nogil

@cython.final
cdef class Launcher:
    cdef object _call, _numbers, _pack, _device, _current_device, _current_stream
    cdef Py_ssize_t _tensors
    cdef size_t _entry, _config, _function, _pointers
    cdef size_t* _words
    cdef size_t* _stream

    @cython.locals(status=int)
    cdef int _status(self) except? -1

cdef size_t* _words_at(size_t address) noexcept
