"""The paper's two stages: learn the target's feature space, then learn to synthesize while matching it."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from mrsynth.configs import read_config
from mrsynth.distributed import gathered
from mrsynth.errors import require_choice, require_number
from mrsynth.hardware import place
from mrsynth.training.stage import Batch, Method, Stage, optimizers
from mrsynth.weights import load_weights

from . import losses
from .augmentation import other_head, other_quality, other_scanner
from .networks import MatchingHead, SynthesisNetwork, TargetEncoder
from .tasks import Names, parse_names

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
        distortion: float = 0.0,
        hounsfield: Names = None,
    ) -> None:
        super().__init__()
        require_choice("matching", matching, losses.MATCHINGS)
        require_choice("reconstruction", reconstruction, losses.RECONSTRUCTIONS)
        require_number("encoder_share", encoder_share, 0.001, 0.9)
        require_number("distortion", distortion, 0, 1)
        require_number("temperature", temperature, 0.001)
        for name, value in (("matching_weight", matching_weight), ("margin", margin), ("augmentation", augmentation)):
            require_number(name, value, 0)
        self.network = network
        self.encoder = TargetEncoder(EMBEDDING)
        self.head = MatchingHead(network.widths[-1], len(network.contrasts), EMBEDDING)
        self.rate, self.reconstruction, self.augmentation = learning_rate, reconstruction, augmentation
        self.matching, self.matching_weight, self.margin = matching, matching_weight, margin
        self.temperature, self.encoder_share, self.distortion = temperature, encoder_share, distortion
        place(self, device)
        is_mr = [name not in parse_names(hounsfield) for name in network.contrasts]
        self.is_mr = torch.tensor(is_mr, device=device)[:, None, None]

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
        _, target = _one_target(batch["image"], batch["wanted"])
        return {"loss": losses.nt_xent(self._with_other_ranks(self.encoder(target)), self.temperature)}

    def synthesis_losses(self, batch: Batch) -> dict[str, Tensor]:
        augments = self.training and self.augmentation
        image = other_head(batch["image"].float(), self.distortion if augments else 0)
        sources = image * batch["given"][..., None, None, None]
        if augments:
            sources = other_scanner(other_quality(sources, self.distortion / 2), self.augmentation)
        made, bottleneck = self.network.synthesize(sources.flatten(1, 2))
        acquired = image[:, :, image.shape[2] // 2]
        # Where the target was cut off or masked there is nothing to learn, unless the sources show air there too.
        known = (acquired > 0) | (sources[:, :, image.shape[2] // 2].amax(1, keepdim=True) < 0.15)
        error = losses.reconstruction(made * known, acquired, batch["wanted"], self.reconstruction, self.is_mr)
        if self.matching == "none":
            return {"loss": error}
        contrast, target = _one_target(image, batch["wanted"])
        with torch.no_grad():
            target_features = self.encoder(target)
        features = self.head(bottleneck)[torch.arange(len(contrast), device=contrast.device), contrast]
        features, target_features = map(self._with_other_ranks, (features, target_features))
        triplet = losses.triplet(features, target_features, self.matching, self.margin)
        return {"loss": error + self.matching_weight * triplet, "reconstruction": error, "triplet": triplet}

    def _with_other_ranks(self, features: Tensor) -> Tensor:
        """Negatives are mined among the patches of all ranks. Validation gives each rank the same ones."""
        return gathered(features) if self.training else features


def _one_target(image: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """For each patch, one of its wanted contrasts, and that contrast's middle slice (batch, 1, size, size)."""
    # This is torch.multinomial without its checks, each of which would wait for the GPU.
    contrast = (wanted / torch.empty_like(wanted, dtype=torch.float32).exponential_()).argmax(1)
    return contrast, image[torch.arange(len(image), device=image.device), contrast, image.shape[2] // 2, None].float()
