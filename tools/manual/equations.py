"""MkDocs hook: `math` blocks become MathML, which browsers show without scripts."""

import logging
from typing import Any

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig

log = logging.getLogger("mkdocs.hooks.equations")


def on_config(config: MkDocsConfig) -> None:
    fence = {"name": "math", "class": "equation", "format": _equation}
    config.mdx_configs["pymdownx.superfences"] = {"custom_fences": [fence]}


def _equation(latex: str, language: str, css_class: str, *_: Any, **__: Any) -> str:
    mathml = convert(latex, display="block")
    if "\\" in mathml:  # The converter copies a command that it does not know.
        log.warning("This equation has a command that cannot be shown: %s", latex)
    return f'<div class="{css_class}">{mathml}</div>'
