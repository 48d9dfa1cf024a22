"""`Array.flags`: NumPy's flags object, for the layout that NumPy would give the array."""

from typing import Any

from frontend._core.array import Array, set_layout, view_of
from frontend._core.views import BROADCAST, REINDEX

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "O": "owndata", "A": "aligned"}


class Flags:
    __slots__ = ("_array", "c_contiguous", "f_contiguous")
    aligned, writebackifcopy = True, False

    def __init__(self, array: Array) -> None:
        nominal = view_of(array).as_phantom().flags
        self._array, self.c_contiguous, self.f_contiguous = array, nominal.c_contiguous, nominal.f_contiguous

    contiguous = property(lambda self: self.c_contiguous)
    fortran = property(lambda self: self.f_contiguous)
    forc = property(lambda self: self.c_contiguous or self.f_contiguous)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    owndata = property(lambda self: self._array.base is None)

    @property
    def writeable(self) -> bool:
        return view_of(self._array).writeable and not self._array._is_scalar

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array, layout = self._array, view_of(self._array)
        is_foreign = not getattr(array._cell.proxy, "writeable", True)
        if value and (is_foreign or any(step.op in (BROADCAST, REINDEX) for step in layout.steps)):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        set_layout(array, layout.changed(writeable=bool(value)))

    def __getitem__(self, name: str) -> Any:
        try:
            return getattr(self, _LETTERS.get(name, name.lower()))
        except AttributeError:
            raise KeyError(f"unknown flag {name!r}") from None

    def __setitem__(self, name: str, value: bool) -> None:
        setattr(self, _LETTERS.get(name, name.lower()), value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in _LETTERS.values())
