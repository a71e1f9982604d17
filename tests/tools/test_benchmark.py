"""That the benchmark's commands do their work. No time is checked."""

import sys
from pathlib import Path

import pytest

from mrsynth import MrsynthError


@pytest.fixture
def timing(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    import timing.interfaces
    import timing.training

    return timing


def test_peak_memory_is_that_of_the_command_alone(timing):
    idle, busy = (timing.interfaces.process(sys.executable, "-c", f"b'x' * {size}") for size in (1, 300_000_000))
    assert idle.gigabytes < 0.1
    assert busy.gigabytes - idle.gigabytes == pytest.approx(0.3, abs=0.02)


def test_a_command_that_fails_gets_no_time(timing):
    with pytest.raises(MrsynthError, match="the reason"):
        timing.interfaces.process(sys.executable, "-c", "raise SystemExit('the reason')")


def test_every_feature_runs_from_python(timing, tmp_path, monkeypatch):
    monkeypatch.setitem(timing.inputs.SIZES, "tiny", (3, (68, 80, 54)))
    inputs = timing.inputs.Inputs.write(tmp_path, "tiny")
    for number, (name, feature) in enumerate(timing.features.features(inputs).items()):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        exec(f"import mrsynth\n{feature.python}".replace("'epoch_steps': 20", "'epoch_steps': 2"), {})
        assert any(folder.glob("out*")) != (name in ("Check", "K-space data set, an epoch"))


def test_waiting_is_a_share_of_the_time(timing, data):
    assert 0 < timing.training.waiting_share("phase", data["phase"], steps=2) < 1
