import io
import itertools
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from filelock import FileLock
from helpers import QUICK, snapshot
from matplotlib.image import imread
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mrsynth
from mrsynth import MrsynthError
from mrsynth.runs.saved import model_id
from mrsynth.training import schedule
from mrsynth.training.run import LOCK, Run


def weights(run):
    return torch.load(run / "models/model.pt", weights_only=True)


@pytest.fixture
def clock(monkeypatch):
    """A clock that advances a second each time it is read."""
    ticks = itertools.count()
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    return ticks


def test_minutes_fit_every_stage_and_the_whole_decay_into_the_time(data, tmp_path, clock, caplog):
    caplog.set_level("INFO")
    settings = QUICK["contrast"] | {"encoder_share": 0.2}
    run = mrsynth.train("contrast", data["contrast"], tmp_path, minutes=0.35, **settings)
    assert next(clock) == 22  # it was last read at 21 seconds
    assert json.loads((run / "configs/metadata.json").read_text())["training"]["steps"] == 20
    assert " 20% target encoder, step 4" in caplog.text
    assert "100% synthesis, step 20" in caplog.text
    assert schedule.rate_factor(1) == 0


def test_slow_reading_leaves_half_of_the_time(clock):
    plan = schedule.Schedule(minutes=1)
    list(itertools.islice(clock, 100))
    plan.start(steps=1, done=0)
    assert plan.progress(step=1) == pytest.approx(1 / 30)


def test_a_resumed_run_reaches_the_weights_of_an_unbroken_one(kind, data, runs, tmp_path, monkeypatch):
    def keep_and_stop(run, checkpoint, keep=Run.keep):
        keep(run, checkpoint)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "keep", keep_and_stop)
        with pytest.raises(KeyboardInterrupt):
            mrsynth.train(kind, data[kind], tmp_path, **QUICK[kind])
    with pytest.raises(MrsynthError, match="unfinished run"):
        mrsynth.train(kind, data[kind], tmp_path, **QUICK[kind])
    with pytest.raises(MrsynthError, match="started with another network_def"):
        mrsynth.train(kind, data[kind], tmp_path, resume=True, **QUICK[kind] | {"network_def#widths": [8, 16]})
    mrsynth.train(kind, data[kind], tmp_path, resume=True, **QUICK[kind])
    torch.testing.assert_close(weights(tmp_path), weights(runs[kind]), rtol=0, atol=0)
    assert not (tmp_path / "checkpoint.pt").exists()


def test_a_finished_run_is_replaced_only_on_request_and_never_by_nan(kind, data, runs, tmp_path):
    run = shutil.copytree(runs[kind], tmp_path / "run")
    before = snapshot(run)
    with pytest.raises(MrsynthError, match="--overwrite"):
        mrsynth.train(kind, data[kind], run, **QUICK[kind])
    with pytest.raises(MrsynthError, match="NaN"):
        mrsynth.train(kind, data[kind], run, overwrite=True, **QUICK[kind] | {"learning_rate": 1e9, "epoch_steps": 20})
    assert snapshot(run) == before
    mrsynth.train(kind, data[kind], run, overwrite=True, seed=1, **QUICK[kind])
    assert snapshot(run)[run / "models/model.pt"] != before[run / "models/model.pt"]


