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

COLUMNS = (
    *("path", "label", "confidence", "prediction_set", "unfamiliar", "fitted", "calibration"),
    *("zero_shot_label", "zero_shot_confidence", "model", "error", "key"),
)
_KEY = rb'"(?P<key>[0-9a-f]{12}-[0-9a-f]{20})"'
# Where a spreadsheet may see a cell begin: in some locales it splits at semicolons, whatever the quotes say.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@dataclass(frozen=True)
class Format:
    mark: bytes  # begins a file, but not a pipe
    header: bytes
    encode: Callable[[Record], bytes]
    whole: re.Pattern[bytes]  # a record
    cut: re.Pattern[bytes]  # the start of one


def _csv_line(cells: Iterable[object]) -> bytes:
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
    return _csv_line(cells.get(column) for column in COLUMNS)


_CELLS = rb'(?="|\Z)(?:"[^"]*"|[^"\n])*'  # a line ends only outside quotes

FORMATS = {
    "csv": Format(
        mark=codecs.BOM_UTF8,  # or Excel reads a legacy encoding
        header=_csv_line(COLUMNS),
        encode=_csv_record,
        whole=re.compile(_CELLS + b"," + _KEY + b"\r\n"),
        cut=re.compile(rb"(?!(?s:.*)," + _KEY + b"\r\n)" + _CELLS + rb'(?:"[^"]*)?'),
    ),
    "jsonl": Format(
        mark=b"",
        header=b"",
        encode=lambda record: orjson.dumps(record) + b"\n",
        whole=re.compile(rb'\{"key":' + _KEY + rb',"path":.*\}\n'),
        cut=re.compile(rb'\{"key":' + _KEY + rb'.*|(\{("(k(e(y("(:("[0-9a-f-]{0,33})?)?)?)?)?)?)?)?'),
    ),
}
