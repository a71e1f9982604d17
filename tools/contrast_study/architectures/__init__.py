"""Each rival as its paper describes it. `width` is that of its first layer.

All map sources (batch, sources, height, width) to the target (batch, 1, height, width), in units of the tissue median.
"""

from .conditional_gan import ConditionalGan
from .cubic import Cubic
from .diffusion import AdaDiff, SynDiff
from .hinet import HiNet
from .mm_syns import MmSyns
from .resvit import ResVit

ARCHITECTURES = {
    "pix2pix": ConditionalGan,
    "MM-Syns": MmSyns,
    "Hi-Net": HiNet,
    "ResViT": ResVit,
    "SynDiff": SynDiff,
    "AdaDiff": AdaDiff,
    "cubic": Cubic,
}
