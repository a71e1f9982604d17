"""The two conventions for the axes of the world."""

import numpy as np

FLIP_LPS = np.diag([-1.0, -1, 1, 1])
"""Turns NIfTI's right, anterior, superior into the left, posterior, superior of ITK and DICOM, and back."""
