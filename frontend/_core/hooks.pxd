cdef class Hooks:
    cdef public object flush_if_due, upload, fetch, default_device, shortened, is_sparse, learn
    cdef public object gather, scatter, on_selections, report, plan, run_by_turns, run_with_readers, report_flush
    cdef public object is_users_code, signature, traits_of, traits_of_source, past_the_root, through_tail, add_gradients
    cdef public dict methods
