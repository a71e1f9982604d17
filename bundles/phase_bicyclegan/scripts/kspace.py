"""From a job's phases to files of multi-coil k-space."""

from pathlib import Path

import torch
from monai.transforms import Transform

from mrsynth.errors import require_choice
from mrsynth.files import replacing
from mrsynth.inference import Job, for_each_output
from mrsynth.kspace.acquisition import Acquisition
from mrsynth.kspace.bart import write_bart
from mrsynth.kspace.encoding import DIRECTIONS, Encoding
from mrsynth.kspace.hdf5 import write_fastmri, write_ismrmrd
from mrsynth.kspace.processing import looks_masked, looks_zero_filled
from mrsynth.kspace.receiver import Receiver  # configs name it by this module
from mrsynth.outputs import stamp_of
from mrsynth.physics import TISSUE
from mrsynth.progress import log
from mrsynth.seeds import derive_seed
from mrsynth.splits import split_of

from .sampling import Sampler

FORMATS = {"fastmri": (".h5", write_fastmri), "ismrmrd": (".mrd", write_ismrmrd), "bart": (".cfl", write_bart)}


class Acquired(Transform):
    """Turns each field of `pred` into an acquisition, and saves it if it has a path."""

    def __init__(self, sampler: Sampler, receiver: Receiver, format: str) -> None:
        require_choice("format", format, tuple(FORMATS))
        self.sampler, self.receiver = sampler, receiver
        self.suffix, self.write = FORMATS[format]
        self.warned = False

    def file_name(self, name: Path, sample: int | str) -> str:
        """fastMRI's reader opens every entry of a folder, so the only subfolders are the splits."""
        *folders, scan = name.parts
        split = folders.pop(0) if folders and split_of(folders[0]) else ""
        flat = "_".join([*(folder for folder in folders if not scan.startswith(folder)), scan])
        return str(Path(split, f"{flat}_kspace-{sample}{self.suffix}"))

    def __call__(self, data: Job) -> Job:
        scan = data["scan"]
        encoding = Encoding.of(scan.slicing, self.receiver.phase_encode)
        budget = self.receiver.budget(scan.magnitude, encoding, scan.input_noise, scan.slicing.grid.name)
        signs = {
            "looked_masked": looks_masked(scan.magnitude),
            "looked_zero_filled": looks_zero_filled(scan.magnitude, scan.magnitude > TISSUE),
        }
        if any(signs.values()) and not self.warned:
            self.warned = True
            found = " and ".join(name.removeprefix("looked_").replace("_", "-") for name in signs if signs[name])
            log.warning("%s looks %s, which flatters a reconstructor. Each file records this.", data["name"], found)
        signal = budget.counted.signal(scan.magnitude) * scan.peak
        facts = {"signs": signs, "encoding": encoding, "budget": budget, "signal": signal}
        return for_each_output(data | facts, self._acquire, scan.magnitude.shape)

    def _acquire(self, data: Job, key: int | str) -> Acquisition | Path:
        scan, path, frame = data["scan"], data["outputs"][key], self.receiver.frame
        phase = self.sampler.phase(data, key, noisy=not self.receiver.counts_input_noise)
        image = frame.placed(data["encoding"].orient(torch.polar(data["signal"], phase)))
        coil_seed, noise_seed = (derive_seed(data["seed"], data["identity"], key, use) for use in ("coils", "noise"))
        encoding = frame.encoding(data["encoding"])
        setup = self.receiver.setup(encoding, data["budget"], coil_seed, scan.peak)
        record = {
            "synthetic": True,
            **stamp_of(data),
            **self.sampler.record(data, key),
            "seed": data["seed"],
            "sample": key,
            "scan": data["identity"],
            "matrix": list(map(int, encoding.shape[1:])),
            "field_of_view_mm": encoding.field_of_view,
            "phase_encode": DIRECTIONS[encoding.axes[2]],
            "affine": encoding.affine.round(6).tolist(),
            "readout_oversampling": frame.readout_oversampling,
            "partial_fourier": frame.partial_fourier,
            **setup.record,
            **data["signs"],
        }
        acquisition = Acquisition(image, encoding, frame, setup.coils, setup.noise, noise_seed, record)
        if path is None:
            return acquisition
        self.receiver.protect(path)
        with replacing(path) as partial:
            self.write(acquisition, partial)
        return path
