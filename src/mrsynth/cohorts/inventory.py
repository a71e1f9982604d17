"""Everything in a data folder that may be a scan."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..common.errors import MrsynthError
from ..io.dicom import Series, series_in, with_parts_refused
from ..io.dicom_headers import is_dicom
from ..io.files import walk
from ..io.names import LABELS, VOLUME_SUFFIX, split_name, stem
from ..io.volumes import is_synthetic
from ..kspace.opening import is_raw

NO_SCAN = re.compile(
    r"(^|/)(func|dwi|perf)/sub-[^/]*$|/sub-[^/]*(_part-(real|imag)_|_(phasediff|phase[12]|fieldmap|epi)\.)[^/]*$|-DTI-\d+\."
)
"""What BIDS holds besides the magnitude and phase of anatomy, and IXI's diffusion images."""


@dataclass(frozen=True)
class Inventory:
    """mrsynth's own outputs are left out. `raw` is k-space, and `unreadable` says what is wrong with DICOM folders."""

    root: Path
    volumes: list[Path] = field(default_factory=list)
    labels: list[Path] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    raw: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)

    @classmethod
    def of(cls, data: str | Path | None) -> Self:
        if data is None:
            raise MrsynthError("No input was given. Pass --dataset_dir with a folder of subjects.")
        if not Path(str(data)).is_dir():
            raise MrsynthError(f"{data} is not a folder. Give a folder of subjects, or a JSON or CSV datalist.")
        found = cls(Path(str(data)))
        for folder, files in walk(found.root):
            for path in files:
                if NO_SCAN.search(path.as_posix()) or (path.suffix == ".hdr" and not path.with_suffix(".img").exists()):
                    continue
                if is_raw(path):
                    found.raw.append(path)
                elif VOLUME_SUFFIX.search(path.name) and split_name(stem(path))[1] in LABELS:
                    found.labels.append(path)
                elif VOLUME_SUFFIX.search(path.name) and not is_synthetic(path):
                    found.volumes.append(path)
            if any(map(is_dicom, files)):
                try:
                    found.series.extend(series for series in series_in(folder) if series.is_scan)
                except MrsynthError as error:
                    found.unreadable[folder] = str(error)
        found.series[:] = with_parts_refused(found.series)
        return found
