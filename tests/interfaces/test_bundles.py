"""What MONAI expects of a shipped bundle and of a run."""

import json
import shutil
from importlib.metadata import version

import pytest
import torch
import yaml
from helpers import QUICK, config, monai_run, provenance, voxels
from monai.bundle import ConfigParser, ConfigWorkflow, load, verify_metadata, verify_net_in_out

from mrsynth.shipped import shipped_bundle
from mrsynth.weights import model_id

ZOO_KEYS = {
    *("schema", "version", "changelog", "monai_version", "pytorch_version", "numpy_version", "name", "task"),
    *("required_packages_version", "supported_apps", "description", "authors", "copyright", "data_source"),
    *("data_type", "image_classes", "label_classes", "pred_classes", "eval_metrics", "intended_use", "references"),
}
TENSOR_KEYS = {
    "type",
    "format",
    "num_channels",
    "spatial_shape",
    "dtype",
    "value_range",
    "is_patch_data",
    "channel_def",
}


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


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore:No hash value provided")
def test_the_metadata_passes_monais_schema(bundle, real_data, tmp_path):
    metadata = json.loads((bundle / "configs/metadata.json").read_text())
    # MONAI downloads the schema unless it is given a file that exists.
    schema = shutil.copy(real_data / "formats" / f"monai_{metadata['schema'].rpartition('/')[2]}", tmp_path)
    verify_metadata(str(bundle / "configs/metadata.json"), schema)
    del metadata["network_data_format"]["inputs"]["image"]["dtype"]
    (tmp_path / "broken.json").write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match="dtype"):
        verify_metadata(str(tmp_path / "broken.json"), schema)


def test_the_metadata_follows_the_model_zoos_rules(bundle):
    metadata = json.loads((bundle / "configs/metadata.json").read_text())
    assert metadata.keys() >= ZOO_KEYS
    assert metadata["version"] in metadata["changelog"]
    assert metadata["required_packages_version"]["mrsynth"] == version("mrsynth")
    tensors = metadata["network_data_format"]
    assert tensors["inputs"]["image"].keys() >= TENSOR_KEYS | {"modality"}
    assert tensors["outputs"]["pred"].keys() >= TENSOR_KEYS


@pytest.mark.parametrize("name", ["train", "inference"])
def test_the_configs_have_monais_standard_properties(bundle, kind, data, name):
    path = str(bundle / f"configs/{name}.json")
    workflow = ConfigWorkflow(path, workflow_type=name, logging_file=False, dataset_dir=str(data[kind]))
    workflow.initialize()
    assert workflow.check_properties() == []
    preferred = ["train#dataset#data", "train#handlers", "validate#dataset#data"] if name == "train" else ["handlers"]
    assert all(key in ConfigParser(workflow.parser.get()) for key in ["output_dir", *preferred])


def test_training_and_inference_take_a_yaml_overlay(kind, data, runs, oblique, synthesize, tmp_path):
    scan = str(oblique["t1"])
    overlays = {
        config(kind, "train"): QUICK[kind] | {"dataset_dir": str(data[kind]), "output_dir": "run"},
        tmp_path / "run/configs/inference.json": (
            {"inputs": {"t1": scan}, "target": "t2"} if kind == "contrast" else {"magnitude": scan, "samples": 1}
        ),
    }
    for base, settings in overlays.items():
        (tmp_path / "overlay.yaml").write_text(yaml.safe_dump(settings))
        result = monai_run("run", str([str(base), "overlay.yaml"]), {}, tmp_path)
        assert result.returncode == 0, result.stderr
    (made,) = (tmp_path / "synthetic").iterdir()
    assert model_id(tmp_path / "run") == provenance(synthesize(model=runs[kind]))["model"]
    assert abs(voxels(made) - voxels(synthesize(model=runs[kind]))).max() < 1e-4
