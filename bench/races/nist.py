"""Certified digits on NIST's regression files: python -m bench.races.nist FOLDER"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fastreg

NAMES = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]


@dataclass
class Certified:
    X: np.ndarray
    y: np.ndarray
    intercept: bool
    coef: np.ndarray
    se: np.ndarray

    def with_intercept(self, intercept, coef):
        return np.r_[intercept, coef] if self.intercept else coef


def read(folder, name):
    path = Path(folder) / f"{name}.dat"
    rows = re.findall(r"^\s*B(\d+)\s+(\S+)\s+(\S+)\s*$", path.read_text(), re.MULTILINE)
    power, coef, se = np.array(rows, float).T
    table = np.loadtxt(path, skiprows=60)
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** power[power > 0]
    return Certified(X, table[:, 0], bool(power[0] == 0), coef, se)


def digits(found, certified):
    """The fewest correct digits of any value, up to the 15 that are certified."""
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return max(-np.log10(max(error.max(), 1e-15)), 0.0) + 0.0


def main(folder):
    from sklearn.linear_model import LinearRegression

    print(
        "| file | fastreg | NumPy solve | NumPy QR | NumPy lstsq | scikit-learn |\n"
        + "| --- " * 6
        + "|"
    )
    for name in NAMES:
        data = read(folder, name)
        A = np.column_stack([np.ones(len(data.y)), data.X]) if data.intercept else data.X
        ours = fastreg.fit(data.X, data.y, intercept=data.intercept)
        theirs = LinearRegression(fit_intercept=data.intercept).fit(data.X, data.y)
        answers = [
            data.with_intercept(ours.intercept, ours.coef),
            *(getattr(fastreg.baselines, method)(A, data.y) for method in ("solve", "qr", "lstsq")),
            data.with_intercept(theirs.intercept_, theirs.coef_),
        ]
        print(f"| {name} | " + " | ".join(f"{digits(a, data.coef):.1f}" for a in answers) + " |")


if __name__ == "__main__":
    main(sys.argv[1])