@pytest.mark.parametrize("splits", [[], ["val"]])
def test_no_subjects_is_an_error(kind, data, tmp_path, splits):
    (tmp_path / "data").mkdir()
    for split in splits:
        shutil.copytree(data[kind] / split, tmp_path / "data" / split)
    with pytest.raises(MrsynthError, match="No subjects"):
        mrsynth.train(kind, tmp_path / "data", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_holds_no_path_of_the_machine_that_made_it(kind, runs, tmp_path_factory):
    base = str(tmp_path_factory.getbasetemp()).encode()
    assert not [path for path, content in snapshot(runs[kind]).items() if base in content]


def test_every_bad_subject_is_named_before_training(data, tmp_path):
    folder = shutil.copytree(data["contrast"], tmp_path / "data")
    (folder / "train/sub-a/sub-a_t2.nii.gz").write_text("not a scan")
    shutil.copy(folder / "train/sub-b/sub-b_t2.nii.gz", folder / "train/sub-b/sub-b_t1ce.nii.gz")
    with pytest.raises(MrsynthError, match=r"sub-a_t2.* cannot be read.*\n.*sub-b_t1ce.* looks like t2"):
        mrsynth.train("contrast", folder, tmp_path / "run", **QUICK["contrast"])


def test_tensorboard_reads_the_curves_and_pictures(kind, runs):
    events = EventAccumulator(str(runs[kind] / "logs"), {"images": 0, "scalars": 0}).Reload()
    last = events.Scalars({"contrast": "synthesis/val_loss", "phase": "BicycleGAN/val_loss"}[kind])[-1]
    recorded = json.loads((runs[kind] / "configs/metadata.json").read_text())["training"]
    assert (last.step, last.value) == (recorded["steps"], pytest.approx(recorded["val_loss"]))
    sheet = imread(io.BytesIO(events.Images("samples")[-1].encoded_image_string))
    examples, views, size = {"contrast": (4, 3, 32), "phase": (2, 4, 80)}[kind]
    assert sheet.shape[:2] == (examples * size, views * size)
    assert len({view.tobytes() for view in np.hsplit(sheet, views)}) == views


def test_training_leaves_the_callers_random_state_alone(kind, data, tmp_path):
    before = torch.get_rng_state()
    mrsynth.train(kind, data[kind], tmp_path, **QUICK[kind])
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_training_in_reduced_precision_comes_near_to_float32(kind, data, tmp_path, device):
    def trained(precision, **settings):
        run = tmp_path / f"{precision} {settings}"
        mrsynth.train(kind, data[kind], run, device=device, precision=precision, **QUICK[kind] | settings)
        assert {(weight.dtype, weight.device.type) for weight in weights(run).values()} == {(torch.float32, "cpu")}
        return torch.cat([weight.flatten() for name, weight in weights(run).items() if "uncertainty" not in name])

    start, exact, reduced = trained("float32", learning_rate=1e-9), trained("float32"), trained("bfloat16")
    assert not torch.equal(reduced, exact)
    assert torch.cosine_similarity(reduced - start, exact - start, 0) > 0.7


def test_a_run_resumes_only_as_it_was_started(data, runs, tmp_path):
    shutil.copytree(data["contrast"] / "val", tmp_path / "others")
    first = {"data": data["contrast"], "out": tmp_path / "run", "pretrained": runs["contrast"], **QUICK["contrast"]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "finish", lambda *_: None)
        mrsynth.train("contrast", **first)
    for change, cause in [
        ({"pretrained": None}, "started with another model"),
        ({"seed": 1}, "started with seed set to 0"),
        ({"data": tmp_path / "others"}, "other data"),
    ]:
        with pytest.raises(MrsynthError, match=cause):
            mrsynth.train("contrast", resume=True, **first | change)
    run = mrsynth.train("contrast", resume=True, **first)
    assert model_id(runs["contrast"]) in (run / "docs/README.md").read_text()


def test_a_second_training_stays_out_of_a_folder_in_use(data, tmp_path):
    with FileLock(tmp_path / LOCK), pytest.raises(MrsynthError, match="Another training is writing"):
        mrsynth.train("contrast", data["contrast"], tmp_path, overwrite=True, **QUICK["contrast"])


def test_an_overwritten_run_stays_whole_until_the_new_one_has_a_checkpoint(data, runs, tmp_path, monkeypatch):
    run = shutil.copytree(runs["contrast"], tmp_path / "run")
    with pytest.raises(MrsynthError, match="is not a folder"):
        mrsynth.train("contrast", tmp_path / "absent", run, overwrite=True, **QUICK["contrast"])
    assert model_id(run) == model_id(runs["contrast"])
    monkeypatch.setattr(Run, "finish", lambda *_: None)
    mrsynth.train("contrast", data["contrast"], run, overwrite=True, **QUICK["contrast"])
    assert [*run.glob("models/*"), *run.glob("configs/*"), *run.glob("scripts"), *run.glob("*.py")] == []


def test_a_folder_of_the_users_own_scripts_is_never_replaced(data, tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/mine.py").write_text("mine")
    with pytest.raises(MrsynthError, match="in the way of the bundle's code"):
        mrsynth.train("contrast", data["contrast"], tmp_path, overwrite=True, **QUICK["contrast"])
    assert snapshot(tmp_path) == {tmp_path / "scripts/mine.py": b"mine"}
