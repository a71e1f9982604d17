"""Arithmetic whose plain form is slow on scans."""

from torch import Tensor


def root(squares: Tensor) -> Tensor:
    """The square root, which is next to zero for values of zero and below.

    On a CPU, the root of an exact zero takes ten times as long as any other, and masked scans are mostly zeros.
    """
    return squares.clamp(min=1e-30).sqrt_()
