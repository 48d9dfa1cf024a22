cimport cython
from cpython.contextvars cimport PyContext_Copy, PyContext_Enter, PyContext_Exit
from frontend._core.counts cimport Counts
from frontend._core.hooks cimport Hooks
from frontend._core.locking cimport Lock
from frontend._core.node cimport Node, is_known, store_on_host
from frontend._core.types cimport Type
from frontend._core.views cimport step_on_host, view_on_host

cdef int _NEVER, _AS_VIEW, _BY_UPDATE
cdef Py_ssize_t _REMOTE
cdef object _SCALAR, _FLOAT64, _RESHAPE, _SLICE, _silent, _asarray
cdef type _ndarray, _ufunc
cdef Counts _counts
cdef Hooks _hooks
cdef Lock _lock

cpdef object silently(function, tuple args, dict kwargs=*)
cpdef object known(Node node)
cpdef settle(Node node, Py_ssize_t limit)
@cython.locals(node=Node, arg=Node, height=Py_ssize_t)
cpdef bint evaluate(Node root, Py_ssize_t limit) except -1
cdef _settle(Node node, Py_ssize_t limit)
@cython.locals(arg=Node, first=Node, last=Node)
cdef bint _try_floats(Node node) except -1
@cython.locals(cut=Node)
cdef bint _try_element(Node node) except -1
@cython.locals(views=list)
cdef object _operand(Node node)
@cython.locals(how=int)
cdef _compute(Node node, Py_ssize_t limit)
@cython.locals(arg=Node)
cdef bint _has_half(Node node) except -1
cdef object _fitted(values, Type type)
cdef _keep(Node node, values)
@cython.locals(part=Node)
cdef _call_routine(Node node, list operands)
@cython.locals(base=Node, fill=Node)
cdef _update(Node node, Py_ssize_t limit)
@cython.locals(reader=Node)
cdef free_of_small_readers(Node node, Py_ssize_t limit)
