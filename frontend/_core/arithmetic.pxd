cimport cython
from numpy cimport (
    NPY_DOUBLE, PyArray_DATA, PyArray_ISCARRAY_RO, PyArray_NBYTES, PyArray_SAMESHAPE, PyArray_SIZE,
    PyArray_SimpleNew, import_array, ndarray,
)

cdef object _TRUE, _FALSE, _FLOAT64
cdef type _int64, _ndarray
cdef int _ADD, _SUB, _MUL, _DIV, _LT, _LE, _GT, _GE, _EQ, _NE
cdef Py_ssize_t _MOST_BYTES

cdef object on_numbers(int code, x, y)
cdef bint _is_small_int(value) except -1
cdef double _as_double(integer) except? -1
cdef object _on_doubles(int code, double x, double y)
cdef bint _compare(int code, double x, double y) noexcept
cdef double _calculate(int code, double x, double y) noexcept
@cython.locals(
    model=ndarray, made=ndarray, left=cython.p_double, right=cython.p_double, results=cython.p_double,
    left_step=bint, right_step=bint, place=Py_ssize_t, number=double,
)
cdef object on_vectors(int code, x, y, Py_ssize_t limit)
@cython.locals(values=ndarray, fits=bint)
cdef double* _doubles_of(value, ndarray model, double* spare) except? NULL
