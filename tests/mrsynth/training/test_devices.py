"""A training step keeps its work on the device, and never waits for it."""

from itertools import islice
from types import SimpleNamespace

import pytest
import torch
from helpers import QUICK, config
from monai.bundle import ConfigWorkflow
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import mrsynth
from mrsynth.nn.devices import autocast, choose_device, to_device
from mrsynth.training.loader import step_loader
from mrsynth.training.trainer import StagedTrainer


class OneDevice(TorchDispatchMode):
    """Refuses an operation on tensors of two devices, as CUDA does. The meta device alone lets many of those pass."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        tensors = [value for value in tree_leaves((arguments, keywords)) if isinstance(value, torch.Tensor)]
        if len({tensor.device for tensor in tensors if tensor.ndim}) > 1:
            raise RuntimeError(f"{operation} mixes devices")
        return operation(*arguments, **keywords or {})


def test_the_watch_on_devices_catches_a_convolution_with_a_tensor_of_the_cpu():
    with OneDevice(), pytest.raises(RuntimeError, match="mixes devices"):
        torch.conv2d(torch.zeros(1, 1, 3, 3), torch.zeros(1, 1, 1, 1, device="meta"))


def test_a_step_stays_on_its_device_and_reads_no_value_back(kind, data, tmp_path):
    """Tensors on the meta device have no values, so a step that read one would fail."""
    settings = QUICK[kind] | {"dataset_dir": str(data[kind]), "output_dir": str(tmp_path), "device": "meta"}
    workflow = ConfigWorkflow(str(config(kind, "train")), logging_file=False, **settings)
    workflow.initialize()
    method, dataset = (workflow.parser.get_parsed_content(f"train#{key}") for key in ("method", "dataset"))
    batch = {key: to_device(value, torch.device("meta")) for key, value in dataset.draw(0).items()}
    for stage in method.stages():
        with OneDevice():
            loss = stage.losses(batch)["loss"]
            loss.backward()
            for optimizer in stage.optimizers:
                torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
                optimizer.step()
        assert loss.is_meta


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_batches_come_in_the_order_of_their_steps_and_pinned_for_a_gpu(device):
    dataset = SimpleNamespace(draw=lambda seed: {"step": torch.tensor([seed // 2])})
    steps = [
        batch["step"] for batch in islice(step_loader(dataset, lambda step: 2 * step, 5, torch.device(device)), 20)
    ]
    assert torch.cat(steps).tolist() == list(range(5, 25))
    assert all(step.is_pinned() == (device == "cuda") for step in steps)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_steps_on_a_gpu_do_not_synchronise(kind, data, tmp_path, monkeypatch):
    def strictly(trainer, engine, batch, iteration=StagedTrainer._iteration):
        torch.cuda.set_sync_debug_mode("error" if 5 <= trainer.step < 15 else "default")
        return iteration(trainer, engine, batch)

    monkeypatch.setattr(StagedTrainer, "_iteration", strictly)
    settings = QUICK[kind] | {"epochs": 1, "epoch_steps": 20, "device": "cuda"}
    try:
        mrsynth.train(kind, data[kind], tmp_path, **settings)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (tmp_path / "models/model.pt").exists()


@pytest.mark.gpu
def test_training_leaves_the_callers_random_state_on_the_gpu(data, tmp_path):
    before = torch.cuda.get_rng_state()
    mrsynth.train("contrast", data["contrast"], tmp_path, device="cuda", **QUICK["contrast"])
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.gpu
def test_float32_on_a_gpu_keeps_all_its_bits():
    image, kernel = torch.randn(8, 64, 64, 64), torch.randn(64, 64, 3, 3)
    with autocast(torch.device("cuda"), "float32"):
        found = torch.conv2d(image.cuda(), kernel.cuda()).cpu()
    assert (found - torch.conv2d(image.double(), kernel.double())).abs().max() < 2e-3  # TF32 would be off by 0.03.


def test_cuda_under_torchrun_is_the_gpu_of_the_local_rank(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "5")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch, "empty", lambda _, device: SimpleNamespace(device=torch.device(device)))
    assert [choose_device(name).index for name in (None, "cuda", "cuda:3")] == [1, 1, 3]
