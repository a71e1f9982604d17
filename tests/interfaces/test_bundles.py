"""What MONAI expects of a shipped bundle and of a run."""

import json
import shutil
from importlib.metadata import version

import pytest
import torch
import yaml
from helpers import QUICK, config, monai_run, provenance, voxels
from monai.bundle import ConfigParser, ConfigWorkflow, load, verify_metadata, verify_net_in_out

from contrastive_synthesis.scripts import settings as contrast
from mrsynth import MrsynthError
from mrsynth.api.shipped import shipped_bundle
from mrsynth.common.errors import user_errors
from mrsynth.runs.saved import model_id
from phase_bicyclegan.scripts import settings as phase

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
    is_shipped = "training" not in metadata
    assert metadata["required_packages_version"].get("mrsynth") == (version("mrsynth") if is_shipped else None)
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


@pytest.mark.parametrize("kind", ["contrast"])
def test_training_and_inference_take_a_yaml_overlay(kind, data, runs, oblique, synthesize, tmp_path):
    scan = str(oblique["t1"])
    overlays = {
        config(kind, "train"): QUICK[kind] | {"dataset_dir": str(data[kind]), "output_dir": "run"},
        tmp_path / "run/configs/inference.json": {"inputs": {"t1": scan}, "target": "t2"},
    }
    for base, settings in overlays.items():
        (tmp_path / "overlay.yaml").write_text(yaml.safe_dump(settings))
        result = monai_run("run", str([str(base), "overlay.yaml"]), {}, tmp_path)
        assert result.returncode == 0, result.stderr
    (made,) = (tmp_path / "synthetic").iterdir()
    assert model_id(tmp_path / "run") == provenance(synthesize(model=runs[kind]))["model"]
    assert abs(voxels(made) - voxels(synthesize(model=runs[kind]))).max() < 1e-4


def test_a_plain_parser_builds_the_network(bundle, monkeypatch):
    monkeypatch.syspath_prepend(bundle if (bundle / "scripts/mrsynth").exists() else bundle.parent)
    parser = ConfigParser()
    parser.read_config(bundle / "configs/inference.json")
    parser["device"] = "cpu"
    torch.testing.assert_close(
        parser.get_parsed_content("network").state_dict(), torch.load(bundle / "models/model.pt")
    )


def test_the_configs_three_steps_make_what_the_verb_does(kind, oblique, synthesize):
    workflow = ConfigWorkflow(str(config(kind, "inference")), workflow_type="inference", logging_file=False)
    workflow.initialize()
    data = workflow.preprocessing({"image": oblique["t1"], "sources": "t1", "target": "t2"})
    data["pred"] = workflow.inferer(data["image"][None], None)[0]
    assert abs(voxels(workflow.postprocessing(data)["synthetic"]) - voxels(synthesize())).max() < 1e-4


def run_inference(path, kind, oblique, tmp_path, **settings):
    scan = (
        {"inputs#t1": str(oblique["t1"]), "target": "t2"} if kind == "contrast" else {"magnitude": str(oblique["t1"])}
    )
    workflow = ConfigWorkflow(str(path), logging_file=False, output_dir=str(tmp_path / "made"), **scan, **settings)
    workflow.initialize()
    return workflow.run()[0]


def test_a_config_never_runs_on_weights_that_it_was_not_meant_for(kind, runs, oblique, tmp_path):
    copy = shutil.copytree(shipped_bundle(kind), tmp_path / "copy")
    weights = torch.load(copy / "models/model.pt")
    torch.save({name: 0.5 * weight for name, weight in weights.items()}, copy / "models/model.pt")
    path = copy / "configs/inference.json"
    for settings, message in [
        ({}, "has other weights. Set bundle_root"),
        ({"bundle_root": str(runs[kind])}, "network_def is what the model in .* learnt"),
        ({"bundle_root": str(copy), "pixel" if kind == "contrast" else "matrix": 256}, "cannot be changed"),
    ]:
        with pytest.raises(MrsynthError, match=message), user_errors():
            run_inference(path, kind, oblique, tmp_path, **settings)
    assert provenance(run_inference(path, kind, oblique, tmp_path, bundle_root=str(copy))[0])["model"] == model_id(copy)


@pytest.mark.parametrize(
    "settings",
    [
        *(contrast.ContrastSettings, contrast.EvaluationSettings, contrast.ContrastTrainingSettings),
        *(phase.PhaseSettings, phase.KspaceSettings, phase.EvaluationSettings),
        *(phase.KspaceEvaluationSettings, phase.PhaseTrainingSettings),
    ],
)
def test_a_config_hands_each_setting_to_its_class(settings):
    kind = "phase" if settings.__module__.startswith("phase") else "contrast"
    wiring = ConfigParser.load_config_files([str(config(kind, name)) for name in settings.configs])["settings"]
    assert wiring.pop("_target_") == f"{settings.__module__}.{settings.__name__}.of"
    assert wiring == {name: f"@{name}" for name in settings.names() if name != "keep_learnt"}
