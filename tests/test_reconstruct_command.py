import json
import re
import shutil
import subprocess

import h5py
import nibabel
import numpy as np
import pytest
from PIL import Image
from scans import (
    DIRECT,
    every_other_line,
    header,
    lines_of,
    psnr,
    rss,
    samples,
    simulate,
    to_images,
    to_kspace,
    write_cfl,
    write_fastmri,
    write_ismrmrd,
)

import tfpnp
from tfpnp.mri.io import writers
from tfpnp.mri.io.cfl import cfl_array
from tfpnp.mri.io.formats import open_maps, open_scan

FULL = 1e-5 * np.stack([simulate(seed=seed)[0] for seed in range(2)])


@pytest.fixture
def scan(tmp_path):
    xml = header((48, 40), encoded_fov=(96, 120), recon_fov=(96, 120))
    return write_fastmri(tmp_path / "scan (1), a=é.h5", every_other_line(FULL), xml)


def read_h5(path):
    with h5py.File(path) as file:
        return file["reconstruction"][()], json.loads(file["tfpnp"][()])


def read_nifti(path):
    image = nibabel.load(path)
    assert image.header.get_zooms() == (2, 3, 5)
    return image.get_fdata().transpose(2, 0, 1), json.loads(image.header.extensions[0].get_content())


def read_png(path):
    with Image.open(path) as image:
        record = json.loads(image.text["tfpnp"])
        return np.stack(np.hsplit(np.asarray(image), 2)) / 65535 * record["white"], record


def beside(path):
    return json.loads(path.with_name(f"{path.name}.json").read_text())


READERS = {
    "h5": read_h5,
    "nii.gz": read_nifti,
    "nii": read_nifti,
    "png": read_png,
    "npy": lambda path: (np.load(path), beside(path)),
    "cfl": lambda path: (cfl_array(path).whole().squeeze().transpose(2, 0, 1), beside(path)),
}


@pytest.mark.parametrize("suffix", READERS)
def test_every_output_is_in_the_inputs_units_with_its_parameters(run, scan, suffix, tmp_path):
    run(scan, "-o", f"new/image, b=ü.{suffix}")
    image, record = READERS[suffix](tmp_path / f"new/image, b=ü.{suffix}")
    assert psnr(image, rss(FULL)) > 33
    assert record["source"] == scan.name
    assert [len(part["parameters"]["mu"]) == part["iterations"] > 0 for part in record["slices"]] == [True, True]


