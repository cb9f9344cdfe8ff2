"""A run's settings, for TensorBoard's HParams tab."""

from collections.abc import Mapping
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from tfpnp.training.settings import flattened


def log_hparams(writer: SummaryWriter, settings: Mapping[str, Any]) -> None:
    """The tab shows them beside the latest `validation/score`.

    The writer's own `add_hparams` would open a second run, which has none of this one's curves.
    """
    values = {
        key: value if isinstance(value, int | float) else _text(value) for key, value in flattened(settings).items()
    }
    experiment, start, _ = hparams(values, {"validation/score": 0})
    assert writer.file_writer
    for summary in (experiment, start):
        writer.file_writer.add_summary(summary)


def _text(value: object) -> str:
    """TensorBoard takes only UTF-8, which a file name need not be."""
    return str(value).encode(errors="backslashreplace").decode()
