"""NumPy's linear algebra. On a GPU the decompositions are cuSOLVER's."""

from numpy.linalg import LinAlgError

from frontend._numpy.basic import matmul, matrix_transpose
from frontend._numpy.products.contractions import tensordot, vecdot
from frontend.linalg._decompositions import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    slogdet,
    svd,
    svdvals,
)
from frontend.linalg._least_squares import lstsq, matrix_rank, pinv
from frontend.linalg._norms import cond, matrix_norm, norm, vector_norm
from frontend.linalg._products import cross, diagonal, matrix_power, multi_dot, outer, trace
from frontend.linalg._solvers import inv, solve, tensorinv, tensorsolve

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot",
    "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv",
    "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip
