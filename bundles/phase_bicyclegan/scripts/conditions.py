"""A scan's parameters as the numbers that the networks are conditioned on."""

import math

import torch
from torch import Tensor

from mrsynth.imaging.physics import FAT_SHIFT, radians_per_ppm
from mrsynth.io.parameters import SPIN_ECHO, ScanParameters

USUAL_ECHO_TIME, USUAL_FIELD_STRENGTH = 5.0, 3.0
"""These stand in for the echo time in ms and the field in T, where a scan does not state them."""
CONDITIONS = 5


def condition(parameters: ScanParameters) -> Tensor:
    """Dephasing, whether it is a gradient echo, the sine and cosine of fat's angle, and the field's logarithm.

    Dephasing is echo time times field strength, in units of the usual ones. A spin echo refocuses it, and fat too.
    """
    echo_time = parameters.echo_time or USUAL_ECHO_TIME
    field_strength = parameters.field_strength or USUAL_FIELD_STRENGTH
    field, fat = field_strength / USUAL_FIELD_STRENGTH, FAT_SHIFT * radians_per_ppm(echo_time, field_strength)
    unrefocused = [field * echo_time / USUAL_ECHO_TIME, 1, math.sin(fat), math.cos(fat)]
    return torch.tensor([*([0] * 4 if parameters.sequence == SPIN_ECHO else unrefocused), math.log(field) / 4])
