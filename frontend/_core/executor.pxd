cimport cython
from frontend._core.buffers cimport Buffer
from frontend._core.counts cimport Counts
from frontend._core.evaluation cimport silently
from frontend._core.interrupts cimport Signals, deliver, hold, release
from frontend._core.modes cimport are_on
from frontend._core.node cimport Node, store

@cython.final
cdef class ExecutableStep:
    cdef public object run
    cdef public tuple moves, completes, frees
    cdef public Py_ssize_t origin
    cdef public bint can_stop_before
    cdef public int signal_mode

@cython.final
cdef class Run:
    cdef public object nodes, context
    cdef public list slots, dynamic, reports, suspects
    cdef public Py_ssize_t finished

cdef class Executable:
    cdef public tuple steps, inputs, outputs, given_up, renewed, passed_over, scalar_slots, stream_followers
    cdef public object sources, source_bits, replayer
    cdef public long long slot_count, extra_bytes, copies
    cdef public bint on_host, uses_torch, holds_signals, is_warm, is_blocked

cdef Counts _counts
cdef Signals _signals
cdef int _LATER

@cython.locals(run=Run, slots=list, node=Node, buffer=Buffer, held=bint)
cpdef execute(Executable plan, nodes, list dynamic, scalars=*, context=*)
@cython.locals(step=ExecutableStep, slots=list, dynamic=list)
cpdef run_steps(Executable plan, Run run, bint held)
@cython.locals(node=Node, slots=list)
cdef _store_results(Executable plan, Run run)
# Cython 3.3.0 miscompiles a loop over a field of an argument that is annotated but has no C type.
@cython.locals(step=ExecutableStep)
cpdef suspect_reports(Executable plan, Run run)
cpdef tuple faults_of(Executable plan, Run run, slot)
