"""What a training takes over from the checkpoint of an earlier release."""

from pathlib import Path
from typing import Any

from mrsynth.configs import calling_workflow, literal, override
from mrsynth.shipped import shipped_bundle
from mrsynth.weights import read_tensors

from .networks import EchoGenerator, FieldGenerator


def adopt_earlier_checkpoint() -> None:
    """A checkpoint of formats 1 to 3 goes on with its own networks, which know no sequence, and its own losses."""
    parser = calling_workflow().parser
    checkpoint = _earlier_checkpoint(parser.get_parsed_content("output_dir"), parser["resume"])
    if checkpoint is None:
        return
    override({"steepness_weight": 0.0})
    if parser["network_def#_target_"] == _target(EchoGenerator):
        weights = checkpoint.get("method", {})
        widths = [len(weight) for name, weight in weights.items() if name.endswith(".reduce.weight")]
        override(
            {
                "network_def#_target_": _target(FieldGenerator),
                "network_def#widths": widths or parser["network_def#widths"],
                "encoder_def#conditioned": False,
                "discriminator_def#conditioned": False,
            }
        )
    if parser["pretrained"] == literal(shipped_bundle("phase")):  # It is no longer the model that was started from.
        override({"pretrained": None})


def earlier_echo_times(output_dir: str, resume: bool) -> dict[str, Any]:
    """Those of a checkpoint of formats 1 to 3, which counted spin echoes too, and read none from raw data."""
    facts = (_earlier_checkpoint(output_dir, resume) or {}).get("facts", {})
    return {key: facts[key] for key in ("trained_echo_times", "usual_echo_time") if key in facts}


def _earlier_checkpoint(output_dir: str, resume: bool) -> dict[str, Any] | None:
    """The one to resume, if it is of formats 1 to 3, which hold no settings."""
    path = Path(str(output_dir), "checkpoint.pt")
    if resume is not True or not path.is_file():
        return None
    checkpoint = read_tensors(path)
    return None if checkpoint.get("settings") else checkpoint


def _target(network: type) -> str:
    return f"{network.__module__}.{network.__name__}"
