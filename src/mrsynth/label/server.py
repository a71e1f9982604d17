"""A MONAI Label server with both bundles. It pins old libraries, so it gets an environment of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import requires
from importlib.resources import files
from pathlib import Path
from typing import NoReturn

from ..errors import MrsynthError
from ..files import replacing, write_text
from ..progress import log
from ..shipped import BUNDLES, shipped_bundle

LABEL = "monailabel==0.8.5"
PACKAGES = ("mrsynth", *BUNDLES.values())


def environment() -> Path:
    """The folder of the server's environment, which is installed if it is absent or out of date."""
    folder = Path(os.environ.get("MRSYNTH_LABEL_ENV") or Path.home() / ".cache/mrsynth/label").absolute()
    pins = Path(__file__).with_name("requirements.txt")
    ours = [need for need in requires("mrsynth") or [] if "extra ==" not in need]
    stamp, wanted = folder / "installed.txt", "\n".join([LABEL, pins.read_text(), *ours])
    if not stamp.is_file() or stamp.read_text() != wanted:
        log.info("Installing MONAI Label in %s. This happens once, and takes minutes and 7 GB.", folder)
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet"]
        for command in ([sys.executable, "-m", "venv", folder], [*pip, "-r", pins, *ours], [*pip, "--no-deps", LABEL]):
            if subprocess.run(list(map(str, command))).returncode:
                raise MrsynthError(f"MONAI Label could not be installed in {folder}. pip says why above.")
        write_text(stamp, wanted)
    return folder


def serve(studies: Path, app: Path, port: int, models: Sequence[Path]) -> NoReturn:
    """Become the server. `app` keeps a copy of each bundle, which training from the server updates."""
    from ..packing import bundle_files

    app, named = app.absolute(), {bundle.resolve().name: bundle for bundle in (*map(shipped_bundle, BUNDLES), *models)}
    for name, bundle in named.items():
        if "," in name:
            raise MrsynthError(f"MONAI Label cannot serve {bundle}, whose name has a comma. Rename it.")
        if (app / "model" / name).exists():
            log.info("Serving the copy of %s that %s holds. Delete it to start from the original again.", name, app)
            continue
        with replacing(app / "model" / name) as copy:
            for path in bundle_files(bundle):
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(bundle / path, copy / path)
    home = environment()
    if not (app / "main.py").exists():
        shutil.copyfile(home / "monailabel/sample-apps/monaibundle/main.py", app / "main.py")
    # The server runs this very installation of mrsynth, on its own libraries.
    (app / "packages").mkdir(exist_ok=True)
    for package in PACKAGES:
        (app / "packages" / package).unlink(missing_ok=True)
        (app / "packages" / package).symlink_to(str(files(package)))
    # Any source but the default makes it take local bundles without asking the model zoo.
    options = {"models": ",".join(named), "zoo_source": "ngc", "sam2": "false"}
    arguments = [f"--app={app}", f"--studies={studies.absolute()}", "--host=127.0.0.1", f"--port={port}"]
    arguments += [word for option in options.items() for word in ("--conf", *option)]
    python, variables = str(home / "bin/python"), os.environ | {"PYTHONPATH": str(app / "packages")}
    os.chdir(app)
    os.execve(python, [python, "-m", "monailabel.main", "start_server", *arguments], variables)
