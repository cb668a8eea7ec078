"""The output file: what earlier runs left in it, each result as it comes, and their order at the end."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from retinue import Result, UsageError
from retinue.frontends.rows.formats import ForeignLineError, Format, JsonLines, Table, is_completed, is_degraded
from retinue.frontends.rows.ledger import KEY, Entry, Ledger
from retinue.frontends.rows.outfile import OutFile

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def out_path(given: str, rows: str) -> Path:
    """A link stays a link: its target is what gets replaced."""
    path = Path(os.path.realpath(given))
    if given == "-" or (os.path.exists(given) and not path.is_file()):  # noqa: PTH110
        raise UsageError(f"--out has to be an ordinary file, so that a later run can carry on from it; {given} is not")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UsageError(f"{path.suffix} can't be written; name a .csv file, which a spreadsheet opens")
    with suppress(OSError):
        if os.path.samestat(path.stat(), os.fstat(0) if rows == "-" else Path(rows).stat()):
            raise UsageError(f"{given} is the input; choose another --out")
    return path


class Results:
    def __init__(self, path: Path, ledger: Ledger, schema: dict[str, Any] | None) -> None:
        delimiter = _DELIMITERS.get(path.suffix.lower())
        self._format: Format = Table(ledger.columns, schema, delimiter) if delimiter else JsonLines()
        self._path = path
        self._ledger = ledger
        self._file: OutFile | None = None
        self._is_begun = False
        self.degraded = 0
        """How many records were degraded when the file was last put in order."""

    def lock(self) -> None:
        try:
            self._file = OutFile(self._path)
        except OSError as error:
            raise UsageError(f"can't write {self._path}: {error.strerror}; choose another --out") from None

    def carry_on(self, *, prune: bool, redo_degraded: bool) -> int:
        """Hand the file's records to their rows. Returns how many finished records have no row any more."""
        kept = gone = 0
        try:
            with self._path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
                for record in self._format.read(stream):
                    is_done = is_completed(record) and not (redo_degraded and is_degraded(record))
                    if self._ledger.adopt(record, is_done=is_done):
                        kept += 1
                    else:
                        gone += is_completed(record)
        except FileNotFoundError:
            return 0
        except OSError as error:
            raise UsageError(f"can't read {self._path}: {error.strerror}; choose another --out") from None
        except ForeignLineError as error:
            fault = f"{self._path}:{error}: this is not as `retinue map` writes it, so the file is left as it is"
            advice = "remove that line, or save the file as UTF-8" if kept + gone else "choose another --out"
            raise UsageError(f"{fault}; {advice}") from None
        # With so little in common, these are more likely another input's results.
        if gone > 3 * kept and not prune:
            fault = f"{self._path} holds results ({gone:,}) for rows that are not in this input, so it is left as it is"
            raise UsageError(f"{fault}; choose another --out, or pass --prune to drop them")
        return gone

    def add(self, entry: Entry, result: Result) -> None:
        assert self._file
        if not self._is_begun:
            # The columns may be new, and the last record may be cut short.
            self.put_in_order()
        fresh = self._format.about(entry) | self._format.outcome(result) | {KEY: entry.key}
        # What somebody added to its earlier record stays.
        record = fresh | (entry.record or {}) | fresh
        self._ledger.settle(entry.number, record)
        self._file.append(self._format.encode(record))

    def put_in_order(self) -> None:
        assert self._file
        self._file.replace(self._lines())
        self._is_begun = True

    def close(self) -> None:
        if self._file:
            self._file.close(has_records=self._is_begun)

    def _lines(self) -> Iterator[bytes]:
        yield self._format.head()
        self.degraded = 0
        for entry in self._ledger.recorded():
            self.degraded += is_degraded(entry.record or {})
            # An answer to an earlier question stays with the input that it was about.
            now = self._format.about(entry) | {KEY: entry.key} if entry.is_current else {"row": entry.number}
            yield self._format.encode((entry.record or {}) | now)
