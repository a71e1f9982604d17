"""How a run or a checkpoint of an earlier format becomes one of today's. Weights never need a change."""

import json
from collections.abc import Mapping
from typing import Any

from .bundle import Bundle

FORMAT_VERSION = 5


def migrated_config(
    config: dict[str, Any], defaults: Mapping[str, Any], bundle: Bundle, version: int
) -> dict[str, Any]:
    """A stored config with the keys that it has gained since. `defaults` is today's config of the same name.

    Training configs before format 5 held expressions for what is derived from the data, which is now null.
    """
    if version == FORMAT_VERSION:
        return config
    kept = {key: value for key, value in config.items() if defaults.get(key) is not None or not _is_call(value)}
    earlier = next((values for formats, values in bundle.earlier_values.items() if version in formats), {})
    as_before = {key: value for key, value in earlier.items() if key in defaults}
    return {**defaults, **as_before, **kept}


def migrated_settings(checkpoint: Mapping[str, Any]) -> dict[str, str]:
    """The settings that a checkpoint was started with, each as JSON.

    Formats 1 to 3 hold none. Format 4 holds the whole config, of which only the numbers and switches can be compared.
    """
    settings = checkpoint.get("settings", {})
    if "format_version" in checkpoint:
        return settings
    return {key: text for key, text in settings.items() if isinstance(json.loads(text), int | float)}


def _is_call(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("$") and not value.startswith(("$'", '$"'))
