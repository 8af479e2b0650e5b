"""Output. Users' text is never read as markup or as a control sequence."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic_core import to_json

from shardline.artifacts.run import Progress, logged_progress
from shardline.wording import PrintableFormatter, one_line


def say(text: str = "") -> None:
    print(
        one_line(text).encode(sys.stdout.encoding or "utf-8", "backslashreplace").decode(sys.stdout.encoding or "utf-8")
    )


def say_json(value: object) -> None:
    print(to_json(value, ensure_ascii=True).decode())


def say_table(rows: Iterable[Sequence[object]], indent: str = "  ") -> None:
    """Columns with any number are set to the right."""
    table = list(rows)
    texts = [[_cell(value) for value in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    numeric = [any(isinstance(value, int | float) for value in column) for column in zip(*table, strict=True)]
    for row in texts:
        cells = (text.rjust(n) if right else text.ljust(n) for text, n, right in zip(row, widths, numeric, strict=True))
        say(f"{indent}{'  '.join(cells)}".rstrip())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else one_line(str(value))


def report_progress() -> Progress:
    """Bars on a terminal, plain lines in a log. Both go to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter())
    logger = logging.getLogger("shardline")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    return _bar if sys.stderr.isatty() else logged_progress


@contextmanager
def _bar(stage: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich import console, progress

    columns = ["{task.description}:", progress.BarColumn(), progress.DownloadColumn(), progress.TimeElapsedColumn()]
    # With no thread of its own, since workers are forked while it shows.
    with progress.Progress(*columns, console=console.Console(stderr=True), auto_refresh=False) as bar:  # type: ignore[arg-type]
        task = bar.add_task(stage, total=total)
        yield lambda size: bar.update(task, advance=size, refresh=True)
