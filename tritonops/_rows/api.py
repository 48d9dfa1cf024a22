"""The public row selection functions."""

from tritonops._rows import reference
from tritonops._rows.functions import row_functions
from tritonops.runtime.families import engine_chooser

row_switch, masked_careduce = row_functions("tritonops", engine_chooser("_rows", reference))
