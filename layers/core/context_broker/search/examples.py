"""The example sentences that ship with the package, and fitting a linear model to them."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.floating]
# Against the examples' own spread. More makes a fit smoother, and less sure of itself.
RIDGE = 0.5


@cache
def _text(name: str) -> str:
    return files(__package__).joinpath(f"{name}.txt").read_text(encoding="utf-8")


def sections(name: str) -> dict[str, list[str]]:
    """The lines under each `[heading]` of a file."""
    found = (block.strip().split("\n") for block in _text(name).split("\n\n[")[1:])
    return {heading.removesuffix("]"): lines for heading, *lines in found}


@cache
def digest() -> str:
    return sha256((_text("examples") + _text("translations")).encode()).hexdigest()[:16]


def fitted(groups: Sequence[Numbers]) -> Numbers:
    """Weights that score each group's rows near 1 for it, and near 0 for the others.

    There is a column for each group. The last row is the constant.
    """
    rows = np.concatenate(groups).astype(np.float64)
    wanted = np.eye(len(groups)).repeat([len(group) for group in groups], axis=0)
    centre, usual = rows.mean(axis=0), wanted.mean(axis=0)
    products = (rows - centre) @ (rows - centre).T
    smoothing = max(RIDGE * products.diagonal().mean(), 1e-9) * np.eye(len(rows))
    weights = (rows - centre).T @ np.linalg.solve(products + smoothing, wanted - usual)
    return np.vstack([weights, usual - centre @ weights])


def scored(rows: Numbers, weights: Numbers) -> Numbers:
    return np.asarray(rows @ weights[:-1] + weights[-1])
