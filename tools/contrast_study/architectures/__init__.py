"""Each rival as its paper describes it. `width` is that of its first layer.

All map sources (batch, sources, height, width) to the target (batch, 1, height, width), in units of the tissue median.
"""

from .conditional_gan import ConditionalGan
from .cubic import Cubic
from .hinet import HiNet
from .mm_syns import MmSyns

ARCHITECTURES = {"pix2pix": ConditionalGan, "MM-Syns": MmSyns, "Hi-Net": HiNet, "cubic": Cubic}
