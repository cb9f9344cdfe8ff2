"""Plug-and-play MRI reconstruction that tunes itself."""

from pathlib import Path

# In a checkout, envs/, agents/ and conf/ sit beside this package; in the wheel they are inside it.
_here = Path(__file__).resolve().parent
if not (_here / "envs").is_dir():
    __path__.append(str(_here.parent))

ASSETS = _here / "assets"
