cimport cython

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    void* PyEval_GetGlobals()
    object PyFrame_GetCode "(PyObject*)PyFrame_GetCode"(PyFrameObject*)
    int PyFrame_GetLasti(PyFrameObject*)

cdef object _top_frame, _last_code
cdef str _CORE
cdef tuple _PACKAGES
cdef list _recent
cdef int _offsets[64]

cdef str _file_of(frame)
cdef object _first_outside(object folders)
@cython.locals(offset=int, place=int, position=tuple)
cpdef tuple caller()
cpdef str calling_module()
