"""The public `crop`."""

from tritonops._crop import reference
from tritonops._crop.functions import crop_function
from tritonops.runtime.families import engine_chooser

crop = crop_function("tritonops", engine_chooser("_crop", reference))
