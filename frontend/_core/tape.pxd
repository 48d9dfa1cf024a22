cimport cython
from frontend._core.hooks cimport Hooks
from frontend._core.location cimport caller
from frontend._core.node cimport Follower, Node
from frontend._core.views cimport detached

cdef class Facts:
    cdef public object op, params, traits
    cdef public tuple types, saves
    cdef public dict programs
    cdef public bint is_plain, is_repeatable, may_square

@cython.final
cdef class Entry:
    cdef public Facts signature
    cdef public object traits, dynamic, position, parents, tangent
    cdef public dict saved
    cdef public Py_ssize_t number

cdef class Recording(Follower):
    cdef object __weakref__
    cdef object _owner
    cdef public list entries
    cdef public bint is_open

    @cython.locals(arg=Node, made=Entry, parents=tuple, is_recorded=bint)
    cpdef record(self, Node node, tuple args)
    cpdef entry_of(self, Node node)
    cpdef add(self, Node node, Entry entry)
    @cython.locals(entry=Entry, value=Node)
    cpdef release(self, dead_owner=*)

cdef dict _literal_traits
cdef frozenset _FLOATS
cdef object _UNRECORDED, _SCALAR, _OUTPUT
cdef Hooks _hooks

@cython.locals(arg=Node, other=Node, entry=Entry, signature=Facts)
cpdef Entry new_entry(Node node, tuple args, tuple parents)
cdef object _traits(Node node, Entry parent)
@cython.locals(node=Node, is_new=bint)
cpdef tuple watch(Recording recording, Node x, traits=*)
