"""The paper's two stages: learn the target's feature space, then learn to synthesize while matching it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mrsynth.nn.devices import place
from mrsynth.runs.saved import SavedModel
from mrsynth.training.distributed import gathered
from mrsynth.training.stage import Batch, Method, Stage, optimizers

from ..networks import MatchingHead, TargetEncoder
from . import losses
from .examples import Example, Examples
from .plan import ContrastPlan
from .rehearsal import Rehearsal

EMBEDDING = 32
CALIBRATION_WEIGHT = 0.02
"""Small, so that the uncertainty shapes the shared features without costing the image anything."""
UNCERTAINTY_RATE = 1e-3
"""The uncertainty learns at its own rate, since a model that is fine-tuned gently may have none yet."""


class ContrastiveSynthesis(Method):
    """`encoder_share` of the schedule trains g (Eq. 1), and the rest trains f with g frozen (Eq. 3)."""

    def __init__(self, plan: ContrastPlan) -> None:
        super().__init__()
        self.settings, self.rate, self.network = plan.settings, plan.learning_rate, plan.network
        contrasts = self.network.contrasts
        self.examples = Examples(contrasts, self.network.slices, plan.settings)
        self.lacking = plan.task.lacking_in(plan.training_subjects)
        self.rehearsal: Rehearsal | None = None
        self.encoder = TargetEncoder(EMBEDDING, self.settings.matching_grid)
        self.head = MatchingHead(self.network.widths[-1], len(contrasts), EMBEDDING, self.settings.matching_grid)
        place(self, plan.settings.device)
        is_mr = [name not in plan.settings.hounsfield for name in contrasts]
        self.is_mr = torch.tensor(is_mr, device=plan.settings.device)[:, None, None]

    def stages(self) -> list[Stage]:
        assert self.network.uncertainty is not None
        trained = [*self.network.unet.parameters(), *self.network.head.parameters(), *self.head.parameters()]
        synthesis = Stage("synthesis", 1, self.synthesis_losses, optimizers(self.network.unet, trained, self.rate))
        synthesis.optimizers.append(torch.optim.AdamW(self.network.uncertainty.parameters(), UNCERTAINTY_RATE))
        if self.settings.matching == "none":
            return [synthesis]
        encoder = optimizers(self.encoder, self.encoder.parameters(), self.rate)
        return [Stage("target encoder", self.settings.encoder_share, self.encoder_losses, encoder), synthesis]

    def products(self) -> Mapping[str, nn.Module]:
        return {"model": self.network}

    def start_from(self, origin: SavedModel) -> None:
        self.network.inherit(origin.load("network_def", "cpu"))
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
        return {"loss": losses.nt_xent(self._all_positions(self.encoder(target)), self.settings.temperature)}

    def synthesis_losses(self, batch: Batch) -> dict[str, Tensor]:
        example: Example = self.examples(batch)
        image, sources, wanted, _, weights = example
        made, sd, bottleneck = self.network.synthesize(sources.flatten(1, 2))
        assert sd is not None
        known = example.known
        made, acquired = made * known, example.acquired * known
        terms = {
            "reconstruction": losses.reconstruction(
                made, acquired, wanted, self.settings.reconstruction, self.is_mr, weights
            ),
            "edges": losses.edges(made, acquired, wanted),
            "calibration": losses.calibration(sd, made.detach() - acquired, acquired > 0, wanted),
        }
        loss = (
            terms["reconstruction"]
            + self.settings.edge_weight * terms["edges"]
            + CALIBRATION_WEIGHT * terms["calibration"]
        )
        if self.rehearsal and self.training:
            terms["rehearsal"] = self.rehearsal.loss(self.network, image, batch["given"])
            loss = loss + terms["rehearsal"]
        if self.settings.matching == "none":
            return {"loss": loss} | terms
        contrast, target = _one_target(image, wanted)
        with torch.no_grad():
            target_features = self.encoder(target)
        features = self.head(bottleneck)[torch.arange(len(contrast), device=contrast.device), :, contrast]
        features, target_features = map(self._all_positions, (features, target_features))
        triplet = losses.triplet(features, target_features, self.settings.matching, self.settings.margin)
        return {"loss": loss + self.settings.matching_weight * triplet, **terms, "triplet": triplet}

    def _all_positions(self, features: Tensor) -> Tensor:
        """Negatives are mined among the positions of all ranks' patches. Validation gives each rank the same ones."""
        return (gathered(features.contiguous()) if self.training else features).flatten(0, 1)


def _one_target(image: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """For each patch, one of its wanted contrasts, and that contrast's middle slice (batch, 1, size, size)."""
    # This is torch.multinomial without its checks, each of which would wait for the GPU.
    contrast = (wanted / torch.empty_like(wanted, dtype=torch.float32).exponential_()).argmax(1)
    return contrast, image[torch.arange(len(image), device=image.device), contrast, image.shape[2] // 2, None].float()
