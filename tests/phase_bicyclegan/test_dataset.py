import pytest
import torch
from torch.utils.data import DataLoader, Subset

from mrsynth import MrsynthError, kspace_dataset
from mrsynth.kspace.fourier import encode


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
    torch.testing.assert_close(items[0]["image"].abs(), items[1]["image"].abs())
    assert len({tuple(item["mask"].tolist()) for item in items}) > 8
    for name in ("image", "maps"):
        assert (items[0][name] - items[1][name]).abs().mean() > 0.3 * items[0][name].abs().mean()


@pytest.mark.parametrize(("workers", "context"), [(1, "fork"), (2, "fork"), (1, "spawn")])
def test_any_number_of_workers_gives_the_same_epochs(dataset, workers, context):
    some = Subset(dataset, [0, 7, 13, 20])
    loader = DataLoader(some, 2, num_workers=workers, persistent_workers=True, multiprocessing_context=context)
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        torch.testing.assert_close(list(loader), list(DataLoader(some, 2)), atol=1e-4, rtol=1e-4)


def test_wrong_settings_are_refused(data):
    with pytest.raises(MrsynthError, match="masks must be one of random, equispaced"):
        kspace_dataset(data["phase"], masks=["spiral"])
    with pytest.raises(MrsynthError, match="Did you mean accelerations"):
        kspace_dataset(data["phase"], acceleration=4)


def test_held_out_scans_are_left_out_unless_asked_for(data):
    assert (len(kspace_dataset(data["phase"])), len(kspace_dataset(data["phase"], split="val"))) == (24, 12)
