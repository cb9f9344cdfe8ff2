"""The things that a dataset holds."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor


@dataclass(frozen=True)
class Item:
    """One slice.

    Attributes:
        volume: The name of its file.
        subject: Whom it shows. No subject is in two splits.
        fingerprint: Of its file's content.
        is_measured: It holds an instrument's measurements, not an image. A file of those is one test case.
    """

    name: str
    volume: str
    subject: str
    fingerprint: str

    is_measured: ClassVar[bool] = False

    @property
    def has_reference(self) -> bool:
        """Whether its true image is known."""
        return True

    @property
    def case_name(self) -> str:
        return self.volume if self.is_measured else self.name


@dataclass(frozen=True)
class ImageItem(Item):
    """image: (height, width), real or complex, with a peak of 1."""

    image: Tensor
