"""The manual's examples, on small simulated scans and with a moment of training."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import pytest
from helpers import save, save_dicom, smooth_phase, voxels

from mrsynth import simulate_kspace
from mrsynth.api.demo.head import simulate_head

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ELSEWHERE = ("make ", "curl ", "torchrun --nnodes", "mrsynth serve", "python tools/")
"""These need a server, several hosts or hours. Their own tests run them."""
TRAINING = r"\btrain(ing)?\b.*RUN"
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL))
    if not code.startswith(ELSEWHERE)
]


@pytest.fixture(scope="module")
def materials(head, data, runs, tmp_path_factory):
    """What the examples' names stand for."""
    folder = tmp_path_factory.mktemp("manual")
    for name, contrast in {"t1": "t1", "t1ce": "t1ce", "flair": "flair", "magnitude": "t2"}.items():
        nib.save(head[contrast], folder / f"{name}.nii.gz")
    save(folder / "phase.nii.gz", smooth_phase(head["t2"].shape), head["t2"].affine)
    save_dicom(folder / "STUDY/T1", head["t1"])
    shutil.copytree(data["contrast"], folder / "DATA")
    shutil.copytree(data["contrast"], folder / "PREDICTIONS", ignore=shutil.ignore_patterns("*_t1*", "*_flair*"))
    shutil.copytree(data["phase"], folder / "MEASURED")
    simulate_kspace(head["t2"].slicer[:, :, 5:6], 1, coils=2, out=folder / "RAW")
    shutil.copytree(runs["contrast"], folder / "RUN")
    (folder / "bundles").symlink_to(ROOT / "bundles")
    for name, image in simulate_head(voxel=3, skull=True, contrasts=["pd", "t2", "mra", "t1", "ct"]).items():
        path = f"PAIRS/a/{name}.nii" if name in ("t1", "ct") else f"IXI/IXI-{name}/IXI002-Guys-{name.upper()}.nii"
        save(folder / path, voxels(image)[:, :, 24:38], image.affine)
    return folder


def shortened(language, code):
    """The example with a moment of training, each time into a new RUN, and with two processes in place of four."""
    code = code.replace("\\\n", "").replace("--nproc_per_node 4", "--nproc_per_node 2")
    code = re.sub(r"(mrsynth train \w+ \w+)", r"\1 --set batch_size=2 --minutes 1", code)
    code = re.sub(r"(minutes[ =])\d+", r"\g<1>0.005", code)
    return re.sub(f"(?m)^(?=.*{TRAINING})", "rm -rf RUN\n", code) if language == "sh" else code


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs_as_a_saved_script(language, code, materials, tmp_path):
    shutil.copytree(materials, tmp_path, symlinks=True, dirs_exist_ok=True)
    if re.search(TRAINING, code):
        shutil.rmtree(tmp_path / "RUN")
    name, program = ("example.sh", ["bash", "-e"]) if language == "sh" else ("example.py", [sys.executable])
    (tmp_path / name).write_text(shortened(language, code))
    activated = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run([*program, name], cwd=tmp_path, env=activated, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([^#)]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
