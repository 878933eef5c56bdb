"""Cholesky factors of matrices that rounding may have left singular."""

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack

_ROUTINES = {"f": (lapack.spotrf, lapack.spotrs), "d": (lapack.dpotrf, lapack.dpotrs)}
# Below these, a pivot over its diagonal entry has lost most of its digits.
_SOUND_PIVOTS = {"f": 1e-4, "d": 1e-11}


class Cholesky:
    """Factors a symmetric matrix in place, with `diagonal` for its own. Needs a hold on BLAS.

    If that fails, the diagonal grows until it succeeds. `sound` says whether the matrix was far from that.
    """

    def __init__(self, matrix: ndarray, diagonal: ndarray) -> None:
        factorise, self._solve = _ROUTINES[matrix.dtype.char]
        matrix = np.ascontiguousarray(matrix)
        entries, size = matrix.reshape(-1), len(matrix)
        entries[:: size + 1] = diagonal
        self._factor, failed = factorise(matrix.T, True, False, True)
        pivots = entries[:: size + 1]
        self.least_pivot = 0.0 if failed else float((pivots * pivots / diagonal).min())
        self.sound = self.least_pivot > _SOUND_PIVOTS[matrix.dtype.char]
        growth = 2 * float(np.finfo(matrix.dtype).eps)
        while not self.sound and growth < size:
            # LAPACK has left the other triangle alone.
            np.copyto(matrix, matrix.T, where=~np.tri(size, dtype=bool))
            entries[:: size + 1] = diagonal * (1 + growth)
            self._factor, failed = factorise(matrix.T, True, False, True)
            if not failed and (pivots * pivots / diagonal).min() > growth / 2:
                break
            growth *= 4
            if matrix.dtype == np.float32:
                growth = max(growth, _SOUND_PIVOTS["f"])

    def solve(self, rows: ndarray) -> ndarray:
        """The solution for a vector, or for each row of a matrix, in float64."""
        if self._factor.dtype == np.float64:
            return self._solve(self._factor, rows.T, True)[0].T
        size = np.abs(rows).max() or 1.0
        return np.multiply(self._solve(self._factor, rows.T / size, True)[0].T, size, dtype=float)
