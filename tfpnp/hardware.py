"""Choices that depend on the machine."""

import os
from functools import cache
from pathlib import Path

import platformdirs
import torch

from tfpnp.errors import InputError


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or CUDA where there is one."""
    _keep_large_blocks()
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {str(name)!r} cannot be used: {str(error).splitlines()[0]}") from error


def convolution_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it; emulating it is slower than float32."""
    if device.type == "cuda":
        fast = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        fast = device.type == "cpu" and _cpu_has_bfloat16()
    return torch.bfloat16 if fast else torch.float32


def pixels_per_batch(device: torch.device) -> int:
    """How many image pixels to solve at once: enough to hide call overheads, and on a CPU few enough for its cache."""
    return 2**17 if device.type == "cpu" else 2**22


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
