"""The fastest way that this machine can run a network."""

import ctypes
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn

from .errors import MrsynthError, require_choice

PIXELS_PER_BATCH = {"cpu": 2**17, "cuda": 2**23}
"""On a CPU, batches whose features stay in the cache are the fastest."""
VOXELS_AT_ONCE = 2**26


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or by default CUDA where there is one. Under torchrun, "cuda" is this process's own GPU."""
    chosen = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if chosen == "cuda" and "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        chosen = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    try:
        return torch.empty(0, device=chosen).device
    except (RuntimeError, AssertionError) as error:
        raise MrsynthError(f"The device {name!r} is not available here. Use cpu, or leave it out.") from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def is_reduced(device: torch.device, precision: str) -> bool:
    require_choice("precision", precision, ("auto", "float32", "bfloat16"))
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
    return network.to(choose_device(str(device)), memory_format=torch.channels_last)  # type: ignore[call-overload]


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    """In memory that CUDA can copy from while the processor goes on."""
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):  # a new thread would otherwise open the first GPU
        return tensor.contiguous().pin_memory()


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A tensor of the CPU on a device, without waiting for the work that is queued there."""
    return pinned(tensor, device).to(device, non_blocking=device.type == "cuda")


def batches(indices: Tensor, pixels: int, device: torch.device | None = None) -> Sequence[Tensor]:
    """Split the indices of slices of `pixels` each into batches of a size that suits the device, or the CPU."""
    limit = PIXELS_PER_BATCH.get(device.type if device else "cpu", PIXELS_PER_BATCH["cpu"])
    return indices.split(max(1, limit // pixels))


def slabs(shape: Sequence[int]) -> list[slice]:
    """Runs of a stack's slices. Working on one at a time stays in the processor's cache, and copies no volume."""
    count = max(1, 2 * PIXELS_PER_BATCH["cpu"] // math.prod(shape[1:]))
    return [slice(start, start + count) for start in range(0, shape[0], count)]


def volume_pool(shapes: Iterable[Sequence[int]]) -> ThreadPoolExecutor:
    """Threads that work on one volume each: the fewer the larger the volumes, so that memory stays bounded."""
    largest = max(map(math.prod, shapes), default=1)
    return ThreadPoolExecutor(max(1, min(torch.get_num_threads(), 4, VOXELS_AT_ONCE // largest)))


def release_memory() -> None:
    """glibc keeps what each thread has freed, which adds up over many scans."""
    with suppress(OSError):  # other systems have no such library
        ctypes.CDLL("libc.so.6").malloc_trim(0)
