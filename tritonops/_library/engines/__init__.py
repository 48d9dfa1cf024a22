"""For each family, the functions of its launchers as torch ops. The bodies say only what each allocates."""

from tritonops._library.engines import (
    blocksparse,
    crop,
    ctc,
    dense,
    gru,
    hsoftmax,
    pool,
    probpool,
    rows,
    scan,
    stdp,
)  # fmt: skip
from tritonops.runtime.families import registered

for _engine in (blocksparse, crop, ctc, dense, gru, hsoftmax, pool, probpool, rows, scan, stdp):
    registered[f"_{_engine.__name__.rpartition('.')[2]}"] = _engine
