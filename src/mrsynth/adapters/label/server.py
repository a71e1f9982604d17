"""A MONAI Label server with some bundles. It runs in a small environment laid over this installation."""

import hashlib
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.metadata import distributions, version
from pathlib import Path
from typing import NoReturn

from ...common.errors import MrsynthError
from ...common.progress import log
from ...io.files import write_text
from ...runs.saved import SavedModel, weights_path
from ...runs.writing import rewritten, write_bundle

LABEL = ("monailabel==0.8.5", "pydicom-seg==0.4.1")
"""Their own requirements hold NumPy below 2 and gigabytes that are never imported, so requirements.txt stands in."""


def environment() -> Path:
    """The folder of this installation's server environment, which is installed if it is absent or out of date."""
    cache = Path(os.environ.get("MRSYNTH_LABEL_ENV") or Path.home() / ".cache/mrsynth/label").absolute()
    libraries = [*([site.getusersitepackages()] if site.ENABLE_USER_SITE else []), *site.getsitepackages()]
    folder = cache / hashlib.sha256(repr(libraries).encode()).hexdigest()[:12]
    pins = Path(__file__).with_name("requirements.txt")
    shared = sorted(f"{package.name} {package.version}" for package in distributions(path=libraries))
    stamp, wanted = folder / "installed.txt", "\n".join([sys.version, *LABEL, pins.read_text(), *shared])
    if not stamp.is_file() or stamp.read_text() != wanted:
        log.info("Installing MONAI Label in %s. It takes about 700 MB.", folder)
        _install_step(folder, sys.executable, "-m", "venv", "--clear", folder)
        # Our libraries come after the environment's own, so pip adds only what they lack.
        own = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        write_text(own / "mrsynth.pth", "".join(f"import site; site.addsitedir({path!a})\n" for path in libraries))
        pip = (folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts")
        _install_step(folder, *pip, "--requirement", pins, f"torch=={version('torch')}")
        _install_step(folder, *pip, "--no-deps", *LABEL)
        write_text(stamp, wanted)
    return folder


def _install_step(folder: Path, *command: str | Path) -> None:
    if subprocess.run(command).returncode:
        raise MrsynthError(f"MONAI Label could not be installed in {folder}. The lines above say why.")


def serve(studies: Path, app: Path, port: int, models: Sequence[SavedModel]) -> NoReturn:
    """Become the server. `app` keeps a copy of each model, which training from the server updates.

    Each copy is written anew with this installation's code, so the server runs nothing that came with a run.
    """
    app, named = app.absolute(), {model.root.resolve().name: model for model in models}
    for name, model in named.items():
        if "," in name:
            raise MrsynthError(f"MONAI Label cannot serve {model.root}, whose name has a comma. Rename it.")
        if weights_path(copy := app / "model" / name).exists():
            log.info("Serving the copy of %s that %s holds. Delete it to start from the original again.", name, app)
            model = SavedModel(model.bundle, copy)
        write_bundle(rewritten(model), copy)
    home = environment()
    if not (app / "main.py").exists():
        shutil.copyfile(home / "monailabel/sample-apps/monaibundle/main.py", app / "main.py")
    # Any source but the default makes it take local bundles without asking the model zoo.
    options = {"models": ",".join(named), "zoo_source": "ngc", "sam2": "false"}
    arguments = [f"--app={app}", f"--studies={studies.absolute()}", "--host=127.0.0.1", f"--port={port}"]
    arguments += [word for option in options.items() for word in ("--conf", *option)]
    python = str(home / "bin/python")
    os.chdir(app)
    os.execv(python, [python, "-m", "monailabel.main", "start_server", *arguments])
