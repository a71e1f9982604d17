"""SynDiff and AdaDiff, which both reverse a diffusion in a few large steps that a discriminator teaches."""

from copy import deepcopy
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.nn.unet import HalfResolutionUNet
from mrsynth.training.stage import frozen

from .common import Architecture, signed, unsigned

BETA_MIN, BETA_MAX = 0.1, 20.0
LATENT = 16
PIXEL_WEIGHT, PENALTY_WEIGHT, PENALTY_EVERY = 100, 1, 10
ADAPTATION_STEPS, ADAPTATION_RATE = 3, 1e-4


class Diffusion(nn.Module):
    """The variance-preserving process. Time 0 is the clean image, and time `steps` nearly pure noise."""

    kept: Tensor

    def __init__(self, steps: int) -> None:
        super().__init__()
        time = torch.linspace(0, 1, steps + 1)
        kept = (-BETA_MIN * time - (BETA_MAX - BETA_MIN) / 2 * time**2).exp()
        self.register_buffer("kept", kept[:, None, None, None], persistent=False)

    def noised(self, image: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Take each image of a batch forwards, from its time `start` to its time `end`."""
        kept = self.kept[end] / self.kept[start]
        return kept.sqrt() * image + (1 - kept).sqrt() * torch.randn_like(image)

    def stepped_back(self, noisy: Tensor, clean: Tensor, time: Tensor) -> Tensor:
        """A sample of the step before `time`, given the image at that time and an estimate of the clean one."""
        now, before = self.kept[time], self.kept[time - 1]
        beta = 1 - now / before
        mean = (before.sqrt() * beta * clean + (1 - beta).sqrt() * (1 - before) * noisy) / (1 - now)
        return mean + (beta * (1 - before) / (1 - now)).sqrt() * torch.randn_like(noisy)


class Denoiser(nn.Module):
    """Estimates the clean image. The time and a random latent scale and shift each level of its U-Net."""

    def __init__(self, inputs: int, outputs: int, width: int, steps: int) -> None:
        super().__init__()
        self.steps, self.head = steps, nn.Conv2d(width, 4 * outputs, 3, padding=1)
        self.unet = HalfResolutionUNet(inputs, [width * level for level in range(1, 5)], steps + LATENT)

    def forward(self, image: Tensor, time: Tensor) -> Tensor:
        latent = torch.randn(len(image), LATENT, device=image.device) / LATENT**0.5
        features, _ = self.unet(image, torch.cat([F.one_hot(time - 1, self.steps), latent], 1))
        return F.pixel_shuffle(self.head(features), 2).tanh()


class StepJudge(nn.Module):
    """Tells whether an image is a true step back from a noisier one. It has one output for each time."""

    def __init__(self, channels: int, width: int, steps: int) -> None:
        super().__init__()
        widths = [2 * channels, width, 2 * width, 4 * width, 4 * width]
        halvings = [nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(widths)]
        self.layers = nn.Sequential(*(layer for halving in halvings for layer in (halving, nn.LeakyReLU(0.2))))
        self.verdicts = nn.Linear(widths[-1], steps)

    def forward(self, earlier: Tensor, noisy: Tensor, time: Tensor) -> Tensor:
        return self.verdicts(self.layers(torch.cat([earlier, noisy], 1)).mean((2, 3))).gather(1, time[:, None] - 1)


class AdversarialDiffusion(Architecture):
    """Diffuses so many `channels`, with the target last. Its denoiser sees the clean sources and the noisy target."""

    multiple, betas = 16, (0.5, 0.9)

    def __init__(self, channels: int, sources: int, width: int, steps: int) -> None:
        super().__init__()
        self.channels, self.width, self.steps = channels, width, steps
        self.diffusion, self.denoiser = Diffusion(steps), Denoiser(sources + 1, channels, width, steps)

    def judge(self) -> nn.Module:
        return StepJudge(self.channels, self.width, self.steps)

    def step_loss(self, clean: Tensor, sources: Tensor, judge: nn.Module) -> Tensor:
        """The non-saturating game on one step back, with a lazy gradient penalty, and L1 on the clean estimate."""
        time = torch.randint(1, self.steps + 1, [len(clean)], device=clean.device)
        real = self.diffusion.noised(clean, 0 * time, time - 1)
        noisy = self.diffusion.noised(real, time - 1, time)
        estimate = self.denoiser(torch.cat([noisy[:, -1:], sources], 1), time)
        fake = self.diffusion.stepped_back(noisy, estimate, time)
        with frozen(judge):
            fooling = F.softplus(-judge(fake, noisy, time)).mean()
        is_penalised = self.training and not torch.randint(PENALTY_EVERY, ())
        verdict = judge(real.requires_grad_(is_penalised), noisy, time)
        judging = F.softplus(-verdict).mean() + F.softplus(judge(fake.detach(), noisy, time)).mean()
        if is_penalised:
            (slope,) = torch.autograd.grad(verdict.sum(), real, create_graph=True)
            judging = judging + PENALTY_WEIGHT / 2 * slope.square().sum() / len(slope)
        return PIXEL_WEIGHT * F.l1_loss(estimate, clean) + fooling + judging

    def times(self, image: Tensor) -> Tensor:
        """The times of the reverse process, as (steps, batch)."""
        return torch.arange(self.steps, 0, -1, device=image.device)[:, None].expand(-1, len(image))


class SynDiff(AdversarialDiffusion):
    """Özbey (2023). The acquired sources take the place of those that its non-diffusive module makes without pairs."""

    def __init__(self, sources: int, width: int) -> None:
        super().__init__(1, sources, width, steps=4)

    def forward(self, sources: Tensor) -> Tensor:
        image = torch.randn_like(sources[:, :1])
        for time in self.times(image):
            estimate = self.denoiser(torch.cat([image, signed(sources)], 1), time)
            image = self.diffusion.stepped_back(image, estimate, time)
        return unsigned(image)

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        return self.step_loss(signed(target), signed(sources), judge)


class AdaDiff(AdversarialDiffusion):
    """Güngör (2023), a prior for reconstruction. Here it is one of all contrasts, of which the sources are measured.

    Before each step back the sources are put in their channels, and at the end a copy of the prior adapts to them.
    Unlike in the paper, they are put in during training too. A prior that never saw them learns to ignore them.
    """

    def __init__(self, sources: int, width: int) -> None:
        super().__init__(sources + 1, sources, width, steps=8)

    def forward(self, sources: Tensor) -> Tensor:
        sources, target = signed(sources), torch.randn_like(sources[:, :1])
        *earlier, last = self.times(sources)
        for time in earlier:
            estimate = self.denoiser(torch.cat([target, sources], 1), time)
            target = self.diffusion.stepped_back(target, estimate[:, -1:], time)
        image = torch.cat([target, sources], 1)
        return unsigned(self._adapted(image, last, sources)(image, last)[:, -1:])

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        return self.step_loss(signed(torch.cat([sources, target], 1)), signed(sources), judge)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _adapted(self, image: Tensor, time: Tensor, sources: Tensor) -> Denoiser:
        # Tensors that were made in inference mode cannot take part in a gradient, but their copies can.
        prior, image, time, sources = (
            deepcopy(self.denoiser).requires_grad_(),
            image.clone(),
            time.clone(),
            sources.clone(),
        )
        optimizer = torch.optim.Adam(prior.parameters(), ADAPTATION_RATE, self.betas)
        for _ in range(ADAPTATION_STEPS):
            optimizer.zero_grad()
            F.l1_loss(prior(image, time)[:, :-1], sources).backward()
            optimizer.step()
        return prior
