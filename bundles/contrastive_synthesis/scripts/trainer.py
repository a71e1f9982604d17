"""The paper's two stages: learn the target's feature space, then learn to synthesize while matching it."""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.configs import read_config
from mrsynth.distributed import gathered
from mrsynth.errors import require_choice, require_number
from mrsynth.hardware import place
from mrsynth.training.stage import Batch, Method, Stage, optimizers
from mrsynth.weights import load_weights

from . import losses
from .networks import MatchingHead, SynthesisNetwork, TargetEncoder

EMBEDDING = 32


class ContrastiveSynthesis(Method):
    """`encoder_share` of the schedule trains g (Eq. 1), and the rest trains f with g frozen (Eq. 3)."""

    def __init__(
        self,
        network: SynthesisNetwork,
        device: torch.device,
        learning_rate: float,
        reconstruction: str,
        matching: str,
        matching_weight: float,
        margin: float,
        temperature: float,
        encoder_share: float,
        augmentation: float,
    ) -> None:
        super().__init__()
        require_choice("matching", matching, losses.MATCHINGS)
        require_choice("reconstruction", reconstruction, losses.RECONSTRUCTIONS)
        require_number("encoder_share", encoder_share, 0.001, 0.9)
        require_number("temperature", temperature, 0.001)
        for name, value in (("matching_weight", matching_weight), ("margin", margin), ("augmentation", augmentation)):
            require_number(name, value, 0)
        self.network = network
        self.encoder = TargetEncoder(EMBEDDING)
        self.head = MatchingHead(network.widths[-1], len(network.contrasts), EMBEDDING)
        self.rate, self.reconstruction, self.augmentation = learning_rate, reconstruction, augmentation
        self.matching, self.matching_weight, self.margin = matching, matching_weight, margin
        self.temperature, self.encoder_share = temperature, encoder_share
        place(self, device)

    def stages(self) -> list[Stage]:
        trained = [*self.network.parameters(), *self.head.parameters()]
        synthesis = Stage("synthesis", 1, self.synthesis_losses, optimizers(self.network.unet, trained, self.rate))
        if self.matching == "none":
            return [synthesis]
        encoder = optimizers(self.encoder, self.encoder.parameters(), self.rate)
        return [Stage("target encoder", self.encoder_share, self.encoder_losses, encoder), synthesis]

    def products(self) -> Mapping[str, nn.Module]:
        return {"model": self.network}

    def start_from(self, origin: Path) -> None:
        earlier = self.network.for_contrasts(read_config(origin, "inference.json")["network_def"]["contrasts"])
        self.network.inherit(load_weights(earlier, origin, "cpu"))

    def pictures(self, batch: Batch) -> Tensor:
        """A source, the synthetic target and the acquired one."""
        image, rows = batch["image"].float(), torch.arange(len(batch["image"]))
        made = self.network((image * batch["given"][..., None, None, None]).flatten(1, 2))
        source, target = (batch[role].byte().argmax(1) for role in ("given", "wanted"))
        middle = image[:, :, image.shape[2] // 2]
        return torch.stack([middle[rows, source], made[rows, target], middle[rows, target]], 1) / 2.5

    def encoder_losses(self, batch: Batch) -> dict[str, Tensor]:
        _, target = _one_target(batch)
        return {"loss": losses.nt_xent(self._with_other_ranks(self.encoder(target)), self.temperature)}

    def synthesis_losses(self, batch: Batch) -> dict[str, Tensor]:
        image = batch["image"].float()
        sources = image * batch["given"][..., None, None, None]
        if self.training and self.augmentation:
            sources = other_scanner(sources, self.augmentation)
        made, bottleneck = self.network.synthesize(sources.flatten(1, 2))
        acquired = image[:, :, image.shape[2] // 2]
        # Where the target was cut off or masked there is nothing to learn, unless the sources show air there too.
        known = (acquired > 0) | (sources[:, :, image.shape[2] // 2].amax(1, keepdim=True) < 0.15)
        error = losses.reconstruction(made * known, acquired, batch["wanted"], self.reconstruction)
        if self.matching == "none":
            return {"loss": error}
        contrast, target = _one_target(batch)
        with torch.no_grad():
            target_features = self.encoder(target)
        features = self.head(bottleneck)[torch.arange(len(contrast)), contrast]
        features, target_features = map(self._with_other_ranks, (features, target_features))
        triplet = losses.triplet(features, target_features, self.matching, self.margin)
        return {"loss": error + self.matching_weight * triplet, "reconstruction": error, "triplet": triplet}

    def _with_other_ranks(self, features: Tensor) -> Tensor:
        """Negatives are mined among the patches of all ranks. Validation gives each rank the same ones."""
        return gathered(features) if self.training else features


def other_scanner(sources: Tensor, strength: float) -> Tensor:
    """Give each source (batch, contrasts, slices, size, size) its own contrast curve and bias field.

    A few are also cut off along a line, as a scan is whose slab covers less of the head than the others.
    """
    batch, contrasts, _, size, _ = sources.shape
    curve, slant_rows, slant_columns, offset = torch.randn(4, batch, contrasts, 1, 1, 1, device=sources.device)
    corners = torch.randn(batch, contrasts, 2, 2, device=sources.device)
    bias = F.interpolate(0.05 * strength * corners, size, mode="bilinear", align_corners=True).exp()[:, :, None]
    position = torch.linspace(-1, 1, size, device=sources.device)
    covered = (slant_rows * position[:, None] + slant_columns * position > 0) | (offset < 1.9)
    return sources.clamp(min=1e-6) ** (0.1 * strength * curve).exp() * (bias * covered) * (sources > 0)


def _one_target(batch: Batch) -> tuple[Tensor, Tensor]:
    """For each patch, one of its wanted contrasts, and that contrast's middle slice (batch, 1, size, size)."""
    image = batch["image"]
    contrast = torch.multinomial(batch["wanted"].float(), 1)[:, 0]
    return contrast, image[torch.arange(len(image)), contrast, image.shape[2] // 2, None].float()
