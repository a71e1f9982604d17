"""The manual's examples, on small simulated scans and with a moment of training."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import nibabel as nib
import pytest
from helpers import save, save_dicom, smooth_phase, voxels

from mrsynth import cli
from mrsynth.demo.head import simulate_head

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ELSEWHERE = ("make ", "curl ", "torchrun ", "mrsynth serve", "python tools/")
"""These need a server, several processes or hours. Their own tests run them."""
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
    shutil.copytree(runs["contrast"], folder / "RUN")
    (folder / "bundles").symlink_to(ROOT / "bundles")
    for name, image in simulate_head(voxel=3, skull=True, contrasts=["pd", "t2", "mra", "t1", "ct"]).items():
        path = f"PAIRS/a/{name}.nii" if name in ("t1", "ct") else f"IXI/IXI-{name}/IXI002-Guys-{name.upper()}.nii"
        save(folder / path, voxels(image)[:, :, 24:38], image.affine)
    return folder


def run_command(words, monkeypatch):
    if "train" in words:
        words += ["--set=batch_size=2"]
    is_monai = words[:3] == ["python", "-m", "monai.bundle"]
    assert is_monai or words[0] == "mrsynth"
    monkeypatch.setattr(sys, "argv", words[2:] if is_monai else words)
    if is_monai:
        runpy.run_module("monai.bundle", run_name="__main__")
    else:
        cli.app(standalone_mode=False)


@pytest.mark.filterwarnings("ignore:No hash value provided")
@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs(language, code, materials, tmp_path, monkeypatch):
    shutil.copytree(materials, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    code = re.sub(r"(minutes[ =])\d+", r"\g<1>0.005", code).replace("$PWD", str(tmp_path)).replace("\\\n", "")
    for step in code.splitlines() if language == "sh" else [code]:
        if re.search(r"\btrain(ing)?\b.*RUN", step):
            shutil.rmtree("RUN")
        if language == "sh":
            run_command(shlex.split(step.partition(" # ")[0]), monkeypatch)
        else:
            exec(step, {})


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([^#)]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
