"""From a job's phases to files of multi-coil k-space."""

from pathlib import Path

import torch
from torch import Tensor

from mrsynth.cohorts.splits import split_of
from mrsynth.common.progress import log
from mrsynth.common.seeds import derive_seed
from mrsynth.imaging.physics import TISSUE
from mrsynth.io.files import replacing
from mrsynth.kspace.acquisition import Acquisition
from mrsynth.kspace.bart import write_bart
from mrsynth.kspace.encoding import DIRECTIONS, Encoding
from mrsynth.kspace.hdf5 import write_fastmri, write_ismrmrd
from mrsynth.kspace.opening import open_raw
from mrsynth.kspace.processing import looks_masked, looks_zero_filled
from mrsynth.kspace.receiver import NoiseBudget, Receiver

from ..model import PhaseModel
from ..settings import KspaceSettings
from .pipeline import Context, PhasePipeline
from .planning import Sample

FORMATS = {"fastmri": (".h5", write_fastmri), "ismrmrd": (".mrd", write_ismrmrd), "bart": (".cfl", write_bart)}


class KspacePipeline(PhasePipeline):
    """Turns each phase into an acquisition, and saves it if it has a path."""

    def __init__(self, model: PhaseModel, settings: KspaceSettings) -> None:
        super().__init__(model, settings)
        self.receiver, self.has_warned = Receiver(settings), False
        self.suffix, self.write = FORMATS[settings.format]

    def file_name(self, name: Path, sample: Sample) -> str:
        """fastMRI's reader opens every entry of a folder, so the only subfolders are the splits."""
        *folders, scan = name.parts
        split = folders.pop(0) if folders and split_of(folders[0]) else ""
        flat = "_".join([*(folder for folder in folders if not scan.startswith(folder)), scan])
        return str(Path(split, f"{flat}_kspace-{sample}{self.suffix}"))

    def record_of(self, output: Path) -> str:
        return repr(open_raw(output).description.record)

    def restore(self, predicted: Tensor, context: Context) -> list[Acquisition | Path]:
        scan = context.scan
        encoding = Encoding.of(scan.slicing, self.receiver.phase_encode)
        budget = self.receiver.budget(scan.magnitude, encoding, scan.input_noise, scan.slicing.grid.name)
        signs, signal = self._signs_of_processing(context), budget.counted.signal(scan.magnitude) * scan.peak

        def acquire(sample: Sample) -> Acquisition | Path:
            phase = self.phase(sample, predicted, context, noisy=not self.receiver.counts_input_noise)
            image = encoding.orient(torch.polar(signal, phase))
            acquisition = self._acquisition(sample, context, image, encoding, budget, signs)
            if (path := context.job.outputs[sample]) is None:
                return acquisition
            self.receiver.protect(path)
            with replacing(path) as partial:
                self.write(acquisition, partial)
            return path

        return context.job.make_outputs(acquire, scan.magnitude.shape)

    def _signs_of_processing(self, context: Context) -> dict[str, bool]:
        magnitude = context.scan.magnitude
        signs = {
            "looked_masked": looks_masked(magnitude),
            "looked_zero_filled": looks_zero_filled(magnitude, magnitude > TISSUE),
        }
        if any(signs.values()) and not self.has_warned:
            self.has_warned = True
            found = " and ".join(name.removeprefix("looked_").replace("_", "-") for name in signs if signs[name])
            message = "%s looks %s, which flatters a reconstructor. Each file records this."
            log.warning(message, context.job.name, found)
        return signs

    def _acquisition(
        self,
        sample: Sample,
        context: Context,
        image: Tensor,
        own: Encoding,
        budget: NoiseBudget,
        signs: dict[str, bool],
    ) -> Acquisition:
        """`image` is complex, and lies on the scan's `own` grid."""
        frame, draw = self.receiver.frame, (self.settings.seed, context.identity, sample)
        encoding = frame.encoding(own)
        setup = self.receiver.setup(encoding, budget, derive_seed(*draw, "coils"), context.scan.peak)
        record = {
            "synthetic": True,
            **self.record(sample, context),
            "scan": context.identity,
            "matrix": list(map(int, encoding.shape[1:])),
            "field_of_view_mm": encoding.field_of_view,
            "phase_encode": DIRECTIONS[encoding.axes[2]],
            "affine": encoding.affine.round(6).tolist(),
            "readout_oversampling": frame.readout_oversampling,
            "partial_fourier": frame.partial_fourier,
            **setup.record,
            **signs,
        }
        noise_seed = derive_seed(*draw, "noise")
        return Acquisition(frame.placed(image), encoding, frame, setup.coils, setup.noise, noise_seed, record)
