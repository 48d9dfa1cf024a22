cdef class Hooks:
    cdef public object flush_if_due, upload, fetch, default_device, shortened, is_sparse, learn
    cdef public object getitem, setitem, gather, scatter, report, plan, run_with_readers, report_flush
    cdef public object signature, traits_of, past_the_root
    cdef public dict methods
