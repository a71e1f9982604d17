"""A bundle as a zip that `python -m monai.bundle download` takes."""

import hashlib
import json
import re
import zipfile
from dataclasses import asdict
from pathlib import Path

from . import records
from .configs import read_config
from .errors import MrsynthError
from .files import refuse_existing, replacing, write_text
from .weights import read_tensors, weights_path

METADATA = Path("configs/metadata.json")


def bundle_files(root: Path) -> list[Path]:
    """What makes up a finished bundle, relative to it. Logs and checkpoints are not part of it."""
    read_config(root, METADATA.name)
    read_tensors(weights_path(root))
    paths = [root / "LICENSE", *(path for name in ("configs", "docs", "models") for path in (root / name).glob("*"))]
    return sorted(path.relative_to(root) for path in paths if path.is_file() and not path.name.startswith("."))


def pack(root: Path, out: Path, name: str | None, version: str | None, overwrite: bool) -> Path:
    """Write NAME_vVERSION.zip and its checksum. The same bundle always gives the same bytes."""
    contents = {path: (root / path).read_bytes() for path in bundle_files(root)}
    if Path(records.FILE) in contents:
        contents[Path(records.FILE)] = json.dumps(asdict(records.TrainingRecord.read(root)), indent=2).encode()
    metadata, name = json.loads(contents[METADATA]), name or root.resolve().name
    if version is not None:
        metadata |= {"version": version, "changelog": {version: "Packed by its maker."} | metadata["changelog"]}
        contents[METADATA] = json.dumps(metadata, indent=2).encode()
    if not re.fullmatch(r"\d+\.\d+\.\d+", metadata["version"]):
        raise MrsynthError(f"The version {metadata['version']!r} is not three numbers, as 1.0.0 is.")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise MrsynthError(f"{name!r} cannot name a download. Give --name, with letters, digits, - and _ alone.")
    archive = out / f"{name}_v{metadata['version']}.zip"
    refuse_existing([archive], overwrite)
    with replacing(archive) as partial:
        with zipfile.ZipFile(partial, "w") as packed:
            for path, content in contents.items():
                packed.writestr(zipfile.ZipInfo(f"{name}/{path.as_posix()}"), content, zipfile.ZIP_DEFLATED)
        checksum = hashlib.sha256(partial.read_bytes()).hexdigest()
        write_text(partial.with_name(f"{archive.name}.sha256"), f"{checksum}  {archive.name}\n")
    return archive
