"""Training a denoising network on noisy crops."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.tensorboard import SummaryWriter

from tfpnp.data.augmentation import fit
from tfpnp.data.dataset import Dataset, training_sets
from tfpnp.data.items import ImageItem
from tfpnp.denoisers import Noise, load_denoiser
from tfpnp.denoisers.learned import FILE_NAME, LearnedDenoiser
from tfpnp.denoisers.networks import Network, make_network
from tfpnp.errors import InputError
from tfpnp.hardware import choose_device
from tfpnp.physics.random import complex_noise
from tfpnp.training.run import Trainer, exclusive, run
from tfpnp.training.settings import DenoiserTraining
from tfpnp.training.trainable import TrainableDenoiser
from tfpnp.transforms.algebra import power
from tfpnp.transforms.wavelets import HAAR


def train_denoiser(settings: DenoiserTraining, folder: Path) -> float:
    """Write the best weights to the folder, and return their validation PSNR."""
    with exclusive(folder):
        data, validation = training_sets(settings.data, modality=settings.modality)
        return run(DenoiserTrainer(settings, data, validation), settings, folder)


class DenoiserTrainer(Trainer):
    """Minimises each image's log squared error."""

    def __init__(self, settings: DenoiserTraining, data: Dataset, validation: Dataset) -> None:
        self.settings = settings
        self.device = choose_device(settings.device)
        self.data = data
        self._passes = 0
        self.validation = self._batch(validation, settings.validation_cases, np.random.default_rng(0))
        torch.manual_seed(settings.seed)
        network = _first_network(settings)
        self.denoiser = TrainableDenoiser(network, self.device, settings.learning_rate, settings.weight_decay)

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        return self.denoiser.parts()

    def step(self, step_in_epoch: int, rng: Generator, rate: float) -> dict[str, Tensor]:
        clean, noisy, noise_std, draw = self._batch(self.data, self.settings.batch_size, rng)
        loss = -_psnr(self.denoiser(noisy, Noise(noise_std), draw), clean).mean()
        loss.backward()
        self._passes += len(clean)
        return {"losses/negative_psnr": loss.detach(), **self.denoiser.descend(rate)}

    def denoiser_passes(self) -> int:
        passes, self._passes = self._passes, 0
        return passes

    @torch.no_grad()
    def validate(self, writer: SummaryWriter, step: int) -> float:
        clean, noisy, noise_std, draw = self.validation
        denoised = self.denoiser(noisy, Noise(noise_std), draw)
        rows = [torch.cat(list(images[:6, 0].abs()), 1) for images in (noisy, denoised, clean)]
        writer.add_image("validation/noisy_denoised_clean", torch.cat(rows).clamp(0, 1), step, dataformats="HW")
        return float(_psnr(denoised, clean).mean())

    def save_best(self, folder: Path) -> None:
        self.denoiser.save(folder / FILE_NAME)

    def _batch(self, data: Dataset, count: int, rng: Generator) -> list[Tensor]:
        """Clean crops, noisy crops, the noise's deviation in each subband, and white noise for a side channel."""
        crops = [_clean_crop(data, rng) for _ in range(count)]
        real = np.array([not crop.is_complex() for crop in crops])
        clean = torch.stack([crop.to(torch.complex64) for crop in crops])[:, None]
        lowest, highest = np.log(data.modality.settings.noise)
        level = rng.uniform(lowest, highest, (count, 1))
        tilt = rng.normal(0, 0.6, (count, 1)) * np.linspace(-1.5, 0.5, HAAR.subbands)
        colour = (tilt + rng.normal(0, 0.3, tilt.shape)) * (rng.random((count, 1)) < 0.5)
        noise_std = torch.from_numpy(np.exp(level + colour)).float()[..., None, None]
        noise = Noise(noise_std).colour(complex_noise(tuple(clean.shape), rng))
        noise.imag[torch.from_numpy(real)] = 0
        draw = torch.from_numpy(rng.standard_normal(clean.shape, dtype=np.float32))
        return [tensor.to(self.device) for tensor in (clean, clean + noise, noise_std, draw)]


def _first_network(settings: DenoiserTraining) -> Network:
    if settings.denoiser is None:
        shape = {"widths": settings.widths, "blocks": settings.blocks, "side_channel": settings.side_channel}
        return make_network(settings.network, **shape)
    denoiser = load_denoiser(settings.denoiser)
    if not isinstance(denoiser, LearnedDenoiser):
        raise InputError(f"denoiser {settings.denoiser} has no weights to train")
    side_channel = settings.side_channel or denoiser.architecture.get("side_channel", False)
    return LearnedDenoiser(denoiser.architecture | {"side_channel": side_channel}, denoiser.weights).network()


def _clean_crop(data: Dataset, rng: Generator) -> Tensor:
    """An image as the modality's instrument would see it."""
    item = data.items[int(rng.integers(len(data.items)))]
    if not isinstance(item, ImageItem):
        raise InputError(f"a denoiser is trained on images, but {item.volume} is a raw scan")
    image = item.image
    if data.modality.settings.truncation == 1:  # Truncation varies the scale by itself.
        image = fit(image, math.ceil(max(image.shape) * rng.uniform(0.5, 1)))
    return data.modality.image(image, data.mix.random(rng), rng, training=True)


def _psnr(image: Tensor, clean: Tensor) -> Tensor:
    return -10 * torch.log10(power(image - clean).mean((1, 2, 3)) + 1e-10)
