"""Small raw scans, and files that hold them, written with each format's own library."""

from contextlib import closing

import h5py
import ismrmrd
import numpy as np
import torch
from helpers import phantom

from tfpnp.mri import masks
from tfpnp.mri.io.formats import open_scan
from tfpnp.mri.simulation import coil_maps, smooth_phase
from tfpnp.physics.random import complex_noise

DIRECT = ("--solver", "zero_filled", "--noise-std", "0")  # Options for the plain inverse transform.


def samples(*shape, seed=0):
    return (np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]).astype(np.complex64)


def everything(path, **options):
    scan = open_scan(path, **options)
    return np.stack([scan.read(index).kspace for index in range(len(scan))])


def to_kspace(images, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes).astype("c8")


def to_images(kspace, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def rss(kspace):
    return np.linalg.norm(to_images(kspace), axis=-3)


def simulate(shape=(48, 40), coils=4, noise=0.003, seed=0):
    """Fully sampled k-space, the true magnitude, and the maps."""
    rng = np.random.default_rng(seed)
    truth, maps = phantom(shape, seed), coil_maps(shape, coils, rng)
    kspace = to_kspace((truth * smooth_phase(shape, rng) * maps).numpy())
    return kspace + noise * complex_noise(kspace.shape, rng).numpy(), truth.numpy(), maps.numpy()


def every_other_line(kspace, centre=14):
    return kspace * masks.equispaced(kspace.shape[-2:], 2, np.random.default_rng(0), centre=centre)


def psnr(image, truth):
    image = image.numpy() if isinstance(image, torch.Tensor) else image
    assert image.shape == truth.shape
    return -10 * np.log10(np.mean((np.abs(image) - truth) ** 2) / truth.max() ** 2)


def header(
    encoded, recon=None, encoded_fov=None, recon_fov=None, limits=None, trajectory="cartesian", extra="", system=""
):
    def space(name, size, fov):
        parts = [("matrixSize", (*size, 1)), ("fieldOfView_mm", fov and (*fov, 5))]
        triples = (
            (tag, "".join(f"<{a}>{v}</{a}>" for a, v in zip("xyz", xyz, strict=False))) for tag, xyz in parts if xyz
        )
        return f"<{name}>{''.join(f'<{tag}>{text}</{tag}>' for tag, text in triples)}</{name}>"

    steps = f"<center>{limits[0]}</center><maximum>{limits[1]}</maximum>" if limits else ""
    return (
        '<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">'
        f"<acquisitionSystemInformation>{system}</acquisitionSystemInformation><encoding>"
        f"{space('encodedSpace', encoded, encoded_fov)}{space('reconSpace', recon or encoded, recon_fov)}"
        f"<encodingLimits><kspace_encoding_step_1>{steps}</kspace_encoding_step_1></encodingLimits>"
        f"<trajectory>{trajectory}</trajectory>{extra}</encoding></ismrmrdHeader>"
    )


def write_fastmri(path, kspace, xml=None, **others):
    with h5py.File(path, "w") as file:
        file.update({"kspace": kspace, **others, **({"ismrmrd_header": xml} if xml else {})})
    return path


def readout(samples, *flags, line=0, partition=0, head=None, trajectory=None, **counters):
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(samples, np.complex64), trajectory)
    for name, value in {"center_sample": samples.shape[1] // 2, **(head or {})}.items():
        setattr(acquisition, name, value)
    for name, value in {"kspace_encode_step_1": line, "kspace_encode_step_2": partition, **counters}.items():
        setattr(acquisition.idx, name, value)
    for flag in flags:
        acquisition.set_flag(flag)
    return acquisition


def lines_of(kspace, *flags, **counters):
    return [
        readout(kspace[..., y], *flags, line=y, **counters) for y in range(kspace.shape[-1]) if kspace[..., y].any()
    ]


def write_ismrmrd(path, xml, readouts):
    """All at once, since the library takes milliseconds to append each readout."""
    with closing(ismrmrd.Dataset(str(path))) as dataset:
        dataset.write_xml_header(xml)
    records = np.zeros(len(readouts), ismrmrd.hdf5.acquisition_dtype)
    for number, one in enumerate(readouts):
        records["head"][number] = np.frombuffer(one.getHead(), ismrmrd.hdf5.acquisition_header_dtype)[0]
        records["data"][number] = one.data.view(np.float32).ravel()
        records["traj"][number] = one.traj.ravel()
    with h5py.File(path, "r+") as file:
        file["dataset/data"] = records
    return path


def write_cfl(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    path.write_bytes(array.astype("<c8").tobytes("F"))
    return path


def write_matlab_73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file[name] = np.rec.fromarrays([array.real.T, array.imag.T], names="real,imag")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return path
