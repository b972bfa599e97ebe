"""A CSV of image paths and labels, as spreadsheets save it."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import webencodings  # type: ignore[import-untyped]
from clevercsv import Detector

from calclip.errors import InvalidData, listed
from calclip.images.decoding import IMAGE_SUFFIXES

_PATH_HEADER = re.compile(r"(image|img|photo|picture)?(file)?(path|name)?s?")
_LABEL_HEADER = re.compile(r"(true)?(label|class|classlabel|category|target)(name|s)?")
_DELIMITERS = [",", ";", "\t", "|"]
_SNIFFED_LINES = 200


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_record(self) -> bool:
        """A lone cell is a title or a remark."""
        return sum(map(bool, self.cells)) > 1

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_labels(file: Path) -> tuple[list[tuple[Path, str]], list[str]]:
    """The (image, label) of each row, and a sentence for each kind of row that cannot be used."""
    rows = _rows(file)
    header, rows = _split_header(rows)
    if not rows:
        raise InvalidData(
            f"{file} lists no labelled images. It needs a 'path' and a 'label' column, with a row an image."
        )
    locate = _locator(file.parent)
    path_column, label_column = _columns(file, header, rows, locate)
    width = len((header or rows[0]).cells)
    labelled, incomplete, overlong = [], [], []
    for row in rows:
        path, label = row.cell(path_column), row.cell(label_column)
        if header and row.cells == header.cells:  # two files joined
            continue
        if any(row.cells[width:]):
            overlong.append(row.line)
        elif path and label:
            labelled.append((locate(path), label))
        elif (
            label or _names_image(path) or (path and os.path.lexists(locate(path)))
        ):  # else a remark or total
            incomplete.append(row.line)
    problems = []
    if incomplete:
        problems.append(f"No path or no label on {_lines(incomplete)}. Fill it in or delete the row.")
    if overlong:
        problems.append(f"Too many cells on {_lines(overlong)}. Quote a name that holds the separator.")
    return labelled, problems


def _lines(numbers: list[int]) -> str:
    return ("line " if len(numbers) == 1 else "lines ") + listed(numbers).replace("'", "")


def _rows(file: Path) -> list[_Row]:
    """The rows that are not blank, with each cell stripped."""
    try:
        text, _ = webencodings.decode(file.read_bytes(), "utf-8", errors="strict")
    except OSError as error:
        raise InvalidData(f"Cannot read {file}: {error.strerror}. Give a folder or a CSV file.") from error
    except UnicodeDecodeError as error:
        raise InvalidData(
            f"{file} is not UTF-8 text. Give a folder of class folders, or save the sheet as 'CSV UTF-8'."
        ) from error
    if "\0" in text:
        raise InvalidData(f"{file} holds NUL bytes, so it is not text. Save the sheet as 'CSV UTF-8'.")
    # Only the delimiter is taken from the guess, which would read a Windows path's backslashes as escapes.
    sample = "\n".join(text.replace("\\", "/").splitlines()[:_SNIFFED_LINES])
    dialect = Detector().detect(sample, delimiters=_DELIMITERS) if sample.strip() else None
    delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(_Row(line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidData(f"{file}, line {line}: {error}. Check that its quotes are paired.") from error
    return [row for row in rows if any(row.cells)]


def _split_header(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """The header, if there is one, and the rows of data. Titles above the header go."""
    for index, row in enumerate(rows):
        if _named(row, _PATH_HEADER) and _named(row, _LABEL_HEADER):
            return row, rows[index + 1 :]
        if any(map(_names_image, row.cells)) and row.is_record:
            above = rows[index - 1] if index else None
            if above and above.is_record:
                return above, rows[index:]
            return None, rows
    return None, []


def _columns(
    file: Path, header: _Row | None, rows: list[_Row], locate: Callable[[str], Path]
) -> tuple[int, int]:
    """Which columns hold the path and the label: by the header, then by what the cells hold."""
    sample = [row for row in rows if row.is_record][:_SNIFFED_LINES] or rows
    filled = sorted({column for row in sample for column, cell in enumerate(row.cells) if cell})

    def narrowed(columns: list[int], test: Callable[[str], bool]) -> list[int]:
        return [c for c in columns if any(row.cell(c) and test(row.cell(c)) for row in sample)] or columns

    paths = narrowed(narrowed(filled, lambda cell: os.path.isfile(locate(cell))), _names_image)  # noqa: PTH113
    paths = [column for column in _named(header, _PATH_HEADER) if column in paths] or paths
    labels = _named(header, _LABEL_HEADER) or [column for column in filled if column not in paths]
    if len(_named(header, _LABEL_HEADER)) > 1:  # such as a class's number beside its name
        labels = narrowed(labels, lambda cell: not cell.isdigit())
    if len(paths) != 1 or len(labels) != 1:
        raise InvalidData(
            f"{file}: cannot tell the path and the label among {listed((header or rows[0]).cells)}. "
            "It needs one column named 'path' and one named 'label'."
        )
    return paths[0], labels[0]


def _named(header: _Row | None, pattern: re.Pattern[str]) -> list[int]:
    words = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header.cells] if header else []
    return [column for column, word in enumerate(words) if word and pattern.fullmatch(word)]


def _names_image(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES


def _locator(base: Path) -> Callable[[str], Path]:
    """Find a cell's file as Windows or macOS would: either slash, any case, either form of an accent."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    @cache
    def spellings(folder: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        try:
            for path in folder.iterdir():
                found.setdefault(folded(path.name), []).append(path)
        except (OSError, ValueError):
            pass  # the file is reported when it is read
        return found

    def respelt(path: Path) -> Path:
        if os.path.lexists(path) or path == path.parent:
            return path
        matches = spellings(respelt(path.parent)).get(folded(path.name), [])
        return matches[0] if len(matches) == 1 else path

    return lambda cell: respelt(base / cell.replace("\\", "/"))
