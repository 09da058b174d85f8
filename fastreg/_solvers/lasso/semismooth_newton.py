"""Semismooth Newton on the dual of the elastic net, for supports much larger than n.

Given the residual r, the KKT conditions fix every coefficient. With t the L1 thresholds and q the
ridge,

    b(r) = clip(soft_threshold(Aᵀr, t) / q, low, high)

That leaves n equations, F(r) = y - A b(r) - r = 0. With S the free columns, a Newton step solves

    (I + A_S diag(1 / q_S) A_Sᵀ) d = F(r)

A step costs a row Gram matrix and its factor. It runs when sweeps have cost as much and not
settled.
"""

import threading

import numpy as np
import scipy.linalg

from fastreg._data.design import Design
from fastreg._kernels.penalty import Penalty
from fastreg._planning.tolerances import NEWTON_DECREMENT
from fastreg._solvers.direct.factor import factorise
from fastreg._types import Array, dot, reciprocal

MOST_STEPS = 200
SHORTEST_STEP = 1e-9
OVERSHOOT = 1e-3  # of the first slope: how steeply a step may end uphill, for rounding


class SemismoothNewton:
    def __init__(self, A: Design, y: Array, penalty: Penalty, unpenalised: Array) -> None:
        """Unpenalised columns have no b(r). They are projected out, and fitted last."""
        self._A = A
        self._y = y
        self._penalty = penalty
        self._thresholds = penalty.l1 * penalty.l1_weights / 2
        ridge = penalty.l2 * penalty.l2_weights
        self._inverse_ridge = reciprocal(ridge, where=ridge > 0)
        self._unpenalised = unpenalised
        self._basis = np.empty((A.n, 0))
        if len(unpenalised):
            columns = A.dense_columns(unpenalised)
            self._norms = np.linalg.norm(columns, axis=0)
            self._unit_columns = columns / self._norms
            self._basis = scipy.linalg.orth(self._unit_columns)

    def solve(self, start: Array, abandoned: threading.Event) -> Array:
        """The coefficients that it reaches, or `start` if a step cannot be computed."""
        residual = self._project(self._residual(start))
        for _ in range(MOST_STEPS):
            correlations = self._A.rmatmul(residual[None])[0]
            coef = self._coefficients(correlations)
            mismatch = self._project(self._residual(coef)) - residual  # F(r)
            direction = self._direction(coef, mismatch)
            if direction is None or abandoned.is_set():
                return start
            if dot(direction, mismatch) <= NEWTON_DECREMENT * dot(self._y, self._y):
                break
            length = self._step_length(residual, direction, correlations)
            if length < SHORTEST_STEP:
                break
            residual = residual + length * direction
        if len(self._unpenalised):
            scaled = np.linalg.lstsq(self._unit_columns, self._residual(coef))[0]
            coef[self._unpenalised] = scaled / self._norms
        return coef

    def _project(self, vector: Array) -> Array:
        return np.asarray(vector - self._basis @ (self._basis.T @ vector))

    def _residual(self, coef: Array) -> Array:
        return np.asarray(self._y - self._A.matmul(coef[None])[0])

    def _coefficients(self, correlations: Array) -> Array:
        """b(r), given Aᵀr."""
        shrunk = correlations - np.clip(correlations, -self._thresholds, self._thresholds)
        return np.clip(shrunk * self._inverse_ridge, self._penalty.low, self._penalty.high)

    def _direction(self, coef: Array, mismatch: Array) -> Array | None:
        inside = (self._penalty.low < coef) & (coef < self._penalty.high)
        free = inside & ((coef != 0) | (self._thresholds == 0))
        K = self._A.row_gram(self._inverse_ridge * free)
        if len(self._unpenalised):
            K = self._project(self._project(np.tril(K) + np.tril(K, -1).T).T)
        factor = factorise(np.ascontiguousarray(K), np.ones(len(K)), np.ones(len(K), bool))
        return None if factor is None else self._project(factor.solve(mismatch[None])[0])

    def _step_length(self, residual: Array, direction: Array, correlations: Array) -> float:
        """-F is the gradient of a convex function. Halve the step until that falls at its end."""
        change = self._A.rmatmul(direction[None])[0]

        def slope(length: float) -> float:
            along = dot(residual + length * direction - self._y, direction)
            return along + dot(self._coefficients(correlations + length * change), change)

        allowed = -OVERSHOOT * slope(0.0)
        length = 1.0
        while slope(length) > allowed and length > SHORTEST_STEP:
            length /= 2
        return length
