"""Choices that depend on the machine."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import torch
from torch import Tensor

from tfpnp import ranks
from tfpnp.errors import InputError, require

ALIGNMENT = 16  # Bytes in the widest number.
MEMORY_SHARE = 0.4  # Of the card's total, not of what is free, so that a run's batches can be repeated.
ASSUMED_MEMORY = 8 * 2**30  # Of an accelerator other than CUDA.
BYTES_FOR_A_PIXEL = 1024  # The denoiser's activations and the solver's state.
BYTES_FOR_A_MEASUREMENT = 160  # Twenty complex arrays: k-space, maps and their copies in calibration and finishing.


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or CUDA where there is one."""
    _keep_large_blocks()
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    require(
        not str(name).startswith("mps"),
        "device 'mps' lacks the complex128 numbers and decompositions that TFPnP needs; use device 'cpu'",
    )
    try:
        device = torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {str(name)!r} cannot be used: {str(error).splitlines()[0]}") from error
    if device.type == "cuda":
        ranks.require_own_gpu()
    return device


def is_accelerator(device: torch.device) -> bool:
    """Whether a call costs more there than a sample does, so that batches should be large and keep their shape."""
    return device.type != "cpu"


def upload(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Copies of the host's tensors on the device, made in one transfer. On CUDA the host does not wait for it."""
    if device.type == "cpu":
        return list(tensors)
    sizes = [-(-tensor.nbytes // ALIGNMENT) * ALIGNMENT for tensor in tensors]

    def unpacked(block: Tensor) -> list[Tensor]:
        parts = zip(block.split(sizes), tensors, strict=True)
        return [part[: tensor.nbytes].view(tensor.dtype).view(tensor.shape) for part, tensor in parts]

    block = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=device.type == "cuda")
    for place, tensor in zip(unpacked(block), tensors, strict=True):
        place.copy_(tensor)
    return unpacked(block.to(device, non_blocking=True))


def download(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """New NumPy arrays from tensors of one device, for one wait. float32 must hold their values exactly."""
    block = torch.cat([tensor.flatten().float() for tensor in tensors]).cpu()
    parts = zip(block.split([tensor.numel() for tensor in tensors]), tensors, strict=True)
    return [part.view(tensor.shape).to(tensor.dtype).numpy() for part, tensor in parts]


def convolution_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it; emulating it is slower than float32."""
    if device.type == "cuda":
        fast = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        fast = device.type == "cpu" and _cpu_has_bfloat16()
    return torch.bfloat16 if fast else torch.float32


def pixels_per_batch(device: torch.device, coils: int = 1) -> int:
    """How many image pixels to solve at once, if each has that many complex measurements.

    That is enough to hide call overheads, within a share of the card's memory, and on a CPU few enough for its cache.
    """
    if not is_accelerator(device):
        return 2**17
    memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else ASSUMED_MEMORY
    return min(2**23, int(MEMORY_SHARE * memory) // (BYTES_FOR_A_PIXEL + coils * BYTES_FOR_A_MEASUREMENT))


def cache_folder() -> Path:
    """Where results that can be computed again are kept: $TFPNP_CACHE, or the user's cache folder."""
    return Path(os.environ.get("TFPNP_CACHE") or platformdirs.user_cache_dir("tfpnp-mri"))


@cache
def _keep_large_blocks() -> None:
    """glibc hands large blocks back to the system as they are freed, and faulting them in again costs as much as a
    coil FFT. Once it has freed one this large, it keeps smaller ones for reuse. The block is never touched.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


@cache
def _cpu_has_bfloat16() -> bool:
    features = Path("/proc/cpuinfo")
    return features.exists() and "avx512_bf16" in features.read_text()
