"""What DICOM or BIDS says about how a scan was acquired."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from nibabel.spatialimages import SpatialImage

from ..common.errors import MrsynthError
from .dicom import find_series
from .names import VOLUME_SUFFIX, stem
from .opening import Source
from .parameters import ScanParameters, sequence_in

OTHER_PART = {"part-mag": "part-phase", "part-phase": "part-mag"}


def read_parameters(source: Source, part: str = "magnitude") -> ScanParameters:
    """Read them from DICOM or from sidecars. Failing those, a BIDS suffix such as MEGRE may name the sequence."""
    if isinstance(source, SpatialImage) and "parameters" in source.extra:
        return source.extra["parameters"]
    name = source.get_filename() if isinstance(source, SpatialImage) else source
    if not isinstance(name, str | PathLike):
        return ScanParameters()
    path = Path(name)
    if path.name.isdecimal() and path.parent.is_file():
        path = path.parent
    if not VOLUME_SUFFIX.search(path.name) and (series := find_series(path, part)):
        return series.parameters
    found = ScanParameters()
    for sidecar in _sidecars(path):
        try:
            content: Any = json.loads(sidecar.read_bytes())
            found = found.completed(ScanParameters.of_sidecar(content))
        except (ValueError, TypeError, AttributeError) as error:
            raise MrsynthError(f"{sidecar} is not a BIDS sidecar with EchoTime in seconds ({error}).") from error
    is_bids = stem(path).startswith("sub-")
    return found.completed(ScanParameters(sequence_in(stem(path).rpartition("_")[2]) if is_bids else None))


def _sidecars(path: Path) -> list[Path]:
    """The scan's own, that of its other part, and those that it inherits within a BIDS data set, nearest first."""
    words = stem(path).split("_")
    names = dict.fromkeys("_".join(name) for name in (words, [OTHER_PART.get(word, word) for word in words]))
    found = [path.with_name(f"{name}.json") for name in names]
    if words[0].startswith("sub-"):
        folders = list(path.absolute().parents[:4])
        depth = next((n for n, folder in enumerate(folders) if (folder / "dataset_description.json").is_file()), 0)
        for folder in folders[: depth + 1]:
            entities = {sidecar: sidecar.stem.split("_") for sidecar in sorted(folder.glob("*.json"))}
            shared = [sidecar for sidecar, own in entities.items() if own[-1] == words[-1] and set(own) < set(words)]
            found += sorted(shared, key=lambda sidecar: -len(entities[sidecar]))
    return [sidecar for sidecar in found if sidecar.is_file()]
