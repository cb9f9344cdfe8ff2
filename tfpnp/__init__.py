"""Plug-and-play MRI reconstruction that tunes itself."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfpnp.mri.reconstruction import Result, reconstruct

__all__ = ["Result", "reconstruct"]

# In a checkout, envs/, agents/ and conf/ sit beside this package; in the wheel they are inside it.
_here = Path(__file__).resolve().parent
if not (_here / "envs").is_dir():
    __path__.append(str(_here.parent))

ASSETS = _here / "assets"


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed."""
    if name not in __all__:
        raise AttributeError(f"module 'tfpnp' has no attribute {name!r}")
    from tfpnp.mri import reconstruction

    return getattr(reconstruction, name)
