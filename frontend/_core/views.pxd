cimport cython
from cpython.slice cimport PySlice_GetIndicesEx
from frontend._core.node cimport Node, new_node, recorded, scalar_value
from frontend._core.types cimport Type, broadcasts_to, dense_strides

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object, void*) except? -1

@cython.final
cdef class View:
    cdef readonly tuple structure, starts, source, shape, strides
    cdef readonly Py_ssize_t offset
    cdef readonly bint writeable, is_exact
    cdef object __weakref__
    cdef bint _is_in_order
    cdef dict _models
    cdef View _model, _last, _transposed
    cdef Py_ssize_t _last_length, _last_step
    cdef tuple _types

    cdef bint equals(self, View other) except -1
    @cython.locals(view=View)
    cdef View copy(self)
    @cython.locals(view=View)
    cdef View permuted(self, tuple axes)
    @cython.locals(view=View)
    cdef View transposed(self)
    @cython.locals(view=View)
    cdef View reshaped(self, tuple shape)
    cdef _keep_model(self, tuple key, View model)
    @cython.locals(
        view=View, rank=Py_ssize_t, used=Py_ssize_t, dots=Py_ssize_t, axis=Py_ssize_t, size=Py_ssize_t,
        stride=Py_ssize_t, start=Py_ssize_t, length=Py_ssize_t, step=Py_ssize_t, offset=Py_ssize_t,
        items=tuple, cut=object, model=View, owner=View, pattern=list, starts=list, steps=Py_ssize_t,
    )
    cdef View _index(self, key)
    @cython.locals(
        view=View, size=Py_ssize_t, stride=Py_ssize_t, start=Py_ssize_t, length=Py_ssize_t, step=Py_ssize_t
    )
    cpdef View index(self, key)
    @cython.locals(view=View, axis=Py_ssize_t, cuts=list, shape=list, strides=list, keeps_axes=bint)
    cdef View _indexed(self, list pattern, tuple starts)
    cdef _append(self, op, params, starts)
    @cython.locals(short=View)
    cdef View _kept_short(self)
    @cython.locals(last=Py_ssize_t, size=Py_ssize_t, stride=Py_ssize_t, axis=Py_ssize_t)
    cdef bint is_in_order(self) except -1
    @cython.locals(expected=Py_ssize_t, size=Py_ssize_t, stride=Py_ssize_t, axis=Py_ssize_t)
    cdef bint is_contiguous(self) except -1
    @cython.locals(distinct=list)
    cpdef tuple stride_ranks(self)
    @cython.locals(step=tuple)
    cpdef bint is_rearrangement(self) except -1
    @cython.locals(view=View, types=tuple, type=Type, step=tuple, found=list)
    cdef tuple types(self, Type source)
    cdef Type type_in(self, Type source)
    @cython.locals(place=Py_ssize_t, step=tuple)
    cpdef Node of(self, Node node)

cdef object _IDENTITY, _SCALAR, _RESHAPE, _SLICE, _PERMUTE
cdef object _ALL, _ONE, _EVERYTHING
cdef Py_ssize_t _MOST_STEPS, _MOST_STEPS_TO_A_MODEL, _MOST_MODELS, _MOST_AXES
cdef dict _wholes, _structures

@cython.locals(start=Py_ssize_t, stop=Py_ssize_t, step=Py_ssize_t, length=Py_ssize_t)
cdef (Py_ssize_t, Py_ssize_t, Py_ssize_t) _range_of(item, Py_ssize_t size) except *
cdef Py_ssize_t _clipped(index) except? -1
@cython.locals(view=View)
cdef View _at(View model, tuple earlier, tuple starts)
@cython.locals(axis=Py_ssize_t)
cdef tuple _cut_shape(tuple shape, tuple cuts)
cdef tuple _picked(tuple values, axes)
cpdef tuple shape_after(op, params, tuple shape)
@cython.locals(axis=Py_ssize_t, outers=Py_ssize_t, inners=Py_ssize_t, cuts=list, starts=list)
cdef tuple _slice_of_slice(tuple first, first_starts, tuple second, second_starts)
@cython.locals(view=View)
cpdef View whole(shape)
cdef View whole_of(Type type)
cpdef Node zeros(Type type)
cpdef Node ones(Type type)
cpdef Node detached(Node x, bint stops_gradient=*)
cpdef tuple interned(tuple structure)
cpdef Node write_slice(Node base, Node value, cuts, starts)
cpdef Node slice_gradient(Node g, Type source, cuts, starts)
cpdef Node holder(Node node)
@cython.locals(start=Py_ssize_t, length=Py_ssize_t, step=Py_ssize_t, stop=Py_ssize_t, taken=Py_ssize_t)
cdef object step_on_host(values, op, params, starts)
@cython.locals(place=Py_ssize_t)
cpdef object view_on_host(values, tuple structure, tuple starts)
cpdef bint is_a_part(Type part, Type whole) except -1
