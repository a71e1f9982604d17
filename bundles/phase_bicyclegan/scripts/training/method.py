"""BicycleGAN's two cycles: phase to z to phase (cVAE-GAN), and z to phase to z (cLR-GAN)."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from ignite.engine import Events
from torch import Tensor, nn

from mrsynth.common.errors import MrsynthError
from mrsynth.common.progress import log
from mrsynth.imaging.physics import TURN, phase_noise
from mrsynth.nn.devices import place
from mrsynth.training.stage import Batch, Method, Stage, frozen, optimizers

from ..networks import Generator
from ..representations import Representation
from .augmentation import augmented
from .losses import diversity, kl_divergence, least_squares, steepness
from .plan import PhasePlan

COLLAPSED = 0.25
"""Samples that differ by fewer radians than this are the same phase to a reconstructor."""
DIVERGED = 10
"""A reconstruction loss several times that of drawing no field at all for pure noise."""


class BicycleGan(Method):
    """Each cycle has its own discriminator."""

    def __init__(self, plan: PhasePlan) -> None:
        super().__init__()
        settings, blueprints = plan.settings, plan.blueprints
        self.generator: Generator = plan.network
        self.encoder: nn.Module = blueprints["encoder_def"].build()
        self.representation: Representation = blueprints["representation"].build()
        cycles = "encoded", "random"
        self.discriminators = nn.ModuleDict({cycle: blueprints["discriminator_def"].build() for cycle in cycles})
        self.optimizer, self.rate, self.augmentation = settings.optimizer, settings.learning_rate, settings.augmentation
        self.weights = {
            "adversarial_encoded": settings.adversarial_weight,
            "reconstruction": settings.reconstruction_weight,
            "kl": settings.kl_weight,
            "adversarial_random": settings.adversarial_weight,
            "latent": settings.latent_weight,
            "steepness": settings.steepness_weight,
            "discriminators": 1,
        }
        place(self, settings.device)

    def stages(self) -> list[Stage]:
        drawing = [*self.generator.parameters(), *self.encoder.parameters()]
        chosen: list[torch.optim.Optimizer] = [
            torch.optim.Adam(self.discriminators.parameters(), self.rate, (0.5, 0.999))
        ]
        if self.optimizer == "muon":
            chosen += optimizers(self.generator.get_submodule("unet"), drawing, self.rate)
        else:
            chosen.append(torch.optim.Adam(drawing, self.rate, (0.5, 0.999)))
        return [Stage("BicycleGAN", 1, self.losses, chosen)]

    def products(self) -> Mapping[str, nn.Module]:
        return {"model": self.generator, "encoder": self.encoder}

    def pictures(self, batch: Batch) -> Tensor:
        """The magnitude, its measured phase, and two random ones."""
        magnitude = batch["magnitude"]
        drawn = self._draw(magnitude, torch.randn(len(magnitude), 2, self.generator.latent).to(magnitude), batch)
        return torch.cat([magnitude, (torch.cat([batch["phase"], drawn], 1) / TURN + 0.5) % 1 * batch["weight"]], 1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each term reaches only the networks that it is meant for, so one backward pass serves them all."""
        if self.training and self.augmentation:
            batch = augmented(batch, self.augmentation)
        magnitude, phase, weight = batch.get("appearance", batch["magnitude"]), batch["phase"], batch["weight"]
        real, conditions = self._view(phase, magnitude, weight), batch["conditions"]
        mean, log_variance = self.encoder(real, conditions)
        encoded_z, random_z = mean + torch.randn_like(mean) * (log_variance / 2).exp(), torch.randn_like(mean)
        encoded, random = self._draw(magnitude, torch.stack([encoded_z, random_z], 1), batch).split(1, 1)
        noise = phase_noise(batch["magnitude"], batch["noise"]) if self.representation.is_field else 0
        views = {"encoded": self._view(encoded + noise, magnitude, weight)}
        views["random"] = self._view(random + noise, magnitude, weight)

        terms = {"reconstruction": self.representation.distance(encoded, phase, weight)}
        terms["kl"] = kl_divergence(mean, log_variance)
        terms["steepness"] = steepness(random + noise, phase, weight)
        with frozen(self.encoder):
            terms["latent"] = F.l1_loss(self.encoder(views["random"], conditions)[0], random_z)
        terms["discriminators"] = real.new_zeros(())
        for cycle, judge in self.discriminators.items():
            with frozen(judge):
                terms[f"adversarial_{cycle}"] = least_squares(judge(views[cycle], conditions), 1)
            for view, label in ((real, 1), (views[cycle].detach(), 0)):
                terms["discriminators"] += least_squares(judge(view, conditions), label)
        total = torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()
        return {"loss": total, **terms, "diversity": diversity(encoded.detach(), random.detach(), weight)}

    def _draw(self, magnitude: Tensor, codes: Tensor, batch: Batch) -> Tensor:
        return self.generator.draw(magnitude, codes, batch["conditions"][:, None].expand(-1, codes.shape[1], -1))

    def _view(self, phase: Tensor, magnitude: Tensor, weight: Tensor) -> Tensor:
        return self.representation.view(phase, magnitude, weight).contiguous(memory_format=torch.channels_last)


class CollapseMonitor:
    """After each epoch and at the end: stops a run that has diverged, and says when z has stopped having an effect."""

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED | Events.TERMINATE, self)

    def __call__(self, engine: Any) -> None:
        if engine.state.metrics["reconstruction"] > DIVERGED:
            raise MrsynthError(
                "Training diverged, and no model was written. Lower learning_rate or adversarial_weight."
            )
        spread = engine.state.metrics["diversity"]
        if spread < COLLAPSED:
            log.warning(
                "z has almost no effect: two samples differ by %.2f rad, where unrelated phases differ by 1.57. "
                "Raise latent_weight, lower kl_weight, or train for longer.",
                spread,
            )
