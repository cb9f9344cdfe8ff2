"""Draw synthetic training images: overlapping shapes, flat or textured, some of them repeated on a grid.

python tools/make_textures.py FOLDER COUNT [--seed N]
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 256
FINE = 2 * SIDE  # Shapes are drawn at this size and then reduced, so that their edges are not jagged.
ROWS, COLUMNS = np.mgrid[-1 : 1 : FINE * 1j, -1 : 1 : FINE * 1j].astype(np.float32)


def noise_field(rng):
    """Gaussian noise with a power-law spectrum that is stretched along a random direction, as fibres are."""
    down, across = np.meshgrid(np.fft.fftfreq(FINE), np.fft.fftfreq(FINE), indexing="ij")
    angle = rng.uniform(0, np.pi)
    along, normal = down * np.cos(angle) + across * np.sin(angle), across * np.cos(angle) - down * np.sin(angle)
    amplitude = (np.hypot(rng.uniform(1, 5) * along, normal) + 0.004) ** -rng.uniform(0.6, 2)
    field = np.fft.ifft2(amplitude * np.fft.fft2(rng.normal(size=(FINE, FINE)))).real
    return ((field - field.mean()) / field.std()).astype(np.float32)


def shape(rng, radius):
    """An ellipse or a box; one in five is filled with a grid of dots or bars."""
    angle, (row, column) = rng.uniform(0, np.pi), rng.uniform(-0.9, 0.9, 2)
    along = (ROWS - row) * np.cos(angle) + (COLUMNS - column) * np.sin(angle)
    normal = (COLUMNS - column) * np.cos(angle) - (ROWS - row) * np.sin(angle)
    first, second = abs(along) / radius, abs(normal) / (radius * rng.uniform(0.05, 1))
    inside = (np.hypot(first, second) if rng.random() < 0.7 else np.maximum(first, second)) < 1
    if rng.random() < 0.2:
        period = rng.uniform(0.03, 0.15)
        inside &= np.hypot(along / period % 1 - 0.5, (normal / period % 1 - 0.5) * rng.integers(2)) < 0.28
    return inside


def texture(rng):
    fields = [noise_field(rng) for _ in range(3)]
    roughness = rng.choice([0, 0.05, 0.25])
    image = np.full((FINE, FINE), rng.choice([0, 0.5]), np.float32)
    for radius in np.sort(np.exp(rng.uniform(np.log(0.02), np.log(1.2), rng.integers(15, 150))))[::-1]:
        inside = shape(rng, radius)
        brightness = rng.random() if rng.random() < 0.8 else 0
        image[inside] = brightness * np.exp(roughness * rng.random() * fields[rng.integers(3)][inside])
    small = np.asarray(Image.fromarray(image).reduce(FINE // SIDE))
    return Image.fromarray(np.rint(65535 * small / small.max()).astype(np.uint16))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for number in range(arguments.count):
        name = f"texture-{arguments.seed}-{number}.png"
        texture(np.random.default_rng([arguments.seed, number])).save(arguments.folder / name)
