"""NumPy's names that this namespace refuses, each with its reason."""

_REFUSED = {
    "strings": "bytes_ char character str_ strings flexible",
    "dates": "busday_count busday_offset busdaycalendar datetime64 datetime_as_string "
    "datetime_data is_busday isnat timedelta64",
    "Python objects": "frompyfunc object_",
    "records": "fromregex rec recarray record void",
    "extended-precision floats": "clongdouble complex256 float128 longdouble",
    "masked arrays": "ma",
    "matrix objects, whose * is a matrix product,": "asmatrix bmat matrix",
    "memory maps": "memmap",
    "NumPy's own internals": "core ctypeslib f2py get_include getbufsize geterrcall info "
    "nested_iters setbufsize seterrcall show_config show_runtime test",
}
REASONS = {name: what for what, names in _REFUSED.items() for name in names.split()}


def missing(name: str) -> AttributeError:
    reason = (
        f": {REASONS[name]} are not supported. Use numpy.{name} on NumPy's own arrays"
        if name in REASONS
        else ""
    )
    return AttributeError(f"module 'frontend' has no attribute {name!r}{reason}")
