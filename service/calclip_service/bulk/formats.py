"""A record as CSV or JSON Lines. Each holds a key, by which a later run knows it again."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson

Record = dict[str, Any]

REVISION = "v2."  # begins every key. Raise it when a record's fields or their meaning change.

_FIRST = (
    *("path", "label", "confidence", "prediction_set", "unfamiliar", "fitted", "calibration"),
    *("zero_shot_label", "zero_shot_confidence", "model", "error", "key"),
)
_LATER = ("none_of_these", "decision", "max_error", "certified")  # `_csv_key` needs these free of commas
COLUMNS = _FIRST + _LATER
# Where a spreadsheet may see a cell begin: in some locales it splits at semicolons, whatever the quotes say.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@dataclass(frozen=True)
class Format:
    mark: bytes  # begins a file, but not a pipe
    header: bytes
    encode: Callable[[Record], bytes]
    # The key of a record, given the run's setting. None for the start of one, and ValueError for anything else.
    key: Callable[[bytes, bytes], str | None]
    outdated: re.Pattern[bytes]  # the start of a file of 0.1.0


def csv_line(cells: Iterable[object]) -> bytes:
    """One row, in which no text can open as a formula in a spreadsheet."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(
        _FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue().encode()


def _csv_record(record: Record) -> bytes:
    cells = record | {f"zero_shot_{name}": value for name, value in record.get("zero_shot", {}).items()}
    cells["model"] = "{model}@{version}".format_map(record)  # alone, 12e45678 would open as a number
    cells["error"] = record.get("error", {}).get("message")
    if chosen := record.get("prediction_set"):
        cells["prediction_set"] = orjson.dumps(chosen).decode()
    return csv_line(cells.get(column) for column in COLUMNS)


def _csv_key(record: bytes, setting: bytes) -> str | None:
    if not record.startswith(b'"'):
        raise ValueError("the path is not quoted")
    if record.count(b'"') % 2 or not record.endswith(b"\n"):  # a line ends only outside quotes
        if setting in record.rpartition(b"\n")[0]:
            raise ValueError("a quote that was left open has taken in whole records")
        return None
    _, key, *later = record.rsplit(b",", len(_LATER) + 1)
    if len(later) < len(_LATER) or not (record.endswith(b"\r\n") and re.fullmatch(rb'"v\d+\.[\w-]+"', key)):
        raise ValueError("the line ends otherwise")
    return key[1:-1].decode()


def _jsonl_key(record: bytes, setting: bytes) -> str | None:
    if record.endswith(b"\n"):
        fields = orjson.loads(record)
        if isinstance(fields, dict) and isinstance(key := fields.get("key"), str):
            return key
    elif (opening := b'{"key":"' + setting).startswith(record[: len(opening)]):
        return None
    raise ValueError("it has no key")


_OUTDATED_CSV = re.compile(re.escape(codecs.BOM_UTF8 + csv_line(_FIRST)))
_OUTDATED_JSONL = re.compile(rb'{"key":"[0-9a-f]{12}-[0-9a-f]{20}"')

FORMATS = {
    # Without the mark, Excel reads a legacy encoding.
    "csv": Format(codecs.BOM_UTF8, csv_line(COLUMNS), _csv_record, _csv_key, _OUTDATED_CSV),
    "jsonl": Format(b"", b"", lambda record: orjson.dumps(record) + b"\n", _jsonl_key, _OUTDATED_JSONL),
}
