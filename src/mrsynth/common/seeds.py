"""Independent, reproducible random streams."""

import hashlib

import torch


def derive_seed(*parts: object) -> int:
    """A seed that follows from all its parts, such as the user's seed, a scan and a sample's number."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7], "big")


def random_stream(*parts: object) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*parts))
