"""The Frechet Inception Distance (Heusel 2017)."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..common.errors import MrsynthError
from ..nn.devices import place

EXTRACTOR = "inception_v3.tv_in1k"
"""timm's copy of torchvision's weights. Most published FIDs use TensorFlow's, and cannot be compared with these."""
INSTALL = 'In the project\'s folder, run: pip install ".[fid]"'


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Between Gaussians fitted to two sets of features (samples, features).

    With each covariance as R'R, the trace of the root of their product is the sum of the singular values of R1 R2'.
    That is exact for fewer samples than features too, where a matrix root is not.
    """
    pools = first.double(), second.double()
    roots = [torch.linalg.qr((pool - pool.mean(0)) / (len(pool) - 1) ** 0.5, mode="r").R for pool in pools]
    shift = (pools[0].mean(0) - pools[1].mean(0)).square().sum()
    return float(
        shift + sum(root.square().sum() for root in roots) - 2 * torch.linalg.svdvals(roots[0] @ roots[1].T).sum()
    )


class Inception:
    """InceptionV3's 2048 pooled features. Raises `ImportError` without the `fid` extra."""

    def __init__(self, weights: str | Path | None, device: torch.device) -> None:
        import timm

        self.name = f"timm {EXTRACTOR}" if weights is None else f"InceptionV3 with {Path(str(weights)).name}"
        local = None if weights is None else {"file": str(weights)}
        try:
            network = timm.create_model(EXTRACTOR, pretrained=True, num_classes=0, pretrained_cfg_overlay=local)
        except Exception as error:  # The hub's client and the file readers share no narrower type.
            source = weights or f"timm/{EXTRACTOR} from Hugging Face"
            raise MrsynthError(f"{source} could not be loaded. Give its model.safetensors as --fid-weights.") from error
        self.network, self.device = place(network, device).eval(), device

    @torch.no_grad()
    def __call__(self, pictures: np.ndarray) -> Tensor:
        """Map (pictures, rows, columns, 3) bytes to (pictures, 2048)."""
        features = []
        for batch in torch.from_numpy(pictures).permute(0, 3, 1, 2).split(8):
            image = F.interpolate(batch.to(self.device) / 127.5 - 1, (299, 299), mode="bilinear", antialias=True)
            features.append(self.network(image).cpu())
        return torch.cat(features)
