"""Writing fastMRI and ISMRMRD files, which share HDF5 and one XML header."""

import json
import math
from importlib.resources import files
from pathlib import Path

import h5py
import jinja2
import nibabel as nib
import numpy as np
from torch import Tensor

from ..imaging.physics import GYROMAGNETIC_RATIO
from ..io.axes import FLIP_LPS
from .acquisition import Acquisition
from .fourier import centred
from .hdf5_output import new_hdf5
from .ismrmrd_file import flag_bits, ismrmrd_package

NOISE_SAMPLES = 8192
"""A noise scan has at least so many samples of each coil, which give the correlations to about 0.01."""
DWELL_TIME = 5.0
"""This is a nominal time in microseconds. Prewhitening needs it to be the same in the noise scan as in the image."""


def header(acquisition: Acquisition) -> bytes:
    template = jinja2.Template(files(__package__).joinpath("header.xml").read_text(encoding="utf-8"), autoescape=True)
    slices, coils, readout, lines = acquisition.shape
    view, record = acquisition.encoding.field_of_view, acquisition.record
    matrix = acquisition.encoding.shape[1:]
    spaces = {
        "encodedSpace": ((readout, lines), [view[0] * readout / matrix[0], *view[1:]]),
        "reconSpace": (matrix, view),
    }
    limits = {
        "kspace_encoding_step_1": (acquisition.frame.acquired_lines(lines), lines // 2),
        "kspace_encoding_step_2": (1, 0),
        "slice": (slices, slices // 2),
    }
    frequency = round(1e6 * GYROMAGNETIC_RATIO * (record.get("field_strength_t") or 3))
    content = {"spaces": spaces, "limits": limits, "coils": coils, "frequency": frequency}
    return template.render(content, record=record, record_text=json.dumps(record)).encode()


def write_fastmri(acquisition: Acquisition, path: Path) -> None:
    """Write fastMRI's multi-coil layout, with `maps`, `noise_covariance` and the attribute `mrsynth` besides."""
    with new_hdf5(path) as (file, disk):
        file["ismrmrd_header"] = header(acquisition)
        kspace, maps = (file.create_dataset(name, acquisition.shape, np.complex64) for name in ("kspace", "maps"))
        target = np.empty(acquisition.encoding.shape, np.float32)
        for index, made in enumerate(acquisition.slices()):
            kspace[index], maps[index], target[index] = (values.numpy() for values in made)
            disk.check()
        file["noise_covariance"] = acquisition.noise_covariance.numpy()
        file["reconstruction_rss"] = target
        file.attrs.update(
            max=float(target.max()),
            norm=float(np.linalg.norm(target)),
            acquisition="SYNTHETIC",
            patient_id=acquisition.record["scan"],
            mrsynth=json.dumps(acquisition.record),
        )


def write_ismrmrd(acquisition: Acquisition, path: Path) -> None:
    """A noise scan, one acquisition for each line, and each slice's maps as one of the arrays `csm` (coil, y, x)."""
    ismrmrd = ismrmrd_package()
    slices, coils, readout, lines = acquisition.shape
    lines, matrix = acquisition.frame.acquired_lines(lines), acquisition.encoding.shape[1:]
    noise_lines = math.ceil(NOISE_SAMPLES / readout) if acquisition.noise else 0
    with new_hdf5(path) as (file, disk):
        file.create_dataset("dataset/xml", data=[header(acquisition)], dtype=h5py.special_dtype(vlen=bytes))
        count = noise_lines + slices * lines
        data = file.create_dataset("dataset/data", (count,), ismrmrd.hdf5.acquisition_dtype, maxshape=(None,))
        maps_type = ismrmrd.hdf5.get_hdf5type(ismrmrd.DATATYPE_CXFLOAT)
        maps = file.create_dataset("dataset/csm", (slices, coils, *matrix[::-1]), maps_type)
        if noise_lines:
            block = _block(acquisition.noise_scan((readout, noise_lines)), 0)
            block["head"]["flags"] = flag_bits(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
            data[:noise_lines] = block
        # A slice goes in one write: the package's own append takes a millisecond a line.
        for index, made in enumerate(acquisition.slices()):
            start = noise_lines + index * lines
            block = _block(made.kspace[..., :lines], start)
            _place_lines(block["head"], acquisition, index)
            data[start : start + lines] = block
            maps[index] = centred(made.maps, matrix).mT.contiguous().numpy().view(maps.dtype)
            disk.check()


def _block(kspace: Tensor, start: int) -> np.ndarray:
    """One acquisition for each line of (coil, readout, line), numbered from `start`."""
    coils, readout, lines = kspace.shape
    block = np.zeros(lines, ismrmrd_package().hdf5.acquisition_dtype)
    samples = kspace.permute(2, 0, 1).contiguous().numpy().view(np.float32).reshape(lines, -1)
    for line in range(lines):
        block["traj"][line], block["data"][line] = np.empty(0, np.float32), samples[line]
    head = block["head"]
    head["version"], head["scan_counter"], head["sample_time_us"] = 1, start + np.arange(lines), DWELL_TIME
    head["number_of_samples"], head["center_sample"] = readout, readout // 2
    head["available_channels"] = head["active_channels"] = coils
    head["channel_mask"] = np.frombuffer((2**coils - 1).to_bytes(128, "little"), "<u8")
    return block


def _place_lines(head: np.ndarray, acquisition: Acquisition, index: int) -> None:
    ismrmrd = ismrmrd_package()
    slices, readout, lines = acquisition.encoding.shape
    affine = FLIP_LPS @ acquisition.encoding.affine
    head["idx"]["kspace_encode_step_1"], head["idx"]["slice"] = np.arange(len(head)), index
    head["position"] = nib.affines.apply_affine(affine, [index, readout // 2, lines // 2])
    head["slice_dir"], head["read_dir"], head["phase_dir"] = (affine[:3, :3] / acquisition.encoding.spacing).T
    first = [ismrmrd.ACQ_FIRST_IN_ENCODE_STEP1, ismrmrd.ACQ_FIRST_IN_SLICE]
    last = [ismrmrd.ACQ_LAST_IN_ENCODE_STEP1, ismrmrd.ACQ_LAST_IN_SLICE]
    if index == slices - 1:
        last += [ismrmrd.ACQ_LAST_IN_REPETITION, ismrmrd.ACQ_LAST_IN_MEASUREMENT]
    for line, flags in ((0, first), (-1, last)):
        head["flags"][line] |= flag_bits(*flags)
