cimport cython
from frontend._core.array cimport Array, layout_of, node_of, type_of, wrap
from frontend._core.node cimport Node, literal_for, recorded
from frontend._core.op cimport Op
from frontend._core.program cimport record
from frontend._core.recipes cimport Recipe
from frontend._core.settings cimport Settings, current
from frontend._core.types cimport Type, common_shape
from frontend._core.views cimport View, whole_of

@cython.final
cdef class Rule:
    cdef Op op
    cdef object params, program, view_step, first, second
    cdef Type type
    cdef tuple order, number_types
    cdef bint is_scalar, takes_any_shape

@cython.final
cdef class Rules:
    cdef object _general
    cdef bint _is_elementwise, _has_options, _joins, _in_order
    cdef dict _by_families, _by_types, _by_pattern, _learnt_counts
    cdef Rule last, _older

    @cython.locals(rule=Rule)
    cdef Rule simple_rule(self, first, second, Py_ssize_t count)
    @cython.locals(
        place=Py_ssize_t, has_array=bint, is_plain=bint, specs=list, rule=Rule, now=Settings, known=object,
        families=tuple, fields=object,
    )
    cdef Rule rule_for(self, tuple args, Py_ssize_t count, dict kwargs)
    @cython.locals(array=Array, layout=View)
    cdef object _spec_of(self, value)
    @cython.locals(recipe=Recipe, values=list, outline=tuple)
    cdef object _fields_for(self, tuple key, tuple args, Py_ssize_t count, dict kwargs)
    cdef object _learnt(self, tuple key, tuple args, Py_ssize_t count, dict kwargs, bint as_recipe)

cdef frozenset _NUMBERS
cdef Py_ssize_t _MOST_RULES, _MOST_LEARNT
cdef double _LARGEST_FLOAT_OPTION
cdef object _ABSENT, _MET_ONCE

@cython.locals(rule=Rule)
cdef Rule _new_rule(fields)
@cython.locals(operand=Type)
cdef object _family_of(spec)
@cython.locals(place=Py_ssize_t)
cdef bint _add_options(list specs, bint tf32, tuple args, Py_ssize_t count, dict kwargs) except -1
cdef bint _add_option(list specs, value) except -1
cdef bint is_small_half(double value) except -1
cdef object _kept(dict cache, key, value)
@cython.locals(pattern=list, types=list, place=Py_ssize_t, operand=Type, size=object)
cdef tuple _pattern_of(tuple key, Py_ssize_t count, list values)
@cython.locals(place=Py_ssize_t)
cdef Py_ssize_t _place_among(list sizes, size) except -1
@cython.locals(place=Py_ssize_t, made=Type, operand=Type)
cdef Type type_by(Rule rule, tuple args)
@cython.locals(made=Type, shape=tuple)
cdef Type broadcast_type(Rule rule, Type first, Type second)
@cython.locals(count=Py_ssize_t, place=Py_ssize_t, x=Node, y=Node, nodes=list)
cdef Node node_by(Rule rule, tuple args, Type type)
@cython.locals(source=Py_ssize_t)
cdef Node _operand(Rule rule, tuple args, Py_ssize_t place)
@cython.locals(array=Array, node=Node, type=Type, layout=View)
cdef Array result_by(Rule rule, tuple args)
