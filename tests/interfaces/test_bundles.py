"""What MONAI expects of a shipped bundle and of a run."""

import pytest
import torch
from monai.bundle import load, verify_net_in_out

from mrsynth.verbs import shipped_bundle


@pytest.fixture(params=["shipped", "run"])
def bundle(request, kind, runs):
    return shipped_bundle(kind) if request.param == "shipped" else runs[kind]


def test_a_bundle_is_complete_and_small(bundle):
    for name in ("LICENSE", "configs/metadata.json", "configs/logging.conf", "configs/paper.json"):
        assert (bundle / name).is_file()
    assert "not for diagnosis" in (bundle / "docs/README.md").read_text()
    assert (bundle / "models/model.pt").stat().st_size < 10e6


@pytest.mark.parametrize("workflow_type", ["train", "inference"])
def test_monai_loads_the_bundles_own_weights(bundle, workflow_type):
    network = load(bundle.name, bundle_dir=bundle.parent, workflow_type=workflow_type, device="cpu")
    torch.testing.assert_close(network.state_dict(), torch.load(bundle / "models/model.pt", weights_only=True))


def test_the_metadata_describes_the_network(bundle, capsys):
    configs = bundle / "configs"
    verify_net_in_out("network_def", str(configs / "metadata.json"), str(configs / "inference.json"), "cpu", any=37)
