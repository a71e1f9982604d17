"""Bad input ends on one message and a non-zero exit."""

import subprocess
import sys

import pytest
from helpers import command_line, config, monai_run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("contrast --out x.nii", "Give either a folder"),
        ("contrast --input t1 --out x.nii", "--input takes NAME=VALUE"),
        ("contrast --input t1=absent.nii --target t2 --out x.nii", "absent.nii does not exist"),
        ("phase . --out x", "No subjects found"),
        ("train contrast . --out x --set minuts=1", "There is no setting minuts"),
    ],
)
def test_the_command_line(tmp_path, arguments, message):
    result = command_line(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: {message}")
    assert len(result.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [("contrast", {"dataset_dir": "."}, "No subjects"), ("phase", {"dataset_dri": "."}, "Did you mean dataset_dir")],
)
def test_the_config(kind, tmp_path, settings, message):
    result = monai_run("training", config(kind, "train"), settings, tmp_path)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr + result.stdout
    assert not list(tmp_path.iterdir())


def test_help_does_not_wait_for_torch():
    check = "import sys, mrsynth.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_synthesis_and_the_check_do_not_wait_for_monai(data, oblique, tmp_path):
    commands = [
        ["contrast", f"--input=t1={oblique['t1']}", "--target=t2", "--out=t2.nii"],
        ["phase", str(oblique["t1"]), "--samples=1", "--out=phase"],
        ["kspace", str(oblique["t1"]), "--samples=1", "--coils=2", "--out=raw"],
        ["check", str(data["contrast"] / "val")],
    ]
    script = f"""if True:
        import sys
        from mrsynth.cli import app
        for command in {commands}:
            app(command, standalone_mode=False)
        sys.exit(bool({{"monai", "ignite"}} & set(sys.modules)))"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert {path.name for path in tmp_path.iterdir()} == {"t2.nii", "phase", "raw"}
