"""BicycleGAN's terms that do not depend on how phase is represented."""

import torch
from torch import Tensor

from mrsynth.imaging.physics import mean_angle, steps, wrap


def least_squares(verdicts: list[Tensor], label: float) -> Tensor:
    """The least-squares GAN loss, summed over a discriminator's scales. Real is 1 and drawn is 0."""
    return torch.stack([((verdict.float() - label) ** 2).mean() for verdict in verdicts]).sum()


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The divergence from the standard normal. It is averaged over the batch, so that batch size does not weight it."""
    return 0.5 * (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean()


def steepness(drawn: Tensor, phase: Tensor, weight: Tensor, pixels: int = 1024) -> Tensor:
    """The Wasserstein distance between the log steps of drawn and of measured phase, in each slice's tissue.

    The discriminators judge patches, so they are slow to notice that a whole sample is too steep or too flat.
    """
    inner = -torch.max_pool2d(-weight, 3, 1, 1)
    chosen = torch.multinomial(inner.flatten(1) + 1e-9, pixels, replacement=True)[:, None].expand(-1, 2, -1)

    def quantiles(angle: Tensor) -> Tensor:
        change = steps(angle).flatten(2).gather(2, chosen)
        change = torch.where(change.abs() < torch.pi, change, wrap(change.detach()))
        return (change.square().sum(1) + 1e-4).log10().sort().values / 2

    return (quantiles(drawn) - quantiles(phase)).abs().mean()


def diversity(first: Tensor, second: Tensor, weight: Tensor) -> Tensor:
    """The mean angle between two batches of phase, without each slice's offset: 0 if equal, pi / 2 if unrelated."""
    difference = first - second
    return (wrap(difference - mean_angle(difference, weight, (2, 3))).abs() * weight).sum() / weight.sum().clamp(min=1)
