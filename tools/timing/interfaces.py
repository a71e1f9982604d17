"""What a feature costs through each interface. Every command gets a new process and an empty folder."""

import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import nibabel as nib
import requests

from mrsynth import MrsynthError
from mrsynth.api.shipped import BUNDLES

from .features import Request

MRSYNTH = Path(sys.executable).with_name("mrsynth")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} ({self.gigabytes:.1f})"


def process(*command: object) -> Cost:
    return Cost(*_last_numbers(command)[-2:])


def command_line(arguments: Sequence[object]) -> Cost:
    return process(MRSYNTH, *arguments)


def bundle_config(arguments: Sequence[object]) -> Cost:
    return process(sys.executable, "-m", "monai.bundle", "run", *arguments)


def python(statement: str) -> Cost:
    """A first call, in a program that has imported MONAI already."""
    program = f"import time, monai.bundle, mrsynth\nstart = time.perf_counter()\n{statement}\n"
    seconds, _, gigabytes = _last_numbers([sys.executable, "-c", program + "print(time.perf_counter() - start)"])
    return Cost(seconds, gigabytes)


def _last_numbers(command: Sequence[object]) -> list[Any]:
    with TemporaryDirectory() as folder:
        launch = [sys.executable, str(Path(__file__).with_name("peak.py")), *map(str, command)]
        done = subprocess.run(launch, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise MrsynthError(f"{command} failed:\n{done.stderr}")
    return [float(word) for word in done.stdout.split()[-3:] if re.fullmatch(r"[\d.e-]+\d", word)]


class LabelServer:
    """A running server. Its peak memory is reset before each request."""

    def __init__(self, pid: int, port: int, folder: Path) -> None:
        self.status, self.port, self.folder = Path(f"/proc/{pid}/status"), port, folder
        self.session = requests.Session()
        self.session.trust_env = False  # no proxy

    def call(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self.session.request(method, f"http://127.0.0.1:{self.port}/{path}", **options)
        response.raise_for_status()
        return response

    def cost(self, request: Request) -> Cost:
        uploads, bundle = [self._upload(scans) for scans in request.images], BUNDLES[request.kind]
        if request.action == "train":
            self._store(uploads, request.labels)
        self.status.with_name("clear_refs").write_text("5")
        start = time.perf_counter()
        if request.action == "train":
            self.call("POST", f"train/{bundle}?run_sync=true", json=request.options)
        else:
            form = {"params": json.dumps(request.options)}
            self.call("POST", f"infer/{bundle}?output=image", data=form, files={"file": uploads[0]})
        seconds, (peak,) = time.perf_counter() - start, re.findall(r"VmHWM:\s*(\d+)", self.status.read_text())
        return Cost(seconds, int(peak) * 1024 / 1e9)

    def _upload(self, scans: Sequence[Path]) -> tuple[str, bytes]:
        path = scans[0]
        if len(scans) > 1:
            nib.save(nib.concat_images(scans), path := self.folder / "stacked.nii.gz")
        return path.name, path.read_bytes()

    def _store(self, images: Sequence[tuple[str, bytes]], labels: Sequence[Path]) -> None:
        for name in self.call("GET", "datastore/?output=all").json()["objects"]:
            self.call("DELETE", "datastore/", params={"id": name})
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            name = {"image": f"subject{number}"}
            self.call("PUT", "datastore/", params=name, files={"file": image})
            self.call("PUT", "datastore/label", params=name, files={"label": self._upload([label])})


@contextmanager
def label_server() -> Iterator[LabelServer]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen([MRSYNTH, "serve", f"--port={port}"], cwd=folder, **quiet) as running,
    ):
        server = LabelServer(running.pid, port, Path(folder))
        try:
            while running.poll() is None:
                with suppress(requests.ConnectionError):
                    server.call("GET", "info/")
                    break
                time.sleep(0.5)
            else:
                raise MrsynthError("MONAI Label did not start. mrsynth serve says why.")
            yield server
        finally:
            running.kill()
