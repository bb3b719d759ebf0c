"""What a reader is asked for, and the limits that every reader keeps to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hf_ka.data.report import Place, Report, listed, option
from hf_ka.errors import HfKaError

# A place in a corpus, and the unchecked values found there.
Row = tuple[Place, Sequence[object]]
Rows = Iterator[Row]

MAX_LINE = 1_000_000  # characters in a line, a cell or a record
MAX_DEPTH = 100  # nesting of JSON and XML

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}


class CodedText(str):
    """The words of a segment that had inline codes."""

    with_codes: str


@dataclass
class Job:
    """One reading of one corpus: the options of `load_parallel`, and the report that the readers fill in."""

    langs: tuple[str, ...]  # two labels, or one (empty if unknown) for monolingual text
    split: str | None = None
    config: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    columns: Sequence[str | int] | None = None
    sheet: str | int | None = None
    role: str = "train"  # picks the split where none is named
    for_a_run: bool = False  # the report then keeps each row's place, and its text with inline codes
    is_glossary: bool = False  # its rows may have notes, or no target
    encodings: dict[Path, str] = field(default_factory=dict)  # of the files opened so far
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        if self.is_parallel and not all(isinstance(lang, str) and lang for lang in self.langs):
            raise HfKaError("A parallel corpus needs its two languages. Set source_lang and target_lang.")
        if len(set(self.langs)) < len(self.langs):
            raise HfKaError(f"Both languages are {self.langs[0]!r}. Tell the sides apart, as in en-US and en-GB.")

        if self.columns is not None:
            self.columns = self._checked_columns(self.columns)
        if self.delimiter is not None:
            self.delimiter = _checked_delimiter(self.delimiter)

    @property
    def is_parallel(self) -> bool:
        return len(self.langs) == 2

    def _checked_columns(self, given: Sequence[str | int] | int) -> list[str]:
        if isinstance(given, str):
            given = given.split(",")
        elif isinstance(given, int):
            given = [given]
        columns = [str(column).strip() for column in given]

        if len(columns) != len(self.langs) or len(set(columns)) != len(columns):
            wanted = "two different columns, the source's first" if self.is_parallel else "one column"
            raise HfKaError(f"{option('columns')} takes {wanted}, not {listed(columns)}.")
        return columns


def _checked_delimiter(given: str) -> str:
    delimiter = _DELIMITER_NAMES.get(given.lower(), given)
    if not delimiter or set(delimiter) & set('"\r\n'):
        raise HfKaError(f"{delimiter!r} cannot part columns. Give {option('delimiter')} such as ; or tab.")
    return delimiter
