"""The shares of this machine's measured limits that the denoiser and the coil operator reach.

python benchmarks/hardware.py [--device NAME]
"""

import argparse

import torch
import torch.nn.functional as F
from protocol import row, table, timed
from torch.utils.flop_counter import FlopCounterMode

from tfpnp.denoisers import Noise, load_denoiser
from tfpnp.hardware import choose_device, convolution_dtype, pixels_per_batch
from tfpnp.physics.cartesian import CartesianOperator

SHAPES = [(1, 128, 128), (8, 256, 256), (12, 320, 368)]


def operations_per_second(function) -> float:
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops() / timed(function, 10)[1]


def peak_rate(device: torch.device) -> float:
    """The faster of a large matrix product and a large convolution, in the denoiser's precision."""
    options, side = {"device": device, "dtype": convolution_dtype(device)}, 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, **options)
    planes, kernel = (
        torch.randn(*shape, 256, **options).permute(0, 3, 1, 2) for shape in [(side // 512, 64, 64), (256, 3, 3)]
    )
    return max(map(operations_per_second, [lambda: matrix @ matrix, lambda: F.conv2d(planes, kernel, padding=1)]))


@torch.no_grad()
def shares(device: torch.device, peak: float, coils: int, height: int, width: int) -> list[float]:
    """The denoiser's share of the peak. For points and for lines, the share of Aᴴ A that its bare FFTs take."""
    count = max(1, pixels_per_batch(device) // (height * width))
    maps = torch.randn(count, 1, coils, height, width, dtype=torch.complex64, device=device)
    image, noise = maps[:, :, 0].contiguous(), Noise(torch.full((count, 1, 1, 1), 0.05, device=device))
    found = [operations_per_second(lambda: load_denoiser("unet_fast")(image, noise)) / peak]
    for rows, axes in ((height, (-2, -1)), (1, (-1,))):
        operator = CartesianOperator(
            torch.rand(count, 1, rows, width, device=device).round(), maps if coils > 1 else None
        )
        bare = timed(lambda axes=axes: torch.fft.ifftn(torch.fft.fftn(maps, dim=axes), dim=axes), 30)[1]
        found.append(bare / timed(lambda operator=operator: operator.normal(image), 30)[1])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    device = choose_device(parser.parse_args().device)
    peak = peak_rate(device)
    print(f"Measured peak in {convolution_dtype(device)}: {peak / 1e9:.0f} GFLOP/s\n")
    table("Slice", "Denoiser, of the peak", "Aᴴ A with points, of its bare FFTs' speed", "With lines")
    for shape in SHAPES:
        row(" × ".join(map(str, shape)), *(f"{100 * share:.0f} %" for share in shares(device, peak, *shape)))


if __name__ == "__main__":
    main()
