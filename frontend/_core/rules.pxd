cimport cython
from frontend._core.array cimport Array, layout_of, node_of, type_of, wrap
from frontend._core.node cimport Node, literal_for, recorded
from frontend._core.op cimport Op
from frontend._core.program cimport record
from frontend._core.recipes cimport Recipe
from frontend._core.settings cimport Settings, current
from frontend._core.types cimport Type
from frontend._core.views cimport View, whole_of

@cython.final
cdef class Rule:
    cdef Op op
    cdef object params, program, axes, first, second
    cdef Type type
    cdef tuple order, number_types
    cdef bint is_scalar

@cython.final
cdef class Rules:
    cdef object _general
    cdef bint _is_simple, _has_options, _joins, _in_order
    cdef dict _by_types, _by_pattern
    cdef Rule last, _older

    @cython.locals(rule=Rule)
    cdef Rule one_op(self, first, second, Py_ssize_t count)
    @cython.locals(place=Py_ssize_t, has_array=bint, specs=list, rule=Rule, now=Settings, known=object)
    cdef Rule rule_for(self, tuple args, Py_ssize_t count, dict kwargs)
    @cython.locals(array=Array, layout=View)
    cdef object _spec_of(self, value)
    @cython.locals(recipe=Recipe, values=list)
    cdef object _fields_for(self, tuple key, tuple args, Py_ssize_t count, dict kwargs)
    cdef object _learnt(self, tuple specs, tuple options, dict kwargs, bint as_recipe)

cdef frozenset _NUMBERS
cdef Py_ssize_t _MOST_RULES
cdef double _LARGEST_FLOAT_OPTION
cdef object _ABSENT, _MET_ONCE

@cython.locals(rule=Rule)
cdef Rule _new_rule(fields)
cdef bint _add_option(list specs, value) except -1
cdef bint is_small_half(double value) except -1
cdef object _kept(dict cache, key, value)
@cython.locals(pattern=list, types=list, place=Py_ssize_t, operand=Type, size=object)
cdef tuple _pattern_of(tuple key, Py_ssize_t count, list values)
@cython.locals(place=Py_ssize_t)
cdef Py_ssize_t _place_among(list sizes, size) except -1
@cython.locals(count=Py_ssize_t, place=Py_ssize_t, x=Node, y=Node, nodes=list)
cdef Node node_by(Rule rule, tuple args)
cdef Node _operand(Rule rule, tuple args, Py_ssize_t place)
@cython.locals(array=Array, node=Node)
cdef Array result_by(Rule rule, tuple args)
