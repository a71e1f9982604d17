"""Training under MONAI Label, which gives images with their labels, and expects the served weights to improve."""

import inspect
import shutil
from datetime import datetime
from pathlib import Path
from typing import Any

from ..configs import calling_workflow, literal, override, read_config
from ..errors import MrsynthError
from ..files import replacing, write_json
from ..names import stem
from ..progress import log
from .requests import volumes_of

LISTS = {"training": "train#dataset#data", "validation": "validate#dataset#data"}


def adopt_request(bundle_root: str, sources: str = "", target: str = "") -> None:
    """Turn MONAI Label's overrides into a datalist, and into a fine-tuning of the served bundle.

    `sources` and `target` are what its images and labels show, unless the request says.
    """
    parser, root = calling_workflow().parser, Path(str(bundle_root))
    given = parser[LISTS["training"]]
    if not isinstance(given, list) or not all(isinstance(item, dict) for item in given):
        return
    if (request := _calling_request()) is None:
        raise MrsynthError('Give a datalist\'s file as dataset_dir. From MONAI Label, send "multi_gpu": false.')
    options = {"sources": sources, "target": target, "epoch_steps": 100} | request
    if not options["sources"] or not options["target"]:
        raise MrsynthError(
            'Say what the images and their labels show, as in {"sources": "t1ce,flair", "target": "t2"}.'
        )
    lists: dict[str, Any] = {
        split: parser[key] if isinstance(parser[key], list) else [] for split, key in LISTS.items()
    }
    run = root / "runs" / f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    datalist = run.with_suffix(".json")
    write_json(datalist, {split: [_entry(pair, options) for pair in pairs] for split, pairs in lists.items()})
    original = read_config(root, "train.json")
    override(
        read_config(root, "label_train.json")
        | {f"{part}#dataset#data": original[part]["dataset"]["data"] for part in ("train", "validate")}
        | {"train#handlers": original["train"]["handlers"], "minutes": None}
        | {"training": [*original["training"], "$label.publish(@output_dir, @bundle_root)"]}
        | literal(
            {"dataset_dir": datalist, "output_dir": run, "pretrained": root, "epoch_steps": options["epoch_steps"]}
        )
    )


def publish(run: str, bundle_root: str) -> None:
    """Serve a finished run. What it replaces is kept inside it."""
    for name in ("models", "configs/inference.json", "configs/metadata.json"):
        for path in Path(run, name).iterdir() if name == "models" else [Path(run, name)]:
            served, kept = (Path(folder, path.relative_to(run)) for folder in (bundle_root, Path(run, "replaced")))
            kept.parent.mkdir(parents=True, exist_ok=True)
            if served.exists():
                shutil.copyfile(served, kept)
            with replacing(served) as partial:
                shutil.copyfile(path, partial)
    log.info("The server now uses these weights. The earlier ones are in %s", Path(run, "replaced"))


def _calling_request() -> dict[str, Any] | None:
    """MONAI Label hands a bundle only the options that it declares, and then fails on any request that lacks one."""
    frames = (record.frame for record in inspect.stack(0) if record.function == "run_single_gpu")
    return next((frame.f_locals["request"] for frame in frames), None)


def _entry(pair: dict[str, str], options: dict[str, Any]) -> dict[str, str]:
    names, image = options["sources"].split(","), Path(pair["image"])
    scans = zip(names, map(str, volumes_of(image, len(names))), strict=True)
    return {"subject": stem(image), **dict(scans), options["target"]: pair["label"]}
