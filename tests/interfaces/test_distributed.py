"""Two processes under torchrun, over gloo, on one node and on two."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from helpers import QUICK, config, flags

from contrastive_synthesis.scripts.training import losses
from mrsynth.training import distributed

SETTINGS = {"precision": "float32", "device": "cpu"}


class Spy:
    """A handler that keeps what its rank saw and learnt. It interrupts the second rank alone at `STOP_AT`."""

    def attach(self, engine):
        from ignite.engine import Events

        self.batches, self.sizes, triplet = [], [], losses.triplet
        losses.triplet = lambda source, *rest: self.sizes.append(len(source)) or triplet(source, *rest)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine):
        self.batches.append(sum(float(value.float().sum()) for value in engine.state.batch.values()))
        seen = {"batches": self.batches, "sizes": self.sizes, "weights": engine.method.state_dict()}
        torch.save(seen, f"rank{distributed.rank()}.pt")
        if distributed.rank() and engine.step == int(os.environ.get("STOP_AT", -1)):
            engine.interrupts.append(2)


def torchrun(*arguments, cwd, nodes=1, **variables):
    """Two ranks: of one launcher, or of two that meet as those of two machines would."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = f"127.0.0.1:{probe.getsockname()[1]}"
    launch = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}", f"--nproc_per_node={2 // nodes}"]
    launch += ["--rdzv-backend=c10d", f"--rdzv-endpoint={endpoint}", "--local-addr=127.0.0.1", *map(str, arguments)]
    variables |= {"PYTHONPATH": f"{Path(__file__).parent}:{Path(__file__).parents[1]}", "GLOO_SOCKET_IFNAME": "lo"}
    run = partial(subprocess.run, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(run, [launch] * nodes))
    stdout, stderr = ("".join(getattr(result, stream) for result in results) for stream in ("stdout", "stderr"))
    return subprocess.CompletedProcess(launch, max(abs(result.returncode) for result in results), stdout, stderr)


def test_ranks_share_one_model_and_one_checkpoint(kind, data, tmp_path):
    (tmp_path / "spy.json").write_text(json.dumps({"+train#handlers": [{"_target_": "test_distributed.Spy"}]}))
    files = str([str(config(kind, "train")), str(config(kind, "multi_gpu_train")), "spy.json"])
    command = ["-m", "monai.bundle", "run", "training", "--config_file", files, *flags(QUICK[kind] | SETTINGS)]
    command += ["--dataset_dir", data[kind], "--output_dir"]

    result = torchrun(*command, "unbroken", cwd=tmp_path, nodes=2)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("The trained bundle is in") == 1
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert len({*first["batches"], *second["batches"]}) == 12
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    if kind == "phase":  # Both kinds stop and resume by the same code.
        return
    assert first["sizes"][0] == 2 * QUICK[kind]["batch_size"]

    assert "Stopped at step 4" in torchrun(*command, "stopped", cwd=tmp_path, STOP_AT="3").stderr
    assert {path.name for path in (tmp_path / "stopped").iterdir()} - {"logs"} == {"checkpoint.pt", ".mrsynth-cache"}
    assert torchrun(*command, "stopped", "--resume", "True", cwd=tmp_path).returncode == 0
    assert not (tmp_path / "stopped/.mrsynth-cache").exists()
    torch.testing.assert_close(
        *(torch.load(tmp_path / run / "models/model.pt") for run in ("stopped", "unbroken")), rtol=0, atol=0
    )


def test_gathered_features_give_the_gradient_of_one_large_batch(monkeypatch):
    weight, parts = torch.randn(5, 5, requires_grad=True), torch.randn(2, 3, 2, 5)

    def gather(into, own):
        into[:] = (parts @ weight).detach()

    monkeypatch.setattr(distributed.dist, "all_gather", gather)
    monkeypatch.setattr(distributed, "ranks", lambda: 2)
    shares = []
    for rank in range(2):
        monkeypatch.setattr(distributed, "rank", lambda rank=rank: rank)
        shares += torch.autograd.grad(losses.nt_xent(distributed.gathered(parts[rank] @ weight), 1), weight)
    (expected,) = torch.autograd.grad(losses.nt_xent(parts.flatten(0, 1) @ weight, 1), weight)
    torch.testing.assert_close(sum(shares) / 2, expected)


def test_batch_inference_shares_subjects_among_ranks(oblique, tmp_path):
    for name in "abc":
        shutil.copy(oblique["t1"], tmp_path / f"{name}_t1.nii.gz")
    program = Path(sys.executable).with_name("mrsynth")
    result = torchrun("--tee=1", "--no-python", program, "contrast", ".", "--target=t2", "--out=made", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.split()) == [
        "[default0]:made/a/a_t2.nii.gz",
        "[default0]:made/c/c_t2.nii.gz",
        "[default1]:made/b/b_t2.nii.gz",
    ]
