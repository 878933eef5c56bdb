"""Principal components, by the cheapest method whose rounding leaves the wanted variances accurate."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import linalg

from fastlin._core import native
from fastlin._solvers import eigen, sums
from fastlin._solvers.covariance import scatter
from fastlin._solvers.frame import Frame, Moments, NotFinite, speed_up, standardise
from fastlin._solvers.parts import Data

_MOST_GRAM_SIZE = 20_000
_FLOAT32_WORK = 1e7  # multiply-adds, below which float32 saves nothing
_SMALL_SVD = 1e5
# The least variance, as a share of what rounds beside it, that keeps four digits or six.
_RESOLUTION: dict[Any, float] = {np.float32: 1e-3, np.float64: 1e-10}
_TOLERANCE: dict[Any, float] = {np.float32: 1e-6, np.float64: 1e-11}


class Components(NamedTuple):
    squares: ndarray  # the rows' summed squares along each
    vectors: ndarray
    moments: Moments


class PcaSolver:
    """`wanted` is a count of components, or (below 1) the share of the variance to exceed."""

    def __init__(self, data: Data, wanted: float) -> None:
        self.data, self.wanted = data, wanted
        self.count = int(wanted) if wanted >= 1 else min(data.shape)
        large = math.prod(data.shape) * min(data.shape) > _FLOAT32_WORK
        self.narrow = large and np.can_cast(data.dtype, np.float32) and not data.sparse

    def solve(self) -> Components:
        with native.single_threaded_blas(), np.errstate(all="ignore"):
            found = next(filter(None, self._attempts()))
        vectors = np.ascontiguousarray(found.vectors)
        # Of loadings that only rounding tells apart, the first counts as the largest.
        sizes = np.abs(vectors)
        largest = (sizes >= (1 - 1e-9) * sizes.max(1, keepdims=True)).argmax(1)
        vectors *= np.sign(vectors[np.arange(len(vectors)), largest])[:, None]
        return Components(np.maximum(found.squares, 0), vectors, found.moments)

    def _attempts(self) -> Iterator[Components | None]:
        data, (rows, features) = self.data, self.data.shape
        wide = rows < features and data.parts.only() is not None
        side = rows if wide else features
        # Costs count the vectors that Lanczos could multiply meanwhile.
        thinness = min(1, data.entries / rows / features)
        gram_cost = rows * features * side / 2 * (thinness**2 * 4 if thinness < 1 else 1 + wide)
        gram_cost += side**2 * (4 * eigen.lanczos_vectors(self.count) + 50 * data.sparse)
        budget = math.inf if side > _MOST_GRAM_SIZE else gram_cost / (2 * data.entries + 2e3 * features)
        if budget > 1.3 * eigen.lanczos_vectors(self.count) and 4 * self.count + 64 < features:
            if self.narrow:
                yield self._by_lanczos(np.float32, budget)
            if not self.narrow or budget == math.inf or self._lanczos_converged:
                yield self._by_lanczos(np.float64, budget)
        if side > _MOST_GRAM_SIZE:
            raise ValueError(
                f"with over {_MOST_GRAM_SIZE} rows and columns, n_components must be a much smaller count"
            )
        if rows >= features or not wide:
            if self.narrow:
                yield self._by_gram(np.float32)
            yield self._by_gram(np.float64)
        elif rows * rows * features > _SMALL_SVD:
            yield self._by_row_gram()
        yield self._by_qr()

    @cached_property
    def _moments(self) -> Moments:
        return self.data.moments().checked()

    @cached_property
    def _centring(self) -> Frame:
        standard = speed_up(standardise(self._moments, True), self.data.dtype)
        return Frame(self._moments.mean, (standard.scale > 0) * 1.0, True, foldable=standard.foldable)

    def _enough(self, squares: ndarray, moments: Moments) -> int:
        if self.wanted >= 1:
            return self.count
        goal = self.wanted * moments.variance.sum() * moments.weight
        return min(self.count, int(np.searchsorted(np.maximum(squares, 0).cumsum(), goal, "right")) + 1)

    def _by_lanczos(self, dtype: type, budget: float) -> Components | None:
        frame, features = self._centring._replace(dtype=dtype), self.data.shape[1]
        self._lanczos_converged = True
        if dtype is np.float32 and not frame.foldable:
            return None

        def multiply(vectors: ndarray) -> ndarray:
            model = np.c_[vectors, np.zeros(len(vectors))]
            return self.data.parts.sum(partial(sums.residuals, frame=frame, targets=None, model=model))[0][
                :, :-1
            ]

        found = eigen.lanczos(multiply, features, self.count, _TOLERANCE[dtype], budget)
        self._lanczos_converged = found is not None
        if found is None:
            return None
        # A product's rounding reaches a small component only as far as the large ones overlap its columns.
        resolved = found[0][-1] > _RESOLUTION[dtype] / 100 * found[0][0]
        return (
            Components(*found, self._moments)
            if resolved or (dtype, budget) == (np.float64, math.inf)
            else None
        )

    def _by_gram(self, dtype: type) -> Components | None:
        rows, features = self.data.shape
        frame = self.data.survey(True)._replace(dtype=dtype)
        try:
            found = scatter(self.data, frame)
        except NotFinite:
            if dtype is np.float32:
                return None
            raise
        scale, matrix = found.frame.scale, found.products
        matrix /= scale
        matrix /= scale[:, None]
        squares = np.maximum(matrix.diagonal(), 0)
        moments = Moments(rows, found.frame.shift + found.offsets / scale, squares / rows).checked()
        live = np.flatnonzero(squares)
        if not len(live):
            return Components(np.zeros(self.count), np.eye(self.count, features), moments)
        if len(live) < features:
            matrix = matrix[np.ix_(live, live)]
        values, vectors = eigen.largest(matrix, min(self.count, len(live)), _TOLERANCE[dtype] / 100)
        count = self._enough(values, moments)
        values, vectors = values[:count], vectors[:count]
        beside = native.linear(found.squares[live] / scale[live] ** 2, vectors * vectors)
        if dtype is np.float32 and (values < _RESOLUTION[dtype] * beside).any():
            return None
        # What is too small for float64 to resolve may be too small for the stored values as well.
        stored = 0 if self.data.dtype == np.float64 else 1e-4
        if (np.maximum(values, stored * beside) < _RESOLUTION[np.float64] * values[0]).any():
            return None
        whole = np.zeros((count, features))
        whole[: len(values), live] = vectors
        whole[np.arange(len(values), count), np.flatnonzero(squares == 0)[: count - len(values)]] = 1
        return Components(np.append(values, np.zeros(count - len(values))), whole, moments)

    def _by_row_gram(self) -> Components | None:
        rows, (size, features) = self.data.parts.only().rows, self.data.shape
        gram = rows.row_gram(self._centring._replace(intercept=False))
        values, mixes = eigen.largest(gram, min(self.count, size - 1), _TOLERANCE[np.float64])
        count = self._enough(values, self._moments)
        values, mixes = values[:count], mixes[:count]
        if not values[-1] > _RESOLUTION[np.float64] * values[0]:
            return None
        vectors = np.zeros((count, features))
        vectors[: len(values)] = rows.weighted_sums(self._centring, mixes.T / np.sqrt(values))[:, :-1]
        if values[-1] < 1e-4 * values[0]:
            vectors[: len(values)] = eigen.orthonormal(vectors[: len(values)])
        if len(values) < count:  # centred rows span one direction less, so any other will do
            vectors[-1, np.einsum("ij,ij->j", vectors, vectors).argmin()] = 1
            vectors[-1] -= native.linear(native.linear(vectors[-1], vectors[:-1]), vectors[:-1].T)
            vectors[-1] /= math.sqrt(native.dot(vectors[-1], vectors[-1]))
        return Components(np.append(values, np.zeros(count - len(values))), vectors, self._moments)

    def _by_qr(self) -> Components:
        frame = Frame(self._moments.mean, np.ones(self.data.shape[1]), True)
        rows = sums.centred(self.data.parts.sum(partial(sums.triangle, frame=frame)).rows)
        padded = np.concatenate([rows, np.zeros((max(0, self.count - len(rows)), rows.shape[1]))])
        # Large columns first, so that their rounding spares the small ones.
        order = np.argsort(-self._moments.variance, kind="stable")
        _, lengths, vectors = linalg.svd(padded[:, order], full_matrices=False, check_finite=False)
        count = self._enough(lengths**2, self._moments)
        return Components(lengths[:count] ** 2, vectors[:count, np.argsort(order)], self._moments)
