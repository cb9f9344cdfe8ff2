"""A table of text, for the terminal, Markdown and LaTeX."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import rich.box
import rich.console
import rich.table

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
    | {"±": r"$\pm$", "×": r"$\times$"}
)
TERMINAL_WIDTH = 120


@dataclass(frozen=True)
class Table:
    """Whatever users' names it holds stay text in every form.

    Attributes:
        rows: Each maps the headings to its cells.
        labels: How many of the first columns name the row. The others are numbers, and are set to the right.
    """

    title: str
    rows: Sequence[dict[str, str]]
    labels: int = 1

    @property
    def headings(self) -> list[str]:
        return list(self.rows[0])

    def print(self) -> None:
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for position, heading in enumerate(self.headings):
            if position < self.labels:
                table.add_column(heading, overflow="fold")
            else:
                table.add_column(heading.replace(" ", "\n", 1), justify="right", no_wrap=True)
        for row in self.rows:
            table.add_row(*row.values())
        console = rich.console.Console(markup=False, highlight=False, emoji=False, width=TERMINAL_WIDTH)
        console.print(f"\n{self.title}", table)

    def markdown(self) -> str:
        lines = [[markdown_text(cell) for cell in line] for line in self._lines()]
        lines.insert(1, [":--" if position < self.labels else "--:" for position in range(len(self.headings))])
        return f"**{markdown_text(self.title)}**\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        """A float that needs the packages booktabs and graphicx. It shrinks if it is wider than the text."""
        head, *body = (" & ".join(_latex_text(cell) for cell in line) + r" \\" for line in self._lines())
        columns = "l" * self.labels + "r" * (len(self.headings) - self.labels)
        lines = [
            *(r"\begin{table}", r"\centering", rf"\caption{{{_latex_text(self.title)}}}"),
            *(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", rf"\begin{{tabular}}{{{columns}}}"),
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            *(r"\end{tabular}}", r"\end{table}"),
        ]
        return "\n".join(lines) + "\n"

    def _lines(self) -> list[list[str]]:
        return [self.headings, *(list(row.values()) for row in self.rows)]


def spread(values: Sequence[float], form: str) -> str:
    """Their mean, and their standard deviation if there are several."""
    if not values:
        return ""
    mean = format(statistics.fmean(values), form)
    return f"{mean} ± {statistics.stdev(values):{form.lstrip('+')}}" if len(values) > 1 else mean


def markdown_text(text: str) -> str:
    """An underscore within a word means nothing to Markdown, and is left alone."""
    return re.sub(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text.replace("\n", " "))


def _latex_text(text: str) -> str:
    """A negative number gets a true minus sign."""
    return re.sub(r"^-(?=\d)", "$-$", text.translate(_LATEX))
