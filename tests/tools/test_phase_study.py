import json
import shutil
import subprocess
import sys
from pathlib import Path

STUDY = Path(__file__).parents[2] / "tools/phase_study"


def test_the_study_keeps_its_rows_and_skips_finished_ones(data, tmp_path):
    shutil.copytree(data["phase"], tmp_path / "data")
    shutil.copytree(data["phase"] / "val/sub-c", tmp_path / "data/test/sub-d")
    finished = {"phase": "zero", "R": 8, "seed": 0, "steps": 2, "test": {"psnr": 12.34, "ssim": 0.5, "nmse": 0.1}}
    (tmp_path / "study/rows").mkdir(parents=True)
    (tmp_path / "study/rows/varnet zero R8 seed0.json").write_text(json.dumps(finished))

    phases = "zero", "polynomial", "z = 2"
    command = [sys.executable, STUDY, "data", "--out=study", "--steps=2", "--minutes=0.01"]
    tables = subprocess.check_output([*command, *(f"--only={name}" for name in phases)], cwd=tmp_path, text=True)
    varnet_table = tables.partition("### VarNet")[2].partition("###")[0]
    assert [varnet_table.count(f"| {name}") for name in phases] == [1, 2, 1]
    assert "| 12.34 |" in varnet_table
    assert (tmp_path / "study/rows/varnet z = 2 R8 seed0.json").exists()
    assert (tmp_path / "study/report.html").read_text().count("<img") == 4
