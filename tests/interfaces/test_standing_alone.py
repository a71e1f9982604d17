"""Downloaded bundles, in an environment that has only what their metadata declares."""

import json
import shutil
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import QUICK, flags, provenance, voxels
from packaging.requirements import Requirement

import mrsynth
from mrsynth.api.shipped import shipped_bundle
from mrsynth.kspace.opening import open_raw
from mrsynth.runs.saved import model_id


def with_their_requirements(names):
    found, waiting = {}, [Requirement(name) for name in names]
    while waiting:
        wanted = waiting.pop()
        package = distribution(wanted.name)
        if (key := (package.name, *sorted(wanted.extras))) not in found:
            found[key] = package
            for needed in map(Requirement, package.requires or []):
                if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                    waiting.append(needed)
    return found.values()


@pytest.fixture(scope="module")
def archives(runs, tmp_path_factory):
    """Of each kind, the shipped model and a run, each under a name that is not its bundle's."""
    folder = tmp_path_factory.mktemp("archives")
    models = {
        f"{kind}-{origin}": kind if origin == "shipped" else runs[kind]
        for kind in QUICK
        for origin in ("shipped", "run")
    }
    return {name: mrsynth.pack(model, folder, name=name) for name, model in models.items()}


@pytest.fixture(scope="module")
def python(archives, runs, tmp_path_factory):
    """Runs the clean environment's Python. Its packages are links to ours, and `downloads` holds the bundles."""
    folder = tmp_path_factory.mktemp("clean")
    venv.create(folder / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"}))
    declared = [
        json.loads((run / "configs/metadata.json").read_text())["required_packages_version"] for run in runs.values()
    ]
    for package in with_their_requirements({"monai", "torch", "numpy", *declared[0].keys() & declared[1].keys()}):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(package.locate_file(name))

    def run(*arguments, cwd):
        command = [folder / "env/bin/python", "-E", "-s", *map(str, arguments)]
        result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    run.downloads = folder / "downloads"
    script = f"""if True:
        import importlib.util, monai.bundle
        assert not any(map(importlib.util.find_spec, ["mrsynth", "contrastive_synthesis", "typer", "pytest"]))
        for name, url in { {name: path.as_uri() for name, path in archives.items()} }.items():
            monai.bundle.download(name, url=url, bundle_dir="downloads", progress=False)"""
    run("-c", script, cwd=folder)
    return run


def test_a_download_trains_a_run_that_stands_alone_too(kind, python, data, oblique, synthesize, tmp_path):
    download = python.downloads / {"contrast": "contrast-shipped", "phase": "phase-run"}[kind]
    bundle = shutil.copytree(download, tmp_path / "re named")
    (elsewhere := tmp_path / "elsewhere").mkdir()

    def run(run_id, config, **settings):
        python("-m", "monai.bundle", "run", run_id, "--config_file", config, *flags(settings), cwd=elsewhere)

    run("training", bundle / "configs/train.json", dataset_dir=data[kind], output_dir="trained", **QUICK[kind])
    trained = (elsewhere / "trained").rename(tmp_path / "moved")
    scan = (
        {"inputs#t1": oblique["t1"], "target": "t2"}
        if kind == "contrast"
        else {"magnitude": oblique["t1"], "samples": 1}
    )
    for model in (bundle, trained):
        run("inference", model / "configs/inference.json", output_dir=model.name, **scan)
        (made,) = (elsewhere / model.name).iterdir()
        expected = synthesize(model=model)
        np.testing.assert_allclose(voxels(made), voxels(expected), atol=1e-4)
        assert provenance(nib.load(made))["model"] == model_id(model)


def test_every_download_loads_runs_and_exports_in_one_process(python, archives, runs, oblique, tmp_path):
    script = f"""if True:
        import torch
        from monai.bundle import ckpt_export, load, run
        folder, scan = {str(python.downloads)!r}, {str(oblique["t1"])!r}
        run_folder = f"{{folder}}/phase-run"
        ckpt_export(
            "network_def", "model.ts", f"{{run_folder}}/models/model.pt",
            meta_file=f"{{run_folder}}/configs/metadata.json", config_file=f"{{run_folder}}/configs/inference.json",
        )
        for name in {list(archives)}:
            torch.save(load(name, bundle_dir=folder, device="cpu").state_dict(), f"{{name}}.pt")
            configs = [f"{{folder}}/{{name}}/configs/{{part}}.json" for part in ("inference", "kspace")]
            if name.startswith("phase"):
                run("inference", config_file=configs, magnitude=scan, samples=1, coils=2, output_dir=name)
            else:
                run("inference", config_file=configs[0], inputs={{"t1": scan}}, target="t2", output_dir=name)"""
    python("-c", script, cwd=tmp_path)
    for name in archives:
        kind, origin = name.split("-")
        root = shipped_bundle(kind) if origin == "shipped" else runs[kind]
        torch.testing.assert_close(torch.load(tmp_path / f"{name}.pt"), torch.load(root / "models/model.pt"))
        (made,) = (tmp_path / name).iterdir()
        record = provenance(nib.load(made)) if kind == "contrast" else open_raw(made).description.record
        assert record["model"] == model_id(root)
    assert (tmp_path / "model.ts").is_file()
