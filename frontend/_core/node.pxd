cimport cython
from frontend._core.buffers cimport Buffer, Growth, new_buffer
from frontend._core.op cimport Op
from frontend._core.types cimport Type, array_type

@cython.final
cdef class Node:
    cdef object __weakref__
    cdef public Op op
    cdef public object params, dynamic, position
    cdef readonly tuple args
    cdef readonly Type type
    cdef readonly Buffer buffer
    cdef public dict marks
    cdef public long long serial
    cdef public Py_ssize_t depth, span, owners, too_many_uses
    cdef readonly Py_ssize_t uses
    cdef long long passed_over
    cdef size_t link, first_reader, second_reader
    cdef dict other_readers
    cdef long long walk
    cdef Py_ssize_t place, uses_walked

    cdef store(self, Buffer buffer)
    cdef become_scalar(self, value)
    @cython.locals(arg=Node, link=size_t)
    cdef _start_reading(self)
    @cython.locals(arg=Node, link=size_t)
    cdef _stop_reading(self, tuple old)
    @cython.locals(arg=Node, old=tuple)
    cpdef set_args(self, tuple args)
    cpdef list pending_readers(self)

cdef class Follower:
    cdef public bint is_released
    cpdef record(self, Node node, tuple args)

cdef object _SCALAR, _CPU, _NUMBERS, _FLOAT32, _FLOAT64
cdef type _ndarray, _RunTimeNumber
cdef int _NEVER, _AS_VIEW, _BY_GATHER
cdef Py_ssize_t _REMOTE, _SMALLEST_TRACKED
cdef Growth _growth
cdef long long _serial
cdef list _recent_literals

cpdef long long next_serial() except? -1
cdef size_t _address_of(value) noexcept
cdef size_t _link_to(Node node) except? 0
cdef _append_linked(list readers, size_t link)
@cython.locals(node=Node, arg=Node, depth=Py_ssize_t, span=Py_ssize_t, how=int, is_read_in_part=bint)
cpdef Node new_node(Op op, tuple args, params, Type type, dynamic=*)
cdef bint is_known(Node node) except -1
@cython.locals(arg=Node, known=dict)
cpdef Node apply(Op op, tuple args, params=*, dynamic=*)
@cython.locals(arg=Node)
cpdef Node recorded(Op op, tuple args, params, Type type, dynamic)
@cython.locals(arg=Node, tapes=dict, tape=Follower)
cpdef tell_tapes(Node node, tuple args)
@cython.locals(tape=Follower)
cpdef bint is_watched(Node node) except -1
cpdef Node store(Node node, data, tuple faults=*)
cdef Node store_on_host(Node node, values)
cpdef Node input_node(Type type, data, tuple faults=*)
cpdef Node host_node(Type type, values)
cpdef Node scalar(value, dtype, device)
cpdef Node literal(value, Type type)
@cython.locals(is_float=bint, size=double)
cdef object scalar_value(number, Type type)
@cython.locals(place=size_t, recent=tuple, node=Node)
cdef Node literal_for(number, Type type)
