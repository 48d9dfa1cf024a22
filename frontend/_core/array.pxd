cimport cython
from cpython.buffer cimport PyObject_GetBuffer
from cpython.exc cimport PyErr_Occurred
from cpython.ref cimport Py_DECREF
from frontend._core.arithmetic cimport on_numbers, on_vectors
from frontend._core.buffers cimport Growth
from frontend._core.cell cimport Cell, host_cell, node_cell
from frontend._core.counts cimport Counts
from frontend._core.evaluation cimport settle
from frontend._core.hooks cimport Hooks
from frontend._core.location cimport caller, calling_module
from frontend._core.locking cimport is_idle
from frontend._core.node cimport Node, host_node, next_serial, recorded
from frontend._core.placement cimport claim, repay, values_in
from frontend._core.settings cimport current, current_stage, host_limit
from frontend._core.types cimport Type
from frontend._core.views cimport View, view_on_host, whole_of

cdef class Fields:
    cdef object __weakref__
    cdef Cell _held
    cdef View _layout, _parent
    cdef object _key, _value, _of, _device
    cdef public bint _is_scalar

cdef class Array(Fields):
    pass

cdef class Method:
    cdef Array _on_large(self, x, y)
    cdef object _call(self, tuple args, dict kwargs)

cdef class Brackets:
    cdef Array get(self, Array array, key)
    cdef set(self, Array array, key, value)

@cython.final
cdef class Rows:
    cdef Array _array
    cdef Py_ssize_t _count, _next

cdef Hooks _hooks
cdef Brackets _brackets
cdef Counts _counts
cdef Growth _growth
cdef dict _REFLECTIONS
cdef list _operators
cdef tuple _ITEM_TESTERS
cdef Py_ssize_t _FRESH, _REMOTE
cdef object _WRITE
cdef type _float64, _int64, _ndarray
cdef int _ADD, _SUB, _MUL, _DIV, _LT, _LE, _GT, _GE, _EQ, _NE

cdef Array _double(double value, Array like)
@cython.locals(place=Py_ssize_t)
cdef object _operate(int code, bint is_reflected, name, Array array, other)
cdef object _by_method(Method method, Array array, other)
cdef object _update(name, Array array, other)
@cython.locals(array=Array)
cdef object _number_in(value, Array beside)
@cython.locals(array=Array)
cdef object _vector_in(value, Array beside)
@cython.locals(array=Array)
cdef Array _new(Cell cell, device, bint is_scalar)
cdef Array scalar_array(value, device)
cpdef Array on_the_host(values, device)
cdef Array host_view(Array array, key, seen, values)
cpdef Array handle(Cell cell, View layout, bint is_scalar=*)
cdef Cell own_cell(Array array)
@cython.locals(array=Array)
cpdef object selection_of(value)
cpdef Cell cell_of(Array array)
cdef View layout_of(Array array)
cdef _work_out_layout(Array array)
cpdef View view_of(Array array)
cdef tuple shape_of(Array array)
@cython.locals(cell=Cell, type=Type)
cpdef Type type_of(Array array)
cpdef object values_of(Array array)
cdef bint is_writeable(Array array) except -1
cdef object values_to_write(Array array, Py_ssize_t limit)
@cython.locals(limit=Py_ssize_t)
cpdef Node node_of(Array array)
cdef Array wrap_large(Node node)
cpdef Array wrap(Node node, bint is_scalar=*)
cpdef Array result(Node node)
cpdef replace(Array array, Node node)
cpdef write_through(Array array, View layout, Node value)
cdef _replace(Cell cell, Node node)
cdef _settle(Node node)
cdef _flush_if_due(Node node)
cpdef set_layout(Array array, View layout, Cell cell=*)
cpdef Array alias(Array array, View layout)
