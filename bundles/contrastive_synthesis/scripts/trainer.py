"""The paper's two stages: learn the target's feature space, then learn to synthesize while matching it."""

from collections.abc import Mapping, Sequence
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
from .examples import Example, Examples
from .networks import MatchingHead, SynthesisNetwork, TargetEncoder
from .rehearsal import Rehearsal
from .tasks import Names, parse_names

EMBEDDING = 32
CALIBRATION_WEIGHT = 0.02
"""Small, so that the uncertainty shapes the shared features without costing the image anything."""
UNCERTAINTY_RATE = 1e-3
"""The uncertainty learns at its own rate, since a model that is fine-tuned gently may have none yet."""


class ContrastiveSynthesis(Method):
    """`encoder_share` of the schedule trains g (Eq. 1), and the rest trains f with g frozen (Eq. 3).

    `lacking` are the network's contrasts that the data does not have.
    """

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
        edge_weight: float = 0.0,
        lesion_weight: float = 0.0,
        painting: float = 0.0,
        enhancement_weight: float = 0.0,
        lacking: Sequence[str] = (),
    ) -> None:
        super().__init__()
        require_choice("matching", matching, losses.MATCHINGS)
        require_choice("reconstruction", reconstruction, losses.RECONSTRUCTIONS)
        require_number("encoder_share", encoder_share, 0.001, 0.9)
        require_number("distortion", distortion, 0, 1)
        require_number("temperature", temperature, 0.001)
        require_number("painting", painting, 0, 1)
        for name, value in (("matching_weight", matching_weight), ("margin", margin), ("augmentation", augmentation)):
            require_number(name, value, 0)
        require_number("edge_weight", edge_weight, 0)
        require_number("lesion_weight", lesion_weight, 0)
        require_number("enhancement_weight", enhancement_weight, 0)
        self.examples = Examples(
            network.contrasts, network.slices, augmentation, distortion, painting, lesion_weight, enhancement_weight
        )
        self.lacking = lacking
        self.rehearsal: Rehearsal | None = None
        self.network = network
        self.encoder = TargetEncoder(EMBEDDING)
        self.head = MatchingHead(network.widths[-1], len(network.contrasts), EMBEDDING)
        self.rate, self.reconstruction, self.edge_weight = learning_rate, reconstruction, edge_weight
        self.matching, self.matching_weight, self.margin = matching, matching_weight, margin
        self.temperature, self.encoder_share = temperature, encoder_share
        place(self, device)
        is_mr = [name not in parse_names(hounsfield) for name in network.contrasts]
        self.is_mr = torch.tensor(is_mr, device=device)[:, None, None]

    def stages(self) -> list[Stage]:
        assert self.network.uncertainty is not None
        trained = [*self.network.unet.parameters(), *self.network.head.parameters(), *self.head.parameters()]
        synthesis = Stage("synthesis", 1, self.synthesis_losses, optimizers(self.network.unet, trained, self.rate))
        synthesis.optimizers.append(torch.optim.AdamW(self.network.uncertainty.parameters(), UNCERTAINTY_RATE))
        if self.matching == "none":
            return [synthesis]
        encoder = optimizers(self.encoder, self.encoder.parameters(), self.rate)
        return [Stage("target encoder", self.encoder_share, self.encoder_losses, encoder), synthesis]

    def products(self) -> Mapping[str, nn.Module]:
        return {"model": self.network}

    def start_from(self, origin: Path) -> None:
        theirs = read_config(origin, "inference.json")["network_def"]
        earlier = SynthesisNetwork(
            theirs["contrasts"], self.network.slices, self.network.widths, theirs.get("uncertainty", False)
        )
        self.network.inherit(load_weights(earlier, origin, "cpu"))
        self.rehearsal = Rehearsal(self.network, self.lacking) if self.lacking else None

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """A checkpoint of formats 1 to 3 has no uncertainty, which then starts from nothing."""
        fresh = {name: weight for name, weight in self.state_dict().items() if name.startswith("network.uncertainty.")}
        super().restore(fresh | dict(state))

    def errors(self, batch: Batch) -> dict[str, Tensor]:
        example = self.examples(batch)
        made, acquired = self.network(example.sources.flatten(1, 2)) * example.known, example.acquired * example.known
        return {
            name: losses.reconstruction(made, acquired, example.wanted, "detail", self.is_mr, weights)
            for name, weights in (("error", torch.ones_like(made)), ("error in lesions", example.lesions))
        }

    def pictures(self, batch: Batch) -> Tensor:
        """A source, the synthetic target and the acquired one."""
        example, rows = self.examples(batch), torch.arange(len(batch["image"]))
        made, acquired = self.network(example.sources.flatten(1, 2)), example.acquired
        source, target = (batch[role].byte().argmax(1) for role in ("given", "wanted"))
        return torch.stack([acquired[rows, source], made[rows, target], acquired[rows, target]], 1) / 2.5

    def encoder_losses(self, batch: Batch) -> dict[str, Tensor]:
        _, target = _one_target(batch["image"], batch["wanted"])
        return {"loss": losses.nt_xent(self._with_other_ranks(self.encoder(target)), self.temperature)}

    def synthesis_losses(self, batch: Batch) -> dict[str, Tensor]:
        example: Example = self.examples(batch)
        image, sources, wanted, _, weights = example
        made, sd, bottleneck = self.network.synthesize(sources.flatten(1, 2))
        assert sd is not None
        known = example.known
        made, acquired = made * known, example.acquired * known
        terms = {
            "reconstruction": losses.reconstruction(made, acquired, wanted, self.reconstruction, self.is_mr, weights),
            "edges": losses.edges(made, acquired, wanted),
            "calibration": losses.calibration(sd, made.detach() - acquired, acquired > 0, wanted),
        }
        loss = terms["reconstruction"] + self.edge_weight * terms["edges"] + CALIBRATION_WEIGHT * terms["calibration"]
        if self.rehearsal and self.training:
            terms["rehearsal"] = self.rehearsal.loss(self.network, image, batch["given"])
            loss = loss + terms["rehearsal"]
        if self.matching == "none":
            return {"loss": loss} | terms
        contrast, target = _one_target(image, wanted)
        with torch.no_grad():
            target_features = self.encoder(target)
        features = self.head(bottleneck)[torch.arange(len(contrast), device=contrast.device), contrast]
        features, target_features = map(self._with_other_ranks, (features, target_features))
        triplet = losses.triplet(features, target_features, self.matching, self.margin)
        return {"loss": loss + self.matching_weight * triplet, **terms, "triplet": triplet}

    def _with_other_ranks(self, features: Tensor) -> Tensor:
        """Negatives are mined among the patches of all ranks. Validation gives each rank the same ones."""
        return gathered(features) if self.training else features


def _one_target(image: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """For each patch, one of its wanted contrasts, and that contrast's middle slice (batch, 1, size, size)."""
    # This is torch.multinomial without its checks, each of which would wait for the GPU.
    contrast = (wanted / torch.empty_like(wanted, dtype=torch.float32).exponential_()).argmax(1)
    return contrast, image[torch.arange(len(image), device=image.device), contrast, image.shape[2] // 2, None].float()
