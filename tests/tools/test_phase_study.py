import shutil
import subprocess
import sys
from pathlib import Path

from helpers import snapshot

STUDY = Path(__file__).parents[2] / "tools/phase_study"


def test_the_study_keeps_its_rows_and_skips_finished_ones(data, tmp_path):
    shutil.copytree(data["phase"], tmp_path / "data")
    shutil.copytree(data["phase"] / "val/sub-c", tmp_path / "data/test/sub-d")

    def study(*phases):
        command = [sys.executable, STUDY, "data", "--out=study", "--steps=2", "--minutes=0.01"]
        return subprocess.check_output([*command, *(f"--only={name}" for name in phases)], cwd=tmp_path, text=True)

    study("zero")
    written = {path: path.stat().st_mtime_ns for path in snapshot(tmp_path / "study/rows")}
    tables = study("zero", "polynomial", "z = 2")
    assert {path: path.stat().st_mtime_ns for path in written} == written
    varnet_table = tables.partition("### VarNet")[2].partition("###")[0]
    assert [varnet_table.count(f"| {name}") for name in ("zero", "polynomial", "z = 2")] == [1, 2, 1]
    assert (tmp_path / "study/report.html").read_text().count("<img") == 4
