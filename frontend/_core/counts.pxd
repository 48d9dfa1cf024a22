cdef class Counts:
    cdef public long long launches, compiles, plans, syncs, copies, host_ops, moves, live_bytes, peak_bytes
