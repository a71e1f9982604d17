"""A bundle as a zip that `python -m monai.bundle download` takes."""

import hashlib
import json
import re
import zipfile
from pathlib import Path

from ..common.errors import MrsynthError
from ..io.files import json_bytes, refuse_existing, replacing, write_text
from .carried_code import package_modules
from .migration import FORMAT_VERSION
from .saved import SavedModel
from .writing import METADATA, WEIGHTS, Files, rewritten, stored_files


def pack(model: SavedModel, out: Path, name: str | None, version: str | None, overwrite: bool) -> Path:
    """Write NAME_vVERSION.zip and its checksum. The same bundle always gives the same bytes."""
    files, name = _files(model), name or model.root.resolve().name
    metadata = json.loads(files[METADATA])
    if version is not None:
        metadata |= {"version": version, "changelog": {version: "Packed by its maker."} | metadata["changelog"]}
        files[METADATA] = json_bytes(metadata)
    if not re.fullmatch(r"\d+\.\d+\.\d+", metadata["version"]):
        raise MrsynthError(f"The version {metadata['version']!r} is not three numbers, as 1.0.0 is.")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise MrsynthError(f"{name!r} cannot name a download. Give --name, with letters, digits, - and _ alone.")
    archive = out / f"{name}_v{metadata['version']}.zip"
    refuse_existing([archive], overwrite)
    with replacing(archive) as partial:
        with zipfile.ZipFile(partial, "w") as packed:
            for path, content in sorted(files.items()):
                packed.writestr(zipfile.ZipInfo(f"{name}/{path.as_posix()}"), content, zipfile.ZIP_DEFLATED)
        checksum = hashlib.sha256(partial.read_bytes()).hexdigest()
        write_text(partial.with_name(f"{archive.name}.sha256"), f"{checksum}  {archive.name}\n")
    return archive


def _files(model: SavedModel) -> Files:
    """A run of today's format goes as it is, with any edits of its maker's. Any other gets this release's code."""
    modules = package_modules(model.root)
    if model.format_version < FORMAT_VERSION or not modules or not (model.root / WEIGHTS).is_file():
        return rewritten(model)
    files = stored_files(model.root, "configs", "docs", "models", "scripts")
    return files | {Path(module.name): module.read_bytes() for module in modules}
