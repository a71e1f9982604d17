"""Phase synthesis, from a job's magnitude to its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mrsynth.common.errors import MrsynthError
from mrsynth.common.seeds import derive_seed, random_stream
from mrsynth.inference.outputs import add_stamps, image_record, left_to_do
from mrsynth.inference.pipeline import EVERY_JOB, Synthesis
from mrsynth.io.volumes import OUTPUT_SUFFIXES, saved_result, synthetic_image
from mrsynth.nn.batching import batches

from ..model import PhaseModel
from ..preparation import MagnitudeScan
from ..sampling import conditions_of, joined
from ..sequences import Choice
from ..settings import PhaseSettings
from .planning import ENCODED, PhaseJob, Sample, find_magnitudes, sample_jobs
from .prediction import draw_fields


@dataclass(frozen=True)
class Draw:
    """What decides one sample: its z, its sequence, and the stream that its offset and its noise will come from."""

    code: Tensor
    choice: Choice
    stream: torch.Generator


@dataclass(frozen=True)
class Context:
    """`working` is the magnitude at the model's matrix. `like` is measured phase, and where it was measured."""

    job: PhaseJob
    scan: MagnitudeScan
    identity: str
    working: Tensor
    noise: float
    like: tuple[Tensor, Tensor] | None
    draws: dict[Sample, Draw]


class PhasePipeline(Synthesis[PhaseJob, Context]):
    """A random z follows from the seed, the scan's identity and the sample's number.

    Where the scan's sequence is unknown, its samples take turns, and the scan decides which comes first.
    """

    def __init__(self, model: PhaseModel, settings: PhaseSettings) -> None:
        self.model, self.settings, self.network = model, settings, model.network(settings.device)
        self.encoder = model.load("encoder_def", settings.device, "encoder")
        self.sampler = model.sampler(settings, self.network)

    def file_name(self, name: Path, sample: Sample) -> str:
        return f"{name}_phase-{sample}{OUTPUT_SUFFIXES[self.settings.format]}"

    def record_of(self, output: Path) -> str:
        return image_record(output)

    def plan(self, share: slice = EVERY_JOB) -> list[PhaseJob]:
        settings = self.settings
        scans, is_folder = find_magnitudes(settings.magnitude, settings.dataset_dir)
        jobs = sample_jobs(scans, is_folder, settings, self.file_name)
        if is_folder:
            jobs = jobs[share]
            add_stamps(jobs, self.model.id, self.model.learnt, settings)
        return left_to_do(jobs, [*scans.values(), settings.like], settings.overwrite, self.record_of)

    def prepare(self, job: PhaseJob) -> tuple[Tensor, Context]:
        seed, sampler = self.settings.seed, self.sampler
        scan, stated = (
            MagnitudeScan.read(job.magnitude, self.settings.plane, self.settings.force),
            sampler.stated(job.magnitude),
        )
        like = None
        if job.like is not None and ENCODED in job.outputs:
            like, stated = scan.read_phase(job.like), stated.completed(sampler.stated(job.like, "phase"))
        identity, options, draws = scan.identity(job.place), sampler.choices(stated), dict[Sample, Draw]()
        for sample in job.outputs:
            stream = random_stream(seed, identity, sample)
            if isinstance(sample, int):
                turn = derive_seed(seed, identity) + sample
                draws[sample] = Draw(sampler.random_code(stream), options[turn % len(options)], stream)
            elif like:
                draws[sample] = Draw(*self._encoded(scan, *like, options), stream)
        working = scan.working_magnitude(self.model.learnt.matrix)
        return working, Context(job, scan, identity, working, sampler.noise_of(scan), like, draws)

    def predict(self, image: Tensor, context: Context) -> Tensor:
        codes = torch.stack([draw.code for draw in context.draws.values()])
        conditions = conditions_of(draw.choice for draw in context.draws.values())
        return draw_fields(self.network, image, codes, conditions, self.settings.precision)

    def restore(self, predicted: Tensor, context: Context) -> list[Any]:
        return context.job.make_outputs(lambda key: self._image(key, predicted, context), context.scan.magnitude.shape)

    def phase(self, sample: Sample, predicted: Tensor, context: Context, noisy: bool = True) -> Tensor:
        """One sample in radians, as (slices, rows, columns) on the magnitude's matrix."""
        scan, drawn = context.scan, predicted[list(context.draws).index(sample)]
        if self.sampler.is_field:
            drawn = joined(drawn, context.working, scan.slicing.spacing[0])
        like = context.like if sample == ENCODED else None
        return self.sampler.observed(drawn, scan.magnitude, context.noise * noisy, context.draws[sample].stream, like)

    def record(self, sample: Sample, context: Context) -> dict[str, Any]:
        made_by = self.sampler.provenance | context.draws[sample].choice.record
        return context.job.stamped() | made_by | {"seed": self.settings.seed, "sample": sample}

    def _image(self, sample: Sample, predicted: Tensor, context: Context) -> Any:
        volume = context.scan.slicing.unstack(self.phase(sample, predicted, context))
        summary = f"phase {sample}, model {self.model.id}, seed {self.settings.seed}"
        image = synthetic_image(volume, summary, self.record(sample, context) | {"units": "radians"})
        return saved_result(image, context.job.outputs[sample], self.settings.format, volume.grid)

    def _encoded(
        self, scan: MagnitudeScan, phase: Tensor, known: Tensor, options: list[Choice]
    ) -> tuple[Tensor, Choice]:
        """One z for the volume: the mean of its slices' codes, each counted by its tissue.

        Of several sequences, it takes the one under which that z is the likeliest.
        """
        magnitude, phase, weight = scan.example(phase, known, self.model.learnt.matrix).split(1, 1)
        tissue = weight.sum((1, 2, 3))
        if not tissue.any():
            raise MrsynthError(
                f"The phase given for {scan.slicing.grid.name} is constant in tissue. Give measured phase."
            )
        device = next(self.encoder.parameters()).device
        totals = torch.zeros(len(options), self.sampler.latent)
        for rows in batches(tissue.nonzero()[:, 0], self.model.learnt.matrix**2, device):
            view = self.model.representation.view(phase[rows], magnitude[rows], weight[rows]).to(device)
            for total, condition in zip(totals, conditions_of(options).to(device), strict=True):
                total += tissue[rows] @ self.encoder(view, condition.expand(len(rows), -1))[0].cpu()
        likeliest = int(totals.norm(dim=1).argmin())
        return totals[likeliest] / tissue.sum(), options[likeliest]
