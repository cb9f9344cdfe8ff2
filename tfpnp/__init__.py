"""Plug-and-play reconstruction that tunes itself."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfpnp.data.conditions import Chance, LogUniform, Uniform
    from tfpnp.data.modality import Modality
    from tfpnp.mri.reconstruction import reconstruct
    from tfpnp.mri.results import Result
    from tfpnp.physics import Operator, check_operator
    from tfpnp.solving import SolveResult, solve

__all__ = [
    "Chance",
    "LogUniform",
    "Modality",
    "Operator",
    "Result",
    "SolveResult",
    "Uniform",
    "check_operator",
    "reconstruct",
    "solve",
]

_MODULES = {
    "data.conditions": ("Chance", "LogUniform", "Uniform"),
    "data.modality": ("Modality",),
    "mri.reconstruction": ("reconstruct",),
    "mri.results": ("Result",),
    "physics": ("Operator", "check_operator"),
    "solving": ("SolveResult", "solve"),
}

# In a checkout, envs/, agents/ and conf/ sit beside this package; in the wheel they are inside it.
_here = Path(__file__).resolve().parent
if not (_here / "envs").is_dir():
    __path__.append(str(_here.parent))

ASSETS = _here / "assets"


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed."""
    if name == "physics":
        return importlib.import_module("tfpnp.physics")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"tfpnp.{module}"), name)
    raise AttributeError(f"module 'tfpnp' has no attribute {name!r}")
