"""Fine-tuning: the networks must be built as those of the model that they start from."""

from pathlib import Path
from typing import Any

from ..configs import calling_workflow, check_bundle, literal, override, read_config
from ..errors import MrsynthError
from ..shipped import BUNDLES, model_folder


def inherit(bundle_root: str, kind: str, *ids: str) -> None:
    """Take these settings from the training config of `pretrained`, if that is set."""
    parser = calling_workflow().parser
    if parser["pretrained"] is None:
        return
    origin = model_folder(str(parser.get_parsed_content("pretrained")), kind)
    check_bundle(origin, BUNDLES[kind])
    if origin.resolve() == Path(str(parser.get_parsed_content("output_dir"))).resolve():
        raise MrsynthError(f"{origin} is the model to start from. Choose another folder for the run.")
    defaults, theirs = read_config(bundle_root, "train.json"), read_config(origin, "train.json")
    for key in ids:
        if _is_changed(parser[key], defaults[key], theirs[key]):
            raise MrsynthError(f"{key} comes from the model that training starts from. Leave it as it is.")
    override({key: theirs[key] for key in ids} | {"pretrained": literal(origin)})


def _is_changed(value: Any, default: Any, theirs: Any) -> bool:
    """Whether any part of a setting is neither the default nor the origin's."""
    if isinstance(value, dict):
        return any(_is_changed(part, default.get(key), theirs.get(key)) for key, part in value.items())
    return value not in (default, theirs)
