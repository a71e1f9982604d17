import pickle

import pytest
import torch
from fastmri.data.subsample import RandomMaskFunc
from fastmri.data.transforms import VarNetDataTransform, center_crop_to_smallest
from fastmri.models import VarNet
from helpers import save, voxels
from torch.utils.data import DataLoader, Subset

from mrsynth import MrsynthError, kspace_dataset, sample_phase
from mrsynth.kspace.fourier import centred, encode


@pytest.fixture
def dataset(data):
    return kspace_dataset(data["phase"] / "train", coils=3)


def test_an_item_is_consistent(data):
    dataset = kspace_dataset(data["phase"] / "val", coils=3, snr="inf", masks="equispaced", accelerations=4)
    item = dataset[5]
    assert len(dataset) == 12
    torch.testing.assert_close(item["kspace"], encode(item["image"], item["maps"]))
    torch.testing.assert_close(item["target"], item["image"].abs())
    assert torch.equal(item["masked_kspace"].any((0, 1)), item["mask"])
    assert item["target"].max() <= item["max"] + 1e-5


def test_each_epoch_draws_fresh_phase_maps_and_masks(dataset):
    items = []
    for epoch in range(12):
        dataset.set_epoch(epoch)
        items.append(dataset[3])
    assert {item["acceleration"] for item in items} == {4, 8}
    assert {item["sequence"] for item in items} == {"gradient-echo"}
    torch.testing.assert_close(items[0]["image"].abs(), items[1]["image"].abs())
    assert len({tuple(item["mask"].tolist()) for item in items}) > 8
    for name in ("image", "maps"):
        assert (items[0][name] - items[1][name]).abs().mean() > 0.3 * items[0][name].abs().mean()


@pytest.mark.parametrize(("workers", "context"), [(1, "fork"), (2, "fork"), (1, "forkserver")])
def test_any_number_of_workers_gives_the_same_epochs(dataset, workers, context):
    some = Subset(dataset, [0, 7, 13, 20])
    loader = DataLoader(some, 2, num_workers=workers, persistent_workers=True, multiprocessing_context=context)
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        for theirs, ours in zip(loader, DataLoader(some, 2), strict=True):
            assert theirs.pop("sequence") == ours.pop("sequence")
            torch.testing.assert_close(theirs, ours, atol=1e-4, rtol=1e-4)


def test_wrong_settings_are_refused(data):
    with pytest.raises(MrsynthError, match="masks should be 'random', 'equispaced'"):
        kspace_dataset(data["phase"], masks=["spiral"])
    with pytest.raises(MrsynthError, match="Did you mean accelerations"):
        kspace_dataset(data["phase"], acceleration=4)


def test_held_out_scans_are_left_out_unless_asked_for(data):
    assert (len(kspace_dataset(data["phase"])), len(kspace_dataset(data["phase"], split="val"))) == (24, 12)


def test_it_pickles(dataset):
    torch.testing.assert_close(pickle.loads(pickle.dumps(dataset))[3]["kspace"], dataset[3]["kspace"])


def test_fastmris_varnet_trains_on_it(head):
    transform = VarNetDataTransform(RandomMaskFunc([0.08], [4]))
    dataset = kspace_dataset(head["t2"], transform=transform, coils=2, matrix=32, readout_oversampling=2)
    network = VarNet(1, 2, 1, 4, 1)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)

    def losses(epoch):
        dataset.set_epoch(epoch)
        for batch in DataLoader(dataset):  # fastMRI's VarNet takes the centre's width for one slice at a time.
            made = network(batch.masked_kspace, batch.mask, batch.num_low_frequencies)
            assert (made.shape, batch.target.shape) == ((1, 64, 32), (1, 32, 32))
            yield torch.nn.functional.l1_loss(*center_crop_to_smallest(made, batch.target))

    before = sum(losses(0)).item()
    for epoch in range(1, 7):
        for loss in losses(epoch):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    assert sum(losses(0)).item() < 0.95 * before


def test_a_mixed_archive_batches_on_a_target_matrix(head, tmp_path):
    save(tmp_path / "a/t1.nii", voxels(head["t1"])[:, :, 5:7], head["t1"].affine)
    save(tmp_path / "b/t1.nii", voxels(head["t1"])[10:50, 20:55, 5:7], head["t1"].affine)
    settings = {"masks": ["random", "random-2d"], "centre_fractions": [0.2, 0.1], "partial_fourier": 0.75}
    (batch,) = DataLoader(kspace_dataset(tmp_path, matrix=[56, 48], **settings), 4)
    assert batch["masked_kspace"].shape == (4, 8, 56, 48)
    assert torch.equal(batch["masked_kspace"].any(1), batch["mask"])
    assert not batch["mask"][..., 36:].any()
    assert batch["centre_lines"].tolist() == [{4: 10, 8: 5}[rate] for rate in batch["acceleration"].tolist()]


def test_a_matrix_changes_no_phase(head):
    plain, padded = (kspace_dataset(head["t1"], matrix=matrix)[5]["image"] for matrix in (None, 320))
    assert padded.shape == (320, 320)
    assert torch.equal(centred(padded, plain.shape), plain)
    with pytest.raises(MrsynthError, match="There is no setting matrix"):
        sample_phase(head["t1"], matrix=320)


def test_coils_noise_and_unknown_sequences_vary_between_epochs(head):
    dataset = kspace_dataset(head["t1"], coils=[2, 4], snr=[5, 15])
    items = [dataset.example(5, epoch) for epoch in range(16)]
    assert {len(item["kspace"]) for item in items} == {2, 3, 4}
    assert 2 < max(item["noise_std"] for item in items) / min(item["noise_std"] for item in items) < 3
    assert {item["sequence"] for item in items[:2]} == {"spin-echo", "gradient-echo"}
