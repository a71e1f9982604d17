"""An image whose header is known before its voxels are read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage


@dataclass(frozen=True)
class _Voxels:
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    is_proxy = True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.load(), dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.load()[index]


def lazy_image(
    path: Path, shape: tuple[int, ...], dtype: Any, affine: np.ndarray, load: Callable[[], np.ndarray]
) -> SpatialImage:
    voxels: Any = _Voxels(shape, np.dtype(dtype), load)
    image = SpatialImage(voxels, affine)
    image.file_map["image"].filename = str(path)
    return image
