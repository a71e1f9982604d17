"""Inference as MONAI's dictionary transforms: each sample's code, and the finished phases."""

import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.spatialimages import SpatialImage
from torch import Tensor, nn

from mrsynth.errors import MrsynthError, require_choice, require_number
from mrsynth.hardware import batches
from mrsynth.inference import Job, for_each_output
from mrsynth.label import requests
from mrsynth.outputs import stamp_of
from mrsynth.seeds import derive_seed, random_stream
from mrsynth.volumes import delivered, synthetic_image

from .preparation import Scan
from .representations import Representation
from .sampling import ENCODED, Sampler, conditions_of
from .sequences import Choice


class Prepared(Transform):
    """Replaces the scan under `image` with the generator's input, and chooses each sample's z.

    A random z follows from the seed, the scan's identity and the sample's number. Where the scan's sequence is
    unknown, its samples take turns, and the scan decides which comes first.
    """

    def __init__(
        self,
        encoder: nn.Module,
        representation: Representation,
        sampler: Sampler,
        matrix: int,
        plane: str | None,
        seed: int,
        force: bool = False,
    ) -> None:
        require_choice("force", force, (True, False))
        require_number("seed", seed, 0, 2**63, whole=True)
        self.encoder, self.representation, self.force = encoder, representation, force
        self.sampler, self.matrix, self.plane, self.seed = sampler, matrix, plane, seed

    def __call__(self, data: Job) -> Job:
        if not requests.is_request(data):
            return self._prepared(data, self.seed, self.force)
        with requests.refusals():
            seed, sample = data.get("seed", self.seed), data.get("sample", 0)
            require_number("seed", seed, 0, 2**63, whole=True)
            require_number("sample", sample, 0, whole=True)
            return self._prepared(data | {"outputs": {sample: None}, "subject": ""}, seed, data.get("force") is True)

    def _prepared(self, data: Job, seed: int, force: bool) -> Job:
        scan = Scan.read(data["image"], self.plane, force)
        like = scan.read_phase(data["like"]) if ENCODED in data["outputs"] else None
        identity = scan.identity(data.get("subject", ""))
        streams = {key: random_stream(seed, identity, key) for key in data["outputs"]}
        stated = self.sampler.stated(data["image"])
        if like:
            stated = stated.completed(self.sampler.stated(data["like"], "phase"))
        options, first = self.sampler.choices(stated), derive_seed(seed, identity)
        draws = {
            key: self._encoded(scan, *like, options)
            if like and key == ENCODED
            else (self.sampler.random_code(stream), options[(first + key) % len(options)])
            for key, stream in streams.items()
        }
        choices = {key: choice for key, (_, choice) in draws.items()}
        meta = {
            "codes": torch.stack([code for code, _ in draws.values()]),
            "conditions": conditions_of(choices.values()),
        }
        image = scan.working_magnitude(self.matrix)
        prepared = {
            "scan": scan,
            "identity": identity,
            "working": image,
            "like": like,
            "streams": streams,
            "choices": choices,
            "noise": self.sampler.noise_of(scan),
            "seed": seed,
        }
        return data | prepared | {"image": MetaTensor(image[None], meta=meta)}

    def _encoded(self, scan: Scan, phase: Tensor, known: Tensor, options: list[Choice]) -> tuple[Tensor, Choice]:
        """One z for the volume: the mean of its slices' codes, each counted by its tissue.

        Of several sequences, it takes the one under which that z is the likeliest.
        """
        magnitude, phase, weight = scan.example(phase, known, self.matrix).split(1, 1)
        tissue = weight.sum((1, 2, 3))
        if not tissue.any():
            raise MrsynthError(
                f"The phase given for {scan.slicing.grid.name} is constant in tissue. Give measured phase."
            )
        device = next(self.encoder.parameters()).device
        totals = torch.zeros(len(options), self.sampler.latent)
        for rows in batches(tissue.nonzero()[:, 0], self.matrix**2, device):
            view = self.representation.view(phase[rows], magnitude[rows], weight[rows]).to(device)
            for total, condition in zip(totals, conditions_of(options).to(device), strict=True):
                total += tissue[rows] @ self.encoder(view, condition.expand(len(rows), -1))[0].cpu()
        likeliest = int(totals.norm(dim=1).argmin())
        return totals[likeliest] / tissue.sum(), options[likeliest]


class Restored(Transform):
    """Turns each field of `pred` into phase on the magnitude's grid, and saves it if it has a path."""

    def __init__(self, sampler: Sampler, format: str = "nifti") -> None:
        self.sampler, self.format = sampler, format

    def __call__(self, data: Job) -> Job:
        return requests.answered(for_each_output(data, self._image, data["scan"].magnitude.shape))

    def _image(self, data: Job, key: int | str) -> SpatialImage:
        volume = data["scan"].slicing.unstack(self.sampler.phase(data, key))
        provenance = stamp_of(data) | self.sampler.record(data, key)
        provenance |= {"units": "radians", "seed": data["seed"], "sample": key}
        image = synthetic_image(volume, f"phase {key}, model {provenance['model']}, seed {data['seed']}", provenance)
        return delivered(image, data["outputs"][key], self.format, volume.grid)
