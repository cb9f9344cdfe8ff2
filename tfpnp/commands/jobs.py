"""Running a function as a Hydra job, with typed settings."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tfpnp.commands.arguments import Arguments
from tfpnp.commands.failure import clean_exit
from tfpnp.commands.resuming import saved_defaults
from tfpnp.commands.sweeps import Line, record, summarised
from tfpnp.errors import InputError

Job = Callable[[Any, Path], float | list[Line]]


def launch(name: str, schema: type, job: Job) -> None:
    """Call job(settings, run folder) for conf/NAME.yaml and the command line's overrides, once or as a sweep.

    A job returns a validation score, or lines for a sweep's summary. Hydra is given the score's negative, since
    sweepers such as Optuna's minimise.
    """
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Or Hydra would print errors itself, over many lines.

    def run(config: DictConfig) -> float | None:
        # Ending here spares a single run Hydra's own line about the failure. A sweep goes on to its other jobs.
        sweeping = HydraConfig.get().mode is RunMode.MULTIRUN
        with nullcontext() if sweeping else _one_line_errors():
            if sweeping:
                record([])  # A job that fails is listed too.
            typed = OmegaConf.merge(OmegaConf.structured(schema), OmegaConf.to_container(config))  # Refuses +unknown=1.
            outcome = _on_every_rank(job, OmegaConf.to_object(typed))
        if sweeping:
            record(outcome if isinstance(outcome, list) else [{"validation score": outcome}])
        return None if isinstance(outcome, list) else -outcome

    with _one_line_errors(), summarised():
        arguments = Arguments.parse(sys.argv[1:])
        defaults = OmegaConf.structured(schema)
        if arguments.resume:
            defaults = OmegaConf.merge(defaults, saved_defaults(arguments, arguments.resume))
        ConfigStore.instance().store(f"{name}_schema", defaults)
        sys.argv[1:] = arguments.for_hydra(name)
        hydra.main("pkg://tfpnp.conf", name, version_base="1.3")(run)()


def _on_every_rank(job: Job, settings: Any) -> float | list[Line]:
    from tfpnp import ranks

    with ranks.joined():
        return job(settings, Path(ranks.gather(HydraConfig.get().runtime.output_dir)[0]))


@contextmanager
def _one_line_errors() -> Iterator[None]:
    with clean_exit():
        try:
            yield
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_explanation(error)) from error
        except (yaml.YAMLError, UnicodeDecodeError) as error:
            raise InputError(f"a config file is not valid YAML in UTF-8: {error}") from error


def _explanation(error: Exception) -> str:
    """Hydra's first line and its cause's, without the advice to append keys, which typed settings refuse too."""
    causes = [str(cause).strip().splitlines()[0] for cause in (error, error.__cause__) if cause and str(cause).strip()]
    options = getattr(error, "options", None)
    return " ".join(dict.fromkeys(causes)) + (f"; choose from: {', '.join(options)}" if options else "")
