"""That the benchmark's commands do their work. No time is checked."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ignite.engine import Engine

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


def test_waiting_is_the_time_between_asking_for_a_batch_and_getting_it(timing, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing.training, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def batches():
        while True:
            clock.now += 1
            yield None

    def step(engine, batch):
        clock.now += 3
        if engine.state.iteration == 5:
            engine.terminate()

    timing.training.Waiting(tmp_path / "share").attach(engine := Engine(step))
    engine.run(batches(), epoch_length=9)
    assert float((tmp_path / "share").read_text()) == 0.25
