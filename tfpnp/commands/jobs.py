"""Running a function as a Hydra job, with typed settings."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tfpnp.commands.failure import clean_exit
from tfpnp.errors import InputError, require

PATH_KEYS = ("data.path", "data.val_path", "policy", "denoiser", "hydra.run.dir")


def launch(name: str, schema: type, job: Callable[[Any, Path], float | None]) -> None:
    """Call job(settings, run folder) for conf/NAME.yaml and the command line's overrides, once or as a sweep."""
    ConfigStore.instance().store(f"{name}_schema", schema)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Or Hydra would print errors itself, over many lines.

    def run(config: DictConfig) -> float | None:
        # Ending here spares a single run Hydra's own line about the failure. A sweep goes on to its other jobs.
        with nullcontext() if HydraConfig.get().mode is RunMode.MULTIRUN else _one_line_errors():
            typed = OmegaConf.merge(OmegaConf.structured(schema), OmegaConf.to_container(config))  # Refuses +unknown=1.
            return _on_every_rank(job, OmegaConf.to_object(typed))

    with _one_line_errors():
        sys.argv[1:] = _for_this_rank(name, _overrides(sys.argv[1:]))
        hydra.main("pkg://tfpnp.conf", name, version_base="1.3")(run)()


def _on_every_rank(job: Callable[[Any, Path], float | None], settings: Any) -> float | None:
    from tfpnp import ranks

    with ranks.joined():
        return job(settings, Path(ranks.gather(HydraConfig.get().runtime.output_dir)[0]))


def _for_this_rank(name: str, overrides: list[str]) -> list[str]:
    """Under torchrun, Hydra makes a folder and a log for the first rank only. A restart must find that folder again."""
    launch_id = os.environ.get("TORCHELASTIC_RUN_ID")
    if launch_id is None:
        return overrides
    require(not {"-m", "--multirun"} & set(overrides), "a sweep cannot run under torchrun; give it a Hydra launcher")
    if os.environ["RANK"] != "0":
        return [*overrides, "hydra.run.dir=.", "hydra.output_subdir=null", "hydra/job_logging=disabled"]
    if os.environ["TORCHELASTIC_MAX_RESTARTS"] == "0" or any(o.startswith("hydra.run.dir=") for o in overrides):
        return overrides
    require(launch_id != "none", "with --max-restarts, give torchrun --standalone or --rdzv-id, or set hydra.run.dir")
    return [*overrides, f"hydra.run.dir={_literal(f'outputs/{name}/{launch_id}')}"]


@contextmanager
def _one_line_errors() -> Iterator[None]:
    with clean_exit():
        try:
            yield
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_explanation(error)) from error


def command(script: str, **overrides: object) -> str:
    """A shell command for one of the project's scripts, in the way that this one was started."""
    program = ["python", f"{script}.py"] if sys.argv[0].endswith(".py") else [f"tfpnp-{script.replace('_', '-')}"]
    return shlex.join([*program, *(f"{key}={value}" for key, value in overrides.items())])


def _overrides(arguments: list[str]) -> list[str]:
    """Expand resume=FOLDER to that run's settings, and quote paths so that Hydra takes any file name as it is."""
    sweep = bool({"-m", "--multirun"} & set(arguments))
    saved, given = [], []
    for argument in arguments:
        key, _, value = argument.partition("=")
        literal = Path(value).exists() or not (sweep or value in ("", "null") or value.startswith(("'", '"', "${")))
        if key == "resume":
            from tfpnp.training.checkpoints import saved_settings

            saved = [f"hydra.run.dir={_literal(value)}", *_flatten(saved_settings(Path(value)))]
        else:
            given.append(f"{key}={_literal(value)}" if key in PATH_KEYS and literal else argument)
    return saved + given


def _flatten(settings: dict[str, Any], prefix: str = "") -> list[str]:
    overrides = []
    for key, value in settings.items():
        nested = isinstance(value, dict)
        overrides += _flatten(value, f"{prefix}{key}.") if nested else [f"{prefix}{key}={_literal(value)}"]
    return overrides


def _literal(value: Any) -> str:
    """The value in Hydra's override grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, str):
        return QuotedString(value.replace("${", r"\${"), Quote.single).with_quotes()
    return "null" if value is None else str(value)


def _explanation(error: Exception) -> str:
    """Hydra's first line and its cause's, without the advice to append keys, which typed settings refuse too."""
    causes = [str(cause).strip().splitlines()[0] for cause in (error, error.__cause__) if cause and str(cause).strip()]
    options = getattr(error, "options", None)
    return " ".join(dict.fromkeys(causes)) + (f"; choose from: {', '.join(options)}" if options else "")
