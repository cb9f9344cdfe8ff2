"""`resume=FOLDER`: a run's own settings take the place of the defaults."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from tfpnp import plugins
from tfpnp.commands.arguments import Arguments, command, without_interpolation
from tfpnp.errors import reading, require

PLUGGED_IN = ("modality", "solver", "denoiser", "policy")


def saved_defaults(arguments: Arguments, folder: Path) -> dict[str, Any]:
    """The settings of the run's checkpoint or, if it was stopped before its first, those that Hydra recorded.

    A stored file never imports code, so whatever the run took as `module:name` must be given again.
    """
    from tfpnp.training import checkpoints

    recorded = folder / ".hydra" / "config.yaml"
    if (folder / checkpoints.FILE_NAME).exists() or not recorded.exists():
        settings: Any = checkpoints.saved_settings(folder)
    else:
        with reading(recorded):
            settings = OmegaConf.to_container(OmegaConf.load(recorded))
            settings = _unescaped(settings)
    missing = [f"{key}={value}" for key, value in _plugged_in(settings).items() if not arguments.sets(key)]
    require(not missing, f"the run in {folder} imports code of your own; to allow that, add {' '.join(missing)}")
    return without_interpolation(settings)


def resume_command(script: str, folder: Path, settings: object) -> str:
    return command(script, {"resume": folder, **_plugged_in(vars(settings))})


def _plugged_in(settings: dict[str, Any]) -> dict[str, str]:
    return {key: settings[key] for key in PLUGGED_IN if plugins.is_reference(settings.get(key))}


def _unescaped(value: Any) -> Any:
    """Interpolations stay unresolved, since one could spell a module's name."""
    if isinstance(value, dict):
        return {key: _unescaped(item) for key, item in value.items()}
    return value.replace(r"\${", "${") if isinstance(value, str) else value
