"""The fastest way that this machine can run a network."""

import os
from typing import TypeVar

import torch
from torch import nn

from .errors import MrsynthError, require_choice

Network = TypeVar("Network", bound=nn.Module)


def choose_device(name: str | None = None) -> torch.device:
    """The named device; by default CUDA where there is one (under torchrun, this process's own), otherwise the CPU."""
    usual = "cuda" if torch.cuda.is_available() else "cpu"
    if usual == "cuda" and "LOCAL_RANK" in os.environ:
        usual = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    try:
        return torch.empty(0, device=name or usual).device
    except (RuntimeError, AssertionError) as error:
        raise MrsynthError(f"The device {name!r} is not available here. Use cpu, or leave it out.") from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Mixed precision. MONAI's own `amp` covers CUDA alone."""
    require_choice("precision", precision, ("auto", "float32", "bfloat16"))
    reduced = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=reduced)


def place(network: Network, device: torch.device | str) -> Network:
    """Move a network to a device, in the channels-last layout that convolutions run fastest in."""
    return network.to(choose_device(str(device)), memory_format=torch.channels_last)  # type: ignore[call-overload]
