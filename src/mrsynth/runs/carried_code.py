"""The copy of the code that a run or a packed bundle carries, so that MONAI runs it without mrsynth.

The bundle's `scripts` are copied with this library inside them, and import it from there. A one-line module beside them
makes the bundle's folder a package, whatever the folder is called. The module's name is made from the code and the
weights, so that several bundles and an installed mrsynth can share a process.
"""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .bundle import Bundle

LIBRARY, LIBRARY_PACKAGE = Path(__file__).parents[1], __name__.rsplit(".", 2)[0]
CARRIED_LIBRARY = Path("scripts/mrsynth")
LEFT_OUT = ("api", "cli", "__init__.py")
"""These parts of the library serve its own commands."""
PACKAGE_MODULE = b"__path__ = [__file__.removesuffix(__name__ + '.py')]  # The folder of this file is the package.\n"

# MONAI puts a bundle on sys.path only to run it: not to load it, to read its properties or to export it. It tells a
# config nothing of its own folder, and no code of ours can be imported yet, so these expressions ask their callers.
FOLDER_OF_WORKFLOW = (
    "$sys.path.extend(os.path.abspath(call.frame.f_locals['self'].config_root_path / '..') "
    "for call in inspect.stack(0) if call.function == 'initialize' and 'monai' in call.filename)"
)
FOLDER_OF_EXPORT = (
    "$sys.path.extend(os.path.abspath(call.frame.f_locals['meta_file'] + '/../..') for call in inspect.stack(0) "
    "if call.function in ('ckpt_export', 'onnx_export', 'verify_net_in_out') and call.frame.f_locals['meta_file'])"
)


def code_files(bundle: Bundle) -> dict[Path, bytes]:
    """The running code, by its place in a run."""
    files = {CARRIED_LIBRARY / "__init__.py": b""}
    for path, content in files_below(LIBRARY).items():
        if path.parts[0] not in LEFT_OUT:
            files[CARRIED_LIBRARY / path] = content
    for path, content in files_below(bundle.root / "scripts").items():
        nearby = b"from " + b"." * len(path.parts) + b"mrsynth."
        files.setdefault("scripts" / path, re.sub(rb"\bfrom mrsynth\.", nearby, content))
    return files


def package_name(bundle: Bundle, files: Mapping[Path, bytes]) -> str:
    digest = hashlib.sha256(b"".join(files[path] for path in sorted(files)))
    return f"{bundle.name}_{digest.hexdigest()[:8]}"


def package_modules(root: Path) -> list[Path]:
    return [path for path in root.glob("*_????????.py") if path.read_bytes() == PACKAGE_MODULE]


def standing_alone(config: dict[str, Any], bundle: Bundle, package: str) -> dict[str, Any]:
    """The config, with every class of ours taken from the carried code."""
    names = {f"{LIBRARY_PACKAGE}.": f"{package}.scripts.mrsynth.", f"{bundle.package}.": f"{package}.scripts."}

    def renamed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: renamed(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [renamed(key, item) for item in value]
        ours = (name for name in names if key.endswith("_target_") and value.startswith(name))
        return next((names[name] + value.removeprefix(name) for name in ours), value)

    config = renamed("", config)
    if "initialize" in config:
        config |= {"imports": ["$import inspect", "$import os", "$import sys"], "initialize": [FOLDER_OF_WORKFLOW]}
        config["network_def"]["_requires_"] = FOLDER_OF_EXPORT
    return config


def files_below(folder: Path) -> dict[Path, bytes]:
    """Each file's content by its relative path, without bytecode and hidden files."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    kept = (path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts))
    return {path: (folder / path).read_bytes() for path in kept}
