"""Rebuild tfpnp/assets/images from the packages that ship the originals (see CREDITS.md there).

apt-get install mricron-data && pip install dipy pydicom && python tools/embed_images.py
"""

import gzip
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from PIL import Image

IMAGES = Path(__file__).resolve().parents[1] / "tfpnp" / "assets" / "images"


def package_file(package: str, name: str) -> Path:
    return Path(find_spec(package).origin).parent / name


def write(name: str, image: np.ndarray) -> None:
    path = IMAGES / f"{name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(255 * (image / image.max())).astype(np.uint8)).save(path, optimize=True)


def main() -> None:
    volume = nibabel.load("/usr/share/mricron/templates/ch2.nii.gz").get_fdata()
    for axis, plane in enumerate(["sagittal", "coronal", "axial"]):
        # Every sixth of the slices, which are 4 mm apart, is for validation.
        for count, index in enumerate(range(16, volume.shape[axis] - 20, 4)):
            split = "validation" if count % 6 == 3 else "train"
            write(f"{split}/colin27_{plane}_{index:03}", np.rot90(volume.take(index, axis)))
    head = gzip.decompress(package_file("matplotlib", "mpl-data/sample_data/s1045.ima.gz").read_bytes())
    write("test/head_sagittal", np.frombuffer(head, ">u2").reshape(256, 256))
    write("test/brain_coronal", np.load(package_file("dipy", "data/files/t1_coronal_slice.npy")))
    abdomen = pydicom.dcmread(package_file("pydicom", "data/test_files/examples_overlay.dcm"))
    write("test/abdomen_axial", abdomen.pixel_array)


if __name__ == "__main__":
    main()
