"""The STDP kernels as a primitive. It has no gradient."""

from frontend._families.lookup import engine, implementations
from frontend._plugins.primitives import ArraySpec, primitive

changes = primitive(
    "stdp",
    type_rule=lambda spikes, history, weights: ArraySpec((spikes.shape[0], *weights.shape), weights.dtype),
    **implementations(lambda ops, *operands: engine(ops, "_stdp").changes(*operands)),
)
