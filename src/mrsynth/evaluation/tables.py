"""Tables: as CSV, as Markdown, and row by row on disk for work that takes hours."""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..common.errors import MrsynthError
from ..common.progress import log
from ..io.files import replacing, write_json

Row = dict[str, Any]


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)


def markdown(rows: Sequence[Row]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def kept_row(path: Path, labels: Row, compute: Callable[[], Row]) -> Row:
    """A finished row, from its file if it has one. `labels` are the settings that it must have been made with."""
    if not path.exists():
        write_json(path, labels | compute())
        log.info("Finished %s", path.stem)
    kept = json.loads(path.read_bytes())
    if not labels.items() <= kept.items():
        raise MrsynthError(f"{path} was made with other settings. Choose another folder.")
    return kept


def _cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
