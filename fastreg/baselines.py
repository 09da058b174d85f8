"""The plain NumPy recipes that fastreg is measured against. None fits an intercept."""

import numpy as np

from fastreg._types import Array


def _normal_equations(X: Array, y: Array, l2: float) -> tuple[Array, Array]:
    gram = X.T @ X
    return gram + len(X) * l2 * np.eye(len(gram)) if l2 else gram, X.T @ y


def _with_ridge_rows(X: Array, y: Array, l2: float) -> tuple[Array, Array]:
    if not l2:
        return X, y
    n, p = X.shape
    return np.vstack([X, np.sqrt(n * l2) * np.eye(p)]), np.concatenate(
        [y, np.zeros((p, *y.shape[1:]))]
    )


def inverse(X: Array, y: Array, l2: float = 0) -> Array:
    """Invert the matrix of the normal equations.

    Parameters
    ----------
    X : ndarray of shape (n, p)
    y : ndarray of shape (n,) or (n, k)
    l2 : float, default 0
        The ridge penalty, as in `fastreg.fit`.

    Returns
    -------
    ndarray
        The coefficients.
    """
    gram, moment = _normal_equations(X, y, l2)
    return np.linalg.inv(gram) @ moment


def solve(X: Array, y: Array, l2: float = 0) -> Array:
    """Solve the normal equations. Parameters and result are as for `inverse`."""
    return np.linalg.solve(*_normal_equations(X, y, l2))


def qr(X: Array, y: Array, l2: float = 0) -> Array:
    """Solve by a QR factorisation. Parameters and result are as for `inverse`."""
    X, y = _with_ridge_rows(X, y, l2)
    Q, R = np.linalg.qr(X)
    return np.linalg.solve(R, Q.T @ y)


def pinv(X: Array, y: Array, l2: float = 0) -> Array:
    """Multiply by the pseudo-inverse. Parameters and result are as for `inverse`."""
    X, y = _with_ridge_rows(X, y, l2)
    return np.linalg.pinv(X) @ y


def lstsq(X: Array, y: Array, l2: float = 0) -> Array:
    """Call NumPy's least-squares routine. Parameters and result are as for `inverse`."""
    return np.linalg.lstsq(*_with_ridge_rows(X, y, l2), rcond=None)[0]


def _soft_threshold(value: Array, threshold: float) -> Array:
    return np.sign(value) * np.maximum(np.abs(value) - threshold, 0)


def gradient_descent(
    X: Array,
    y: Array,
    l2: float = 0,
    *,
    l1: float = 0,
    step: float | None = None,
    max_iter: int = 1000,
    init: Array | None = None,
    subgradient: bool = False,
) -> Array:
    """Run `max_iter` steps of ``coef -= step * gradient``.

    Parameters
    ----------
    X, y, l2
        As for `inverse`, with one target.
    l1, max_iter, init
        As for `fastreg.fit`.
    step, subgradient
        As for `fastreg.GradientDescent`. The default step is the inverse of the largest curvature.

    Returns
    -------
    ndarray
        The coefficients.
    """
    n, p = X.shape
    step = step or 1 / (2 * (np.linalg.eigvalsh(X.T @ X if p <= n else X @ X.T)[-1] / n + l2))
    coef = np.zeros(p) if init is None else np.array(init, float)
    for _ in range(max_iter):
        gradient = 2 / n * (X.T @ (X @ coef - y))
        if l2:
            gradient += 2 * l2 * coef
        if l1 and subgradient:
            gradient += l1 * np.sign(coef)
        coef -= step * gradient
        if l1 and not subgradient:
            coef = _soft_threshold(coef, step * l1)
    return coef


def coordinate_descent(
    X: Array,
    y: Array,
    l2: float = 0,
    *,
    l1: float = 0,
    max_iter: int = 1000,
    tol: float = 1e-8,
    init: Array | None = None,
) -> Array:
    """Run cyclic sweeps with soft-thresholding.

    Parameters
    ----------
    X, y, l2
        As for `inverse`, with one target.
    l1, max_iter, init
        As for `fastreg.fit`.
    tol : float, default 1e-8
        Stop when no update of a sweep moves the fit by this share of y.

    Returns
    -------
    ndarray
        The coefficients.
    """
    X = np.asfortranarray(X, float)
    n, p = X.shape
    coef = np.zeros(p) if init is None else np.array(init, float)
    residual = y - X @ coef
    spread = np.einsum("ij,ij->j", X, X) / n
    enough = tol * np.sqrt(np.mean(np.square(y)))
    for _ in range(max_iter):
        largest = 0.0
        for j in np.flatnonzero(spread + l2):
            new = _soft_threshold(X[:, j] @ residual / n + spread[j] * coef[j], l1 / 2) / (
                spread[j] + l2
            )
            if new != coef[j]:
                residual -= (new - coef[j]) * X[:, j]
                largest = max(largest, abs(new - coef[j]) * spread[j] ** 0.5)
                coef[j] = new
        if largest < enough:
            break
    return coef
