"""Writing fastMRI and ISMRMRD files, which share HDF5 and one XML header."""

import json
from importlib.resources import files
from pathlib import Path

import h5py
import jinja2
import nibabel as nib
import numpy as np

from .acquisition import Acquisition
from .fourier import ifft2c, rss

RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])


def header(acquisition: Acquisition) -> bytes:
    template = jinja2.Template(files(__package__).joinpath("header.xml").read_text(encoding="utf-8"), autoescape=True)
    sizes = dict(zip(("slices", "coils", "readout", "lines"), acquisition.shape, strict=True))
    return template.render(
        sizes, fov=acquisition.encoding.field_of_view, record=json.dumps(acquisition.record)
    ).encode()


def write_fastmri(acquisition: Acquisition, path: Path) -> None:
    """As fastMRI's multi-coil training files, with `maps` and the attribute `mrsynth` besides."""
    with h5py.File(path, "w") as file:
        file["ismrmrd_header"] = header(acquisition)
        kspace, maps = (file.create_dataset(name, acquisition.shape, np.complex64) for name in ("kspace", "maps"))
        target = np.empty(acquisition.encoding.shape, np.float32)
        for index, (slice_kspace, slice_maps) in enumerate(acquisition.slices()):
            kspace[index], maps[index] = slice_kspace.numpy(), slice_maps.numpy()
            target[index] = rss(ifft2c(slice_kspace)).numpy()
        file["reconstruction_rss"] = target
        file.attrs.update(
            max=float(target.max()),
            norm=float(np.linalg.norm(target)),
            acquisition="SYNTHETIC",
            patient_id=acquisition.record["scan"],
            mrsynth=json.dumps(acquisition.record),
        )


def write_ismrmrd(acquisition: Acquisition, path: Path) -> None:
    """One acquisition for each line, and each slice's maps as one of the arrays `csm`."""
    from ismrmrd import DATATYPE_CXFLOAT
    from ismrmrd.hdf5 import acquisition_dtype, get_hdf5type

    slices, _, _, lines = acquisition.shape
    with h5py.File(path, "w") as file:
        file.create_dataset("dataset/xml", data=[header(acquisition)], dtype=h5py.special_dtype(vlen=bytes))
        data = file.create_dataset("dataset/data", (slices * lines,), acquisition_dtype, maxshape=(None,))
        maps = file.create_dataset("dataset/csm", acquisition.shape, get_hdf5type(DATATYPE_CXFLOAT))
        # A slice goes in one write: the package's own append takes a millisecond a line.
        for index, (slice_kspace, slice_maps) in enumerate(acquisition.slices()):
            block = np.zeros(lines, acquisition_dtype)
            _describe_lines(block["head"], acquisition, index)
            samples = slice_kspace.permute(2, 0, 1).contiguous().numpy().view(np.float32).reshape(lines, -1)
            for line in range(lines):
                block["traj"][line], block["data"][line] = np.empty(0, np.float32), samples[line]
            data[index * lines : (index + 1) * lines] = block
            maps[index] = slice_maps.contiguous().numpy().view(maps.dtype)


def _describe_lines(head: np.ndarray, acquisition: Acquisition, index: int) -> None:
    import ismrmrd

    slices, coils, readout, lines = acquisition.shape
    affine = RAS_TO_LPS @ acquisition.encoding.affine
    head["version"] = 1
    head["scan_counter"] = index * lines + np.arange(lines)
    head["number_of_samples"], head["center_sample"] = readout, readout // 2
    head["available_channels"] = head["active_channels"] = coils
    head["channel_mask"] = np.frombuffer((2**coils - 1).to_bytes(128, "little"), "<u8")
    head["idx"]["kspace_encode_step_1"], head["idx"]["slice"] = np.arange(lines), index
    head["position"] = nib.affines.apply_affine(affine, [index, readout // 2, lines // 2])
    head["slice_dir"], head["read_dir"], head["phase_dir"] = (affine[:3, :3] / acquisition.encoding.spacing).T
    first = [ismrmrd.ACQ_FIRST_IN_ENCODE_STEP1, ismrmrd.ACQ_FIRST_IN_SLICE]
    last = [ismrmrd.ACQ_LAST_IN_ENCODE_STEP1, ismrmrd.ACQ_LAST_IN_SLICE]
    if index == slices - 1:
        last += [ismrmrd.ACQ_LAST_IN_REPETITION, ismrmrd.ACQ_LAST_IN_MEASUREMENT]
    for line, flags in ((0, first), (-1, last)):
        head["flags"][line] |= np.uint64(sum(1 << (flag - 1) for flag in flags))
