cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    void* PyEval_GetGlobals()
    object PyFrame_GetCode "(PyObject*)PyFrame_GetCode"(PyFrameObject*)
    int PyFrame_GetLasti(PyFrameObject*)

cdef object _top_frame, _last_code

cdef object _first_outside(str folder)
cpdef tuple caller()
cpdef str calling_module()
