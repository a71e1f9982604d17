"""The device and the precision in which this machine runs a network fastest."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import torch
from pydantic import BeforeValidator
from torch import Tensor, nn

from ..common.errors import MrsynthError

Precision = Literal["auto", "float32", "bfloat16"]


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or by default CUDA where there is one. Under torchrun, "cuda" is this process's own GPU."""
    chosen = str(name or "") or ("cuda" if torch.cuda.is_available() else "cpu")
    if chosen == "cuda" and "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        chosen = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    try:
        return torch.empty(0, device=chosen).device
    except (RuntimeError, AssertionError) as error:
        raise MrsynthError(f"The device {name!r} is not available here. Use cpu, or leave it out.") from error


Device = Annotated[torch.device, BeforeValidator(choose_device)]


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def is_reduced(device: torch.device, precision: str) -> bool:
    return has_bfloat16(device) if precision == "auto" else precision == "bfloat16"


@contextmanager
def autocast(device: torch.device, precision: str) -> Iterator[None]:
    """Mixed precision. MONAI's own `amp` covers CUDA alone."""
    with torch.autocast(device.type, torch.bfloat16, enabled=is_reduced(device, precision)), without_tf32(device):
        yield


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """By default, cuDNN rounds the inputs of a float32 convolution to ten bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = convolutions.fp32_precision
    convolutions.fp32_precision = "ieee" if device.type == "cuda" else before
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def place[Network: nn.Module](network: Network, device: torch.device | str) -> Network:
    """Move a network to a device, in the channels-last layout that convolutions run fastest in."""
    return network.to(choose_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor of the CPU to a device. From pinned memory, that does not wait for the work queued there."""
    if device.type != "cuda" or not tensor.is_cpu:
        return tensor.to(device)
    return tensor.contiguous().pin_memory().to(device, non_blocking=True)
