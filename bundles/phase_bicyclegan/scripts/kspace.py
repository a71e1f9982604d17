"""From a job's phases to files of multi-coil k-space."""

from pathlib import Path

import torch
from monai.transforms import Transform

from mrsynth.errors import MrsynthError, require_choice, require_number
from mrsynth.files import replacing
from mrsynth.inference import Job, for_each_output
from mrsynth.kspace.acquisition import Acquisition, checked_snr
from mrsynth.kspace.bart import write_bart
from mrsynth.kspace.coils import Coils, LoopArray
from mrsynth.kspace.encoding import DIRECTIONS, Encoding
from mrsynth.kspace.given_maps import GivenCoils, MapsFile
from mrsynth.kspace.hdf5 import write_fastmri, write_ismrmrd
from mrsynth.kspace.processing import looks_masked, looks_zero_filled
from mrsynth.progress import log
from mrsynth.seeds import derive_seed
from mrsynth.splits import split_of

from .preparation import TISSUE, Scan
from .sampling import Sampler

FORMATS = {"fastmri": (".h5", write_fastmri), "ismrmrd": (".mrd", write_ismrmrd), "bart": (".cfl", write_bart)}


class Receiver:
    """The coils and their noise. `snr` is the mean magnitude of tissue over the noise's standard deviation.

    Maps are simulated for `coils` loops, read from the file `maps`, or estimated from the k-space in `maps_from`.
    """

    def __init__(
        self, coils: int | None, maps: str | None, maps_from: str | None, snr: float | str, phase_encode: str | None
    ) -> None:
        if maps is not None and maps_from is not None:
            raise MrsynthError("Give either maps or maps_from, but not both.")
        self.snr, self.phase_encode, self.count = checked_snr(snr), phase_encode, 8 if coils is None else coils
        require_number("coils", self.count, 1, 128, whole=True)
        path = maps_from if maps is None else maps
        self.file = None if path is None else MapsFile(path, estimate=maps is None)
        self.kind = "simulated" if path is None else "ESPIRiT" if maps is None else "given"
        if self.file and coils not in (None, self.file.coils):
            raise MrsynthError(f"{path} has {self.file.coils} coils, not {coils}. Leave coils out.")

    def protect(self, output: Path) -> None:
        """Refuse an output that would replace the file of maps, itself or by the `_maps` that BART files come with."""
        given, written = self.file and self.file.path.resolve(), output.resolve()
        if given and (given.parent, given.stem.removesuffix("_maps")) == (written.parent, written.stem):
            raise MrsynthError(f"{given} is an input. Choose another folder for the output.")

    def encoding(self, scan: Scan) -> Encoding:
        return Encoding.of(scan.slicing, self.phase_encode)

    def coils(self, encoding: Encoding, seed: int) -> Coils:
        return GivenCoils(self.file, encoding) if self.file else LoopArray(self.count, encoding, seed)

    def noise(self, scan: Scan) -> float:
        """In units of the scan's peak."""
        return float(scan.magnitude.numpy()[(scan.magnitude > TISSUE).numpy()].mean()) / self.snr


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
        signs = {
            "looked_masked": looks_masked(scan.magnitude),
            "looked_zero_filled": looks_zero_filled(scan.magnitude, scan.magnitude > TISSUE),
        }
        if any(signs.values()) and not self.warned:
            self.warned = True
            found = " and ".join(name.removeprefix("looked_").replace("_", "-") for name in signs if signs[name])
            log.warning("%s looks %s, which flatters a reconstructor. Each file records this.", data["name"], found)
        facts = {"signs": signs, "noise": scan.peak * self.receiver.noise(scan)}
        return for_each_output(data | facts, self._acquire, scan.magnitude.shape)

    def _acquire(self, data: Job, key: int | str) -> Acquisition | Path:
        scan, path = data["scan"], data["outputs"][key]
        encoding = self.receiver.encoding(scan)
        image = encoding.orient(torch.polar(scan.peak * scan.magnitude, self.sampler.phase(data, key)))
        coil_seed, noise_seed = (derive_seed(data["seed"], data["identity"], key, use) for use in ("coils", "noise"))
        record = {
            "synthetic": True,
            **self.sampler.provenance,
            "seed": data["seed"],
            "sample": key,
            "scan": data["identity"],
            "field_of_view_mm": encoding.field_of_view,
            "phase_encode": DIRECTIONS[encoding.axes[2]],
            "affine": encoding.affine.round(6).tolist(),
            "maps": self.receiver.kind,
            "snr": self.receiver.snr if data["noise"] else None,
            "noise_std": data["noise"],
            **data["signs"],
        }
        coils = self.receiver.coils(encoding, coil_seed)
        acquisition = Acquisition(image, encoding, coils, data["noise"], noise_seed, record)
        if path is None:
            return acquisition
        self.receiver.protect(path)
        with replacing(path) as partial:
            self.write(acquisition, partial)
        return path
