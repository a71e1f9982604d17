"""Each feature as a user asks for it through each interface that offers it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mrsynth.api.shipped import shipped_bundle

from .inputs import SOURCES, SUBJECTS, TARGET, Inputs

STEPS = 20
ROLES = {"sources": ",".join(SOURCES), "target": TARGET}


@dataclass(frozen=True)
class Request:
    """For MONAI Label. Inference sends the first of `images`; training stores each with its label first."""

    action: str
    kind: str
    images: Sequence[Sequence[Path]]
    labels: Sequence[Path] = ()
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Feature:
    """`python` is a statement, and the other two are arguments. Each writes to `out` in its working folder."""

    python: str
    command: Sequence[object] | None = None
    config: Sequence[object] | None = None
    label: Request | None = None


def features(inputs: Inputs) -> dict[str, Feature]:
    scans, magnitude = {name: inputs.scan(name) for name in SOURCES}, inputs.scan(TARGET)
    pairs = [sorted(inputs.measured.glob(f"sub-{number}_*")) for number in range(SUBJECTS)]
    sources = [[inputs.scan(name, number) for name in SOURCES] for number in range(SUBJECTS)]
    return {
        "Contrast": contrast(scans),
        "Contrast, with registration": contrast(scans | {"flair": inputs.shifted}),
        "Contrast, DICOM in and out": contrast({name: inputs.dicom / name for name in SOURCES}, "dicom"),
        "Phase, 4 samples": phase(magnitude),
        "K-space, 8 coils": kspace(magnitude),
        "K-space data set, an epoch": Feature(f"for _ in mrsynth.kspace_dataset({str(magnitude)!r}): pass"),
        "Training contrast": training(
            "contrast", inputs.subjects, sources, [inputs.scan(TARGET, number) for number in range(SUBJECTS)]
        ),
        "Training phase": training("phase", inputs.measured, [pair[:1] for pair in pairs], [pair[1] for pair in pairs]),
        "Evaluating contrast": evaluation("contrast", inputs.subjects, ROLES),
        "Evaluating phase": evaluation("phase", inputs.measured, {}),
        "Check": Feature(_call("check", inputs.subjects), ["check", inputs.subjects]),
    }


def contrast(scans: dict[str, Path], format: str = "nifti") -> Feature:
    out, given = (
        "out.nii.gz" if format == "nifti" else "out",
        [f"--input={name}={path}" for name, path in scans.items()],
    )
    settings = {"target": TARGET, "format": format}
    named = {f"inputs#{name}": path for name, path in scans.items()}
    return Feature(
        _call("synthesize_contrast", {name: str(path) for name, path in scans.items()}, out=out, **settings),
        ["contrast", *given, *_flags(out=out, **settings)],
        _config("contrast", ["inference"], output_file=out, **named, **settings),
        Request("infer", "contrast", [list(scans.values())], options=ROLES) if format == "nifti" else None,
    )


def phase(magnitude: Path) -> Feature:
    return Feature(
        _call("sample_phase", magnitude, 4, out="out"),
        ["phase", magnitude, *_flags(samples=4, out="out")],
        _config("phase", ["inference"], magnitude=magnitude, samples=4, output_dir="out"),
        Request("infer", "phase", [[magnitude]], options={"samples": 4}),
    )


def kspace(magnitude: Path, coils: int = 8) -> Feature:
    return Feature(
        _call("simulate_kspace", magnitude, 1, coils=coils, out="out"),
        ["kspace", magnitude, *_flags(samples=1, coils=coils, out="out")],
        _config("phase", ["inference", "kspace"], magnitude=magnitude, samples=1, coils=coils, output_dir="out"),
    )


def training(
    kind: str, data: Path, images: Sequence[Sequence[Path]] = (), labels: Sequence[Path] = (), steps: int = STEPS
) -> Feature:
    settings = {"epoch_steps": steps} | (ROLES if kind == "contrast" else {})
    assignments = [f"--set={key}={value}" for key, value in (settings | {"epochs": 1}).items()]
    return Feature(
        _call("train", kind, data, "out", epochs=1, **settings),
        ["train", kind, data, "--out=out", *assignments],
        _config(kind, ["train"], dataset_dir=data, output_dir="out", epochs=1, **settings),
        Request("train", kind, images, labels, settings | {"max_epochs": 1, "multi_gpu": False, "val_split": 0}),
    )


def evaluation(kind: str, data: Path, settings: dict[str, str]) -> Feature:
    return Feature(
        _call(f"evaluate_{kind}", data, "out", **settings),
        ["evaluate", kind, data, *_flags(out="out", **settings)],
        _config(kind, ["inference", "evaluate"], dataset_dir=data, output_dir="out", **settings),
    )


def _call(verb: str, *arguments: object, **settings: object) -> str:
    plain = tuple(str(value) if isinstance(value, Path) else value for value in arguments)
    return f"mrsynth.{verb}(*{plain!r}, **{settings!r})"


def _flags(**settings: object) -> list[object]:
    return [word for key, value in settings.items() for word in (f"--{key}", value)]


def _config(kind: str, names: Sequence[str], **settings: object) -> list[object]:
    return _flags(config_file=[str(shipped_bundle(kind) / "configs" / f"{name}.json") for name in names], **settings)