def disc(shape, radii):
    rows, columns = np.meshgrid(*(np.arange(side) - side // 2 for side in shape), indexing="ij")
    return np.exp(-(((rows / radii[0]) ** 2 + (columns / radii[1]) ** 2) ** 2))


@pytest.mark.parametrize("kind", ["fastmri", "ismrmrd"])
@pytest.mark.parametrize(
    ("encoded", "fov", "recon", "shape", "radius"),
    [
        ((32, 16), (200, 100), (16, 16), (16, 16), 4),
        ((16, 16), (100, 100), (24, 24), (24, 24), 6),
        ((32, 13), (200, 81.25), (16, 16), None, 4),
    ],
)
def test_images_are_cropped_or_filled_as_the_header_asks(run, kind, encoded, fov, recon, shape, radius, tmp_path):
    kspace, xml = to_kspace(disc(encoded, (4, 4))), header(encoded, recon, fov, (100, 100))
    if kind == "fastmri":
        write_fastmri(tmp_path / "k.h5", kspace[None], xml)
    else:
        write_ismrmrd(tmp_path / "k.h5", xml, lines_of(kspace[None]))
    run("k.h5", "-o", "out.npy", *DIRECT)
    expected = disc(shape or (16, 13), (radius, radius))
    if not shape and kind == "fastmri":
        expected = disc(encoded, (4, 4))[9:22]  # A square, from (N − n) // 2.
    assert np.abs(np.load("out.npy")) == pytest.approx(expected, abs=0.02)


def test_a_stored_mask_and_given_maps_are_used(run, tmp_path):
    kspace, truth, maps = simulate()
    write_fastmri(tmp_path / "k.h5", kspace[None], mask=np.arange(40) % 2 == 0)
    with pytest.raises(SystemExit, match=r"k\.h5.*calibration block"):
        run("k.h5", "-o", "out.npy")
    write_cfl(tmp_path / "maps.cfl", maps.transpose(1, 2, 0)[:, :, None])
    run("k.h5", "-o", "out.npy", "--maps", "maps.cfl")
    assert psnr(np.load("out.npy"), truth) > 33


@pytest.mark.parametrize("existing", ["out.cfl", "out.hdr", "out.cfl.json"])
def test_nothing_is_overwritten_unless_asked(run, scan, existing, tmp_path):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        run(scan, "-o", "out.cfl", *DIRECT)
    assert (tmp_path / existing).read_text() == "mine"
    run(scan, "-o", "out.cfl", "--overwrite", *DIRECT)
    assert (tmp_path / existing).read_bytes() != b"mine"


def test_an_input_is_never_overwritten(run, scan, tmp_path):
    write_cfl(tmp_path / "k.cfl", FULL[0, 0])
    for source, output in ((scan, scan), ("k", "k.cfl")):
        with pytest.raises(SystemExit, match="is an input"):
            run(source, "-o", output, "--overwrite")


def test_a_failure_while_writing_leaves_no_file(run, scan, tmp_path, monkeypatch):
    def full_disk(volume, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setitem(writers.FORMATS, ".cfl", writers.Format(full_disk, None))
    with pytest.raises(SystemExit, match="No space"):
        run(scan, "-o", "out.cfl", *DIRECT)
    assert list(tmp_path.iterdir()) == [scan]


def test_one_bad_file_is_reported_and_the_rest_finish(run, scan, tmp_path, capsys):
    folder = tmp_path / "scans"
    (folder / "deep").mkdir(parents=True)
    (folder / "a.h5").write_bytes(scan.read_bytes()[:999])
    np.save(folder / "b.npy", FULL * np.nan)
    np.save(folder / "deep/c.npy", FULL)
    shutil.copy(scan, folder / "deep/c.h5")
    write_cfl(folder / "d.cfl", FULL[0, 0])
    with pytest.raises(SystemExit, match="2 of 5 files failed"):
        run(folder, "-o", "out", *DIRECT)
    written = {path.relative_to("out").as_posix() for path in type(folder)("out").rglob("*.gz")}
    assert written == {"deep/c.npy.nii.gz", "deep/c.h5.nii.gz", "d.nii.gz"}
    errors = capsys.readouterr().err
    assert "a.h5" in errors
    assert "b.npy: kspace holds NaN" in errors


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_bart_reads_our_images_and_we_read_its_kspace(run):
    def bart(*arguments):
        return subprocess.run(["bart", *arguments], check=True, capture_output=True, text=True).stdout

    bart("phantom", "-k", "-s4", "-x48", "plane")
    bart("transpose", "0", "2", "plane", "k")
    bart("fft", "-iu", "6", "k", "coils")
    bart("rss", "8", "coils", "expected")
    run("k", "-o", "ours.cfl", *DIRECT)
    bart("cabs", "ours", "magnitude")
    assert float(bart("nrmse", "expected", "magnitude")) < 1e-3


@pytest.mark.skipif(not shutil.which("ismrmrd_generate_cartesian_shepp_logan"), reason="needs ismrmrd-tools")
@pytest.mark.parametrize("options", [["-a2", "-w16", "-C"], ["-a2"]])
def test_files_from_the_ismrmrd_tools(run, options):
    subprocess.run(
        ["ismrmrd_generate_cartesian_shepp_logan", "-m64", "-n0.01", "-ok.h5", *options],
        check=True,
        capture_output=True,
    )
    run("k.h5", "-o", "out.npy")
    with h5py.File("k.h5") as file:
        phantom, maps = (file[f"dataset/{name}"][0].view(np.complex64) for name in ("phantom", "csm"))
    truth = np.linalg.norm(phantom * maps, axis=0).T
    assert min(psnr(image, truth) for image in np.load("out.npy")) > 35


def test_one_line_says_how_the_file_was_read(run, scan, capsys):
    run(scan, "-o", "new/", "--solver", "zero_filled", "--noise-std", "2e-8")
    share = (every_other_line(FULL) != 0).mean()
    assert re.sub(r"PSNR \d+\.\d", "PSNR P", capsys.readouterr().out) == (
        f"{scan}: fastMRI, slice 2 × coil 4 × x 48 × y 40, {share:.0%} sampled, noise 2e-08, predicted PSNR P dB -> "
        f"new/{scan.stem}.nii.gz: 2 × 48 × 40, left and right unknown\n"
    )


def test_images_and_spokes_are_refused_in_any_container(run, tmp_path):
    _, truth, maps = simulate((64, 56), 12)
    spokes = np.exp(-abs(np.arange(64) - 32) / 2)[:, None] * np.exp(1j * samples(4, 64, 40).real)
    for number, array in enumerate([truth * maps + 0.003 * samples(12, 64, 56), spokes]):
        np.save(f"{number}.npy", array)
        cfl = write_cfl(tmp_path / f"{number}.cfl", array.transpose(1, 2, 0)[None])
        for path in (f"{number}.npy", cfl, write_fastmri(tmp_path / f"{number}.h5", array[None])):
            with pytest.raises(SystemExit, match="not Cartesian k-space"):
                run(path, "-o", "out.npy")


def save_mask(path, mask):
    if path.suffix == ".nii":
        nibabel.save(nibabel.Nifti1Image(np.moveaxis(mask, 0, -1).astype("u1"), np.eye(4)), path)
    elif path.suffix == ".cfl":
        write_cfl(path, np.expand_dims(np.moveaxis(mask, 0, -1), tuple(range(2, 13))))
    else:
        np.save(path, mask)


@pytest.mark.parametrize("name", ["m.npy", "m.nii", "m.cfl"])
@pytest.mark.parametrize("shape", [(1, 32, 1), (1, 1, 32), (2, 32, 32)])
def test_a_mask_in_a_file_means_what_it_means_in_python(run, name, shape, rng, tmp_path):
    kspace = np.stack([simulate((32, 32), 1, seed=seed)[0] for seed in range(2)])
    mask = rng.random(shape) < 0.7
    mask[:, shape[1] // 2, shape[2] // 2] = True
    mask[:, 0, 0] = False
    np.save("k.npy", kspace)
    save_mask(tmp_path / name, mask)
    run("k.npy", "-o", "out.npy", "--mask", name, *DIRECT)
    expected = tfpnp.reconstruct(kspace, mask=mask, solver="zero_filled", noise_std=0).image
    assert np.allclose(np.load("out.npy"), expected, atol=1e-6)


@pytest.mark.parametrize("suffix", ["npy", "cfl"])
def test_the_phase_and_the_maps_give_back_the_coil_images(run, suffix, tmp_path):
    kspace = np.stack([simulate(seed=seed)[0] for seed in range(2)])
    np.save("k.npy", kspace)
    run("k.npy", "-o", f"out.{suffix}", "--save-phase", "--save-maps", *DIRECT)
    image, phase = (READERS[suffix](tmp_path / f"{name}.{suffix}")[0] for name in ("out", "out_phase"))
    read_maps = open_maps(tmp_path / f"out_maps.{suffix}", open_scan(tmp_path / "k.npy"))
    coils = np.concatenate([read_maps(0), read_maps(1)]) * (abs(image) * np.exp(1j * phase))[:, None]
    assert np.linalg.norm(coils - to_images(kspace)) < 0.05 * np.linalg.norm(kspace)


@pytest.mark.parametrize("suffix", ["nii", "png"])
def test_the_phase_keeps_its_sign_in_real_formats(run, suffix, tmp_path):
    image = disc((16, 16), (9, 9)) * np.exp(1j * np.linspace(-2, 2, 16))
    np.save("k.npy", to_kspace(image))
    run("k.npy", "-o", f"out.{suffix}", "--save-phase", *DIRECT)
    if suffix == "nii":
        phase = nibabel.load("out_phase.nii").get_fdata()[..., 0]
    else:
        with Image.open("out_phase.png") as picture:
            phase = (np.asarray(picture) / 65535 - 0.5) * 2 * np.pi
    assert np.allclose(phase, np.angle(image), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((1, 12, 10), None), ((12, 1, 10, 1, 1, 3), None), ((9, 12, 10, 1, 1, 2), None), ((12, 10, 3), "x,y,slice")],
)
def test_cfl_output_has_the_inputs_axes(run, shape, axes, tmp_path):
    fourier = (0, 1) if axes else (0, 1, 2)
    image = 3 + samples(*shape)
    run(
        write_cfl(tmp_path / "k.cfl", to_kspace(image, fourier)),
        "-o",
        "out.cfl",
        *DIRECT,
        *["--axes", axes] * bool(axes),
    )
    found = cfl_array(tmp_path / "out.cfl").whole()
    assert found.shape == (*shape, *[1] * (16 - len(shape)))
    assert np.allclose(found.reshape(shape), image, atol=1e-4)


def test_h5_output_of_a_fastmri_scan_is_cropped_as_its_scoring_crops(run, tmp_path):
    image, xml = disc((32, 12), (4, 4)), header((32, 12), (16, 16), (200, 100), (100, 100))
    run(write_fastmri(tmp_path / "k.h5", to_kspace(image)[None], xml), "-o", "out.h5", *DIRECT)
    assert read_h5("out.h5")[0][0] == pytest.approx(image[10:22], abs=1e-4)
    path = write_fastmri(tmp_path / "target.h5", to_kspace(image)[None], xml, reconstruction_esc=image[None, 10:22])
    assert open_scan(path).voxel_size == pytest.approx((200 / 32, 100 / 12, 5))
